# For `promtool test rules`. The clock starts at zero, and each series has one sample a minute.
# `paged` lists every alert that has fired so far, so it shows both a missing alert and a second one for one incident.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: a failed rollout pages once for all replicas, and a patch that is refused for a moment does not
  interval: 1m
  input_series:
  - {series: 'reroll_rollout_failed{namespace="n", workload="w", pod="old"}', values: 0x9 1x20 0x9}
  - {series: 'reroll_rollout_failed{namespace="n", workload="w", pod="new"}', values: 0x9 1x20 0x9}
  - {series: 'reroll_turn_failed{namespace="n", workload="w", pod="old", lease="group"}', values: 0x40}
  - {series: 'reroll_stale{namespace="n", workload="w", pod="old"}', values: 1x32 0x7}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="w", pod="old"}', values: 1x32 0x7}
  - {series: 'reroll_rollout_failed{namespace="n", workload="brief", pod="p"}', values: 0 1 1 0x37}
  promql_expr_test:
  - expr: &paged count by (alertname, workload) (max_over_time(ALERTS{alertstate="firing"}[2h]))
    eval_time: 40m
    exp_samples: [{labels: '{alertname="RerollRolloutFailed", workload="w"}', value: 1}]
  alert_rule_test:
  - eval_time: 12m
    alertname: RerollRolloutFailed
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", workload: w}
      exp_annotations:
        summary: The rollout of w in n has failed
        description: Its new Pods make no progress, or its patch is refused. reroll status says why, and how to go on.
  - {eval_time: 31m, alertname: RerollRolloutFailed, exp_alerts: []}

- name: a halted reload pages once for all replicas, and not again while the fix arrives
  interval: 1m
  input_series:
  - {series: 'reroll_turn_failed{namespace="n", workload="w", pod="failed", lease="reloads"}', values: 1x30 0x9}
  - {series: 'reroll_stale{namespace="n", workload="w", pod="failed"}', values: 1x33 0x6}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="w", pod="failed"}', values: 1x33 0x6}
  - {series: 'reroll_turn_failed{namespace="n", workload="w", pod="second", lease="reloads"}', values: 1x30 0x9}
  - {series: 'reroll_held{namespace="n", workload="w", pod="second", reason="halted"}', values: 1x30 0x9}
  - {series: 'reroll_stale{namespace="n", workload="w", pod="second"}', values: 1x35 0x4}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="w", pod="second"}', values: 1x35 0x4}
  - {series: 'reroll_turn_failed{namespace="n", workload="well", pod="p", lease="reloads"}', values: 0x40}
  promql_expr_test:
  - {expr: *paged, eval_time: 40m, exp_samples: [{labels: '{alertname="RerollReloadHalted", workload="w"}', value: 1}]}
  alert_rule_test:
  - {eval_time: 1m, alertname: RerollReloadHalted, exp_alerts: []}
  - eval_time: 2m
    alertname: RerollReloadHalted
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", workload: w}
      exp_annotations:
        summary: A Pod of w in n failed its reload
        description: The other Pods keep the old config. reroll status names the Pod. Fix or revert the config.

- name: a halted group pages once, for the workload that failed, or for the namespace if that has no Pod
  interval: 1m
  input_series:
  - {series: 'reroll_rollout_failed{namespace="n", workload="failed", pod="f"}', values: 1x30}
  - {series: 'reroll_turn_failed{namespace="n", workload="failed", pod="f", lease="group"}', values: 0 1x29}
  - {series: 'reroll_rollout_failed{namespace="n", workload="waits", pod="w"}', values: 0x30}
  - {series: 'reroll_turn_failed{namespace="n", workload="waits", pod="w", lease="group"}', values: 0 1x29}
  - {series: 'reroll_held{namespace="n", workload="waits", pod="w", reason="group_halted"}', values: 0 1x29}
  - {series: 'reroll_stale{namespace="n", workload="waits", pod="w"}', values: 1x30}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="waits", pod="w"}', values: 1x30}
  - {series: 'reroll_turn_failed{namespace="unseen", workload="second", pod="s", lease="group"}', values: 1x30}
  - {series: 'reroll_turn_failed{namespace="unseen", workload="third", pod="t", lease="group"}', values: 1x30}
  - {series: 'reroll_turn_failed{namespace="well", workload="w", pod="p", lease="group"}', values: 0x30}
  promql_expr_test:
  - expr: *paged
    eval_time: 30m
    exp_samples:
    - {labels: '{alertname="RerollGroupHalted", workload="failed"}', value: 1}
    - {labels: '{alertname="RerollGroupHalted"}', value: 1}
  alert_rule_test:
  - eval_time: 3m
    alertname: RerollGroupHalted
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", workload: failed}
      exp_annotations:
        summary: The failed rollout of failed in n holds its group
        description: &go-on The group's other workloads keep the old config. reroll status says why, and how to go on.
    - exp_labels: {severity: warning, namespace: unseen}
      exp_annotations:
        summary: The failed rollout of a workload in unseen holds its group
        description: *go-on

- name: an invalid config pages once, unless it is fixed within 5 minutes
  interval: 1m
  input_series:
  - {series: 'reroll_held{namespace="n", workload="w", pod="first", reason="config_invalid"}', values: 1x30}
  - {series: 'reroll_held{namespace="n", workload="w", pod="second", reason="config_invalid"}', values: 1x30}
  - {series: 'reroll_stale{namespace="n", workload="w", pod="first"}', values: 1x30}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="w", pod="first"}', values: 1x30}
  - {series: 'reroll_held{namespace="n", workload="fixed", pod="p", reason="config_invalid"}', values: 1x4 0x25}
  promql_expr_test:
  - {expr: *paged, eval_time: 30m, exp_samples: [{labels: '{alertname="RerollConfigInvalid", workload="w"}', value: 1}]}
  alert_rule_test:
  - eval_time: 5m
    alertname: RerollConfigInvalid
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", workload: w}
      exp_annotations:
        summary: The new config of w in n is invalid
        description: reroll holds it, but a Pod that starts now gets it. The ConfigInvalid Event names the key. Fix it.

- name: stale Pods page once after a quarter of an hour, but not in a window, nor just after it
  interval: 1m
  input_series:
  - {series: 'reroll_stale{namespace="n", workload="w", pod="first"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="w", pod="first"}', values: 1x40}
  - {series: 'reroll_held{namespace="n", workload="w", pod="first", reason="source_missing"}', values: 1x40}
  - {series: 'reroll_held{namespace="n", workload="w", pod="first", reason="window"}', values: 0x40}
  - {series: 'reroll_stale{namespace="n", workload="w", pod="second"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="w", pod="second"}', values: 1x40}
  - {series: 'reroll_stale{namespace="n", workload="waiting", pod="waiting"}', values: 1x35 0x4}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="waiting", pod="waiting"}', values: 1x35 0x4}
  - {series: 'reroll_held{namespace="n", workload="waiting", pod="waiting", reason="window"}', values: 1x30 0x9}
  - {series: 'reroll_stale{namespace="n", workload="fresh", pod="fresh"}', values: 0x40}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="fresh", pod="fresh"}', values: 0x40}
  promql_expr_test:
  - {expr: *paged, eval_time: 40m, exp_samples: [{labels: '{alertname="RerollStaleTooLong", workload="w"}', value: 1}]}
  alert_rule_test:
  - {eval_time: 15m, alertname: RerollStaleTooLong, exp_alerts: []}
  - eval_time: 17m
    alertname: RerollStaleTooLong
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", workload: w}
      exp_annotations:
        summary: Pods of w in n have run old config for over 15 minutes
        description: reroll status, or the workload's Events, say what holds the change.

- name: a long reload in turns pages only if the turns stop
  interval: 1m
  input_series:
  - {series: 'reroll_stale{namespace="n", workload="moving", pod="last"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="moving", pod="last"}', values: 1x40}
  - {series: 'reroll_held{namespace="n", workload="moving", pod="last", reason="turn"}', values: 1x40}
  - {series: 'reroll_last_reload_seconds{namespace="n", workload="moving", pod="a"}', values: 0x9 600x30}
  - {series: 'reroll_last_reload_seconds{namespace="n", workload="moving", pod="b"}', values: 0x19 1200x20}
  - {series: 'reroll_last_reload_seconds{namespace="n", workload="moving", pod="c"}', values: 0x29 1800x10}
  - {series: 'reroll_stale{namespace="n", workload="stuck", pod="waits"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="stuck", pod="waits"}', values: 1x40}
  - {series: 'reroll_held{namespace="n", workload="stuck", pod="waits", reason="turn"}', values: 1x40}
  - {series: 'reroll_last_reload_seconds{namespace="n", workload="stuck", pod="done"}', values: 0x9 600x30}
  promql_expr_test:
  - {expr: *paged, eval_time: 24m, exp_samples: []}
  - {expr: *paged, eval_time: 40m, exp_samples: [{labels: '{alertname="RerollStaleTooLong", workload="stuck"}', value: 1}]}

- name: a long rollout, and the group that waits for it, page only if no more Pods are replaced
  interval: 1m
  input_series:
  - {series: 'reroll_stale{namespace="n", workload="rolling", pod="a"}', values: 1x9 stale}
  - {series: 'reroll_stale{namespace="n", workload="rolling", pod="b"}', values: 1x19 stale}
  - {series: 'reroll_stale{namespace="n", workload="rolling", pod="last"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="rolling", pod="last"}', values: 1x40}
  - {series: 'reroll_held{namespace="n", workload="rolling", pod="last", reason="old_template"}', values: 1x40}
  - {series: 'reroll_stale{namespace="n", workload="next", pod="p"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="next", pod="p"}', values: 1x40}
  - {series: 'reroll_held{namespace="n", workload="next", pod="p", reason="group"}', values: 1x40}
  promql_expr_test:
  - {expr: *paged, eval_time: 33m, exp_samples: []}
  - {expr: *paged, eval_time: 40m, exp_samples: [{labels: '{alertname="RerollStaleTooLong", workload="rolling"}', value: 1}]}

- name: a workload that waits for its group pages if nothing rolls
  interval: 1m
  input_series:
  - {series: 'reroll_stale{namespace="n", workload="w", pod="p"}', values: 1x20}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="w", pod="p"}', values: 1x20}
  - {series: 'reroll_held{namespace="n", workload="w", pod="p", reason="group"}', values: 1x20}
  - {series: 'reroll_held{namespace="n", workload="w", pod="p", reason="old_template"}', values: 0x20}
  promql_expr_test:
  - {expr: *paged, eval_time: 20m, exp_samples: [{labels: '{alertname="RerollStaleTooLong", workload="w"}', value: 1}]}

- name: only the workload whose watches lost contact pages, and only once
  interval: 1m
  input_series:
  - {series: 'reroll_watch_last_contact_seconds{namespace="n", workload="w", pod="a", object="secret/s"}', values: 60x30}
  - {series: 'reroll_watch_last_contact_seconds{namespace="n", workload="w", pod="b", object="pod"}', values: 60x30}
  - {series: 'reroll_watch_last_contact_seconds{namespace="n", workload="well", pod="p", object="pod"}', values: -80+60x30}
  alert_rule_test:
  - {eval_time: 8m, alertname: RerollWatchSilent, exp_alerts: []}
  - eval_time: 15m
    alertname: RerollWatchSilent
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", workload: w}
      exp_annotations:
        summary: A sidecar of w in n cannot see changes
        description: Look for an AccessDenied Event. reroll_watch_last_contact_seconds names the Pod and the object.

- name: a restart loop pages after its Pod is gone, and clears once it ends, also without the label workload
  interval: 1m
  input_series:
  - {series: 'reroll_held{namespace="n", pod="first", reason="restart_loop"}', values: 0 1 stale}
  - {series: 'reroll_held{namespace="n", pod="second", reason="restart_loop"}', values: _ _ 0x30}
  alert_rule_test:
  - eval_time: 10m
    alertname: RerollRestartLoop
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n"}
      exp_annotations:
        summary: The config of a workload in n changes at every start
        description: Its RestartLoop Event names the key. Add that key to reroll/ignore.
  - {eval_time: 20m, alertname: RerollRestartLoop, exp_alerts: []}

# The controller's series about a workload exist only while something is amiss, and `pod` is the leader.
- name: under the controller, a long rollout and those that wait for its place page only if no more Pods are replaced
  interval: 1m
  input_series:
  - {series: 'reroll_stale{namespace="n", workload="rolling", pod="first"}', values: 1x18 stale}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="rolling", pod="first"}', values: 1x18 stale}
  - {series: 'reroll_controller_stale_pods{namespace="n", workload="rolling", pod="first"}', values: 3x9 2x8 stale}
  - {series: 'reroll_stale{namespace="n", workload="rolling", pod="second"}', values: _x19 1x21}
  - {series: 'reroll_stale_since_seconds{namespace="n", workload="rolling", pod="second"}', values: _x19 1x21}
  - {series: 'reroll_controller_stale_pods{namespace="n", workload="rolling", pod="second"}', values: _x19 1x21}
  - {series: 'reroll_stale{namespace="m", workload="waits", pod="first"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="m", workload="waits", pod="first"}', values: 1x40}
  - {series: 'reroll_held{namespace="m", workload="waits", pod="first", reason="capacity"}', values: 1x40}
  - {series: 'reroll_stale{namespace="m", workload="next", pod="first"}', values: 1x40}
  - {series: 'reroll_stale_since_seconds{namespace="m", workload="next", pod="first"}', values: 1x40}
  - {series: 'reroll_held{namespace="m", workload="next", pod="first", reason="group"}', values: 1x40}
  promql_expr_test:
  - {expr: *paged, eval_time: 32m, exp_samples: []}
  - {expr: *paged, eval_time: 40m, exp_samples: [{labels: '{alertname="RerollStaleTooLong", workload="rolling"}', value: 1}]}

- name: a controller pages if no replica leads or none is left, and not for a change of leader
  interval: 1m
  input_series:
  - {series: 'reroll_controller_leader{namespace="well", job="j", pod="a"}', values: 1x9 stale}
  - {series: 'reroll_controller_leader{namespace="well", job="j", pod="b"}', values: 0x11 1x110}
  - {series: 'reroll_controller_leader{namespace="idle", job="j", pod="a"}', values: 0x120}
  - {series: 'reroll_controller_leader{namespace="idle", job="j", pod="b"}', values: 0x120}
  - {series: 'reroll_controller_leader{namespace="gone", job="j", pod="a"}', values: 1x9 stale}
  promql_expr_test:
  - expr: count by (namespace) (max_over_time(ALERTS{alertstate="firing"}[2h]))
    eval_time: 2h
    exp_samples: [{labels: '{namespace="idle"}', value: 1}, {labels: '{namespace="gone"}', value: 1}]
  alert_rule_test:
  - eval_time: 14m
    alertname: RerollNoLeader
    exp_alerts:
    - exp_labels: {severity: warning, namespace: idle, job: j}
      exp_annotations:
        summary: The controller in idle has no leader
        description: It delivers no change. Check that its Pods run, and look for its Lease in their logs.
