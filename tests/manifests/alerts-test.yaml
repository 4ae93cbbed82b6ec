# For `promtool test rules`. The clock starts at zero.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: a stale pod alerts after a quarter of an hour, unless its owner holds it
  interval: 1m
  input_series:
  - {series: 'reroll_stale{namespace="n", pod="broken"}', values: 1x30}
  - {series: 'reroll_stale_since_seconds{namespace="n", pod="broken"}', values: 1x30}
  - {series: 'reroll_held{namespace="n", pod="broken", reason="config_invalid"}', values: 1x30}
  - {series: 'reroll_held{namespace="n", pod="broken", reason="window"}', values: 0x30}
  - {series: 'reroll_stale{namespace="n", pod="waiting"}', values: 1x30}
  - {series: 'reroll_stale_since_seconds{namespace="n", pod="waiting"}', values: 1x30}
  - {series: 'reroll_held{namespace="n", pod="waiting", reason="window"}', values: 1x30}
  - {series: 'reroll_stale{namespace="n", pod="fresh"}', values: 0x30}
  - {series: 'reroll_stale_since_seconds{namespace="n", pod="fresh"}', values: 0x30}
  alert_rule_test:
  - {eval_time: 14m, alertname: RerollStaleTooLong, exp_alerts: []}
  - eval_time: 20m
    alertname: RerollStaleTooLong
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", pod: broken}
      exp_annotations:
        summary: n/broken has run old config for over 15 minutes
        description: reroll status, or the workload's Events, say what holds the change.
- name: only the watch that lost contact alerts
  interval: 1m
  input_series:
  - {series: 'reroll_watch_last_contact_seconds{namespace="n", pod="p", object="secret/s"}', values: 60x30}
  - {series: 'reroll_watch_last_contact_seconds{namespace="n", pod="p", object="workload"}', values: -80+60x30}
  alert_rule_test:
  - {eval_time: 8m, alertname: RerollWatchSilent, exp_alerts: []}
  - eval_time: 15m
    alertname: RerollWatchSilent
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", pod: p, object: secret/s}
      exp_annotations:
        summary: n/p cannot see changes to secret/s
        description: Look for an AccessDenied Event, then at the log of the container reroll.
- name: a restart loop alerts after its pod is gone, and clears once it ends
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
        summary: A workload in n changes its own config at every start
        description: Its RestartLoop Event names the key. Add that key to reroll/ignore.
  - {eval_time: 20m, alertname: RerollRestartLoop, exp_alerts: []}
