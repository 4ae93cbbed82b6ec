# For the Prometheus Operator. If you do not use it, copy what is under `spec` into a Prometheus rule file.
# pod-monitor.yaml adds the label `workload`. Without that label, the workloads of a namespace share each alert.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: reroll
spec:
  groups:
  - name: reroll
    rules:
    # A failed rollout that also holds a group is reported by RerollGroupHalted alone.
    - alert: RerollRolloutFailed
      expr: |
        max by (namespace, workload) (reroll_rollout_failed) == 1
        unless on (namespace, workload) reroll_turn_failed{lease="group"} == 1
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: The rollout of {{ or $labels.workload "a workload" }} in {{ $labels.namespace }} has failed
        description: Its new Pods make no progress, or its patch is refused. reroll status says why, and how to go on.
    # Every Pod of the workload sees the failed turn, so one that Prometheus can reach is enough.
    - alert: RerollReloadHalted
      expr: max by (namespace, workload) (reroll_turn_failed{lease="reloads"}) == 1
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: A Pod of {{ or $labels.workload "a workload" }} in {{ $labels.namespace }} failed its reload
        description: The other Pods keep the old config. reroll status names the Pod. Fix or revert the config.
    # Every Pod of the group sees the failed turn. The alert names the workload that failed, and not those that wait.
    # If that workload has no Pod to scrape, only the namespace is known.
    - alert: RerollGroupHalted
      expr: |
        (
          max by (namespace, workload) (reroll_turn_failed{lease="group"}) == 1
          and on (namespace, workload) reroll_rollout_failed == 1
        )
        or on (namespace) max by (namespace) (reroll_turn_failed{lease="group"}) == 1
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: The failed rollout of {{ or $labels.workload "a workload" }} in {{ $labels.namespace }} holds its group
        description: The group's other workloads keep the old config. reroll status says why, and how to go on.
    - alert: RerollConfigInvalid
      expr: max by (namespace, workload) (reroll_held{reason="config_invalid"}) == 1
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: The new config of {{ or $labels.workload "a workload" }} in {{ $labels.namespace }} is invalid
        description: reroll holds it, but a Pod that starts now gets it. The ConfigInvalid Event names the key. Fix it.
    # This catches every other reason. Each exception lasts 15 minutes longer than its cause, so that a change that was
    # held has time to arrive.
    - alert: RerollStaleTooLong
      expr: |
        count by (namespace, workload) (
          (time() - reroll_stale_since_seconds > 900) and reroll_stale == 1
          # The workload's owner asked for the hold, or a large refresh takes its time.
          unless on (namespace, workload, pod)
            max_over_time(reroll_held{reason=~"window|suspended|paused|report|dry_run|refreshing"}[15m]) == 1
          # The workload waits under the controller's cap. A rollout that is stuck gives up its place, and has its own alert.
          unless on (namespace, workload) max_over_time(reroll_held{reason="capacity"}[15m]) == 1
          # Another alert reports it.
          unless on (namespace, workload, pod)
            max_over_time(reroll_held{reason=~"config_invalid|halted|group_halted|restart_loop"}[15m]) == 1
          unless on (namespace, workload) max_over_time(reroll_rollout_failed[15m]) == 1
          unless on (namespace, workload) max_over_time(reroll_turn_failed[15m]) == 1
          # The Pod waits for its turn, and other replicas are still reloading.
          unless on (namespace, workload, pod) (
            max_over_time(reroll_held{reason="turn"}[15m]) == 1
            and on (namespace, workload) time() - reroll_last_reload_seconds < 900
          )
          # The Pod waits for its group, and a workload is still rolling. If that one is stuck, it has its own alert.
          unless on (namespace, workload, pod) (
            max_over_time(reroll_held{reason="group"}[15m]) == 1
            and on (namespace) max_over_time(reroll_held{reason=~"old_template|capacity"}[15m]) == 1
          )
          # The Pod waits to be replaced, and other stale replicas are still going away.
          unless on (namespace, workload, pod) (
            reroll_held{reason="old_template"} == 1
            and on (namespace, workload) (max_over_time(reroll_stale[15m]) == 1 unless reroll_stale == 1)
          )
          # The same for the controller, which counts the stale Pods. The leader may have changed meanwhile.
          unless on (namespace, workload) (
            max by (namespace, workload) (reroll_controller_stale_pods)
            < max by (namespace, workload) (max_over_time(reroll_controller_stale_pods[15m]))
          )
        )
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: Pods of {{ or $labels.workload "a workload" }} in {{ $labels.namespace }} have run old config for over 15 minutes
        description: reroll status, or the workload's Events, say what holds the change.
    # A healthy watch hears from the API server at least every 80 seconds.
    - alert: RerollWatchSilent
      expr: count by (namespace, workload) (time() - reroll_watch_last_contact_seconds > 300)
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A sidecar of {{ or $labels.workload "a workload" }} in {{ $labels.namespace }} cannot see changes
        description: Look for an AccessDenied Event. reroll_watch_last_contact_seconds names the Pod and the object.
    # In a loop, each Pod and each hold lasts only a short time. So this looks at the last 15 minutes.
    - alert: RerollRestartLoop
      expr: max by (namespace, workload) (max_over_time(reroll_held{reason="restart_loop"}[15m])) == 1
      labels:
        severity: warning
      annotations:
        summary: The config of {{ or $labels.workload "a workload" }} in {{ $labels.namespace }} changes at every start
        description: Its RestartLoop Event names the key. Add that key to reroll/ignore.
    # A controller whose Pods are all gone has no series. So this looks for one that was there in the last day.
    - alert: RerollNoLeader
      expr: |
        count by (namespace, job) (max_over_time(reroll_controller_leader[1d]))
        unless on (namespace, job) reroll_controller_leader == 1
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: The controller in {{ $labels.namespace }} has no leader
        description: It delivers no change. Check that its Pods run, and look for its Lease in their logs.
