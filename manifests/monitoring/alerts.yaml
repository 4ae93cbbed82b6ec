# For the Prometheus Operator. Without it, what is under `spec` is a plain rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: reroll
spec:
  groups:
  - name: reroll
    rules:
    # Not for a hold that the workload's owner asked for, nor for a loop, which has its own alert.
    - alert: RerollStaleTooLong
      expr: |
        (time() - reroll_stale_since_seconds > 900) and reroll_stale == 1
        unless ignoring (reason) reroll_held{reason=~"window|suspended|paused|report|restart_loop"} == 1
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} has run old config for over 15 minutes"
        description: reroll status, or the workload's Events, say what holds the change.
    # A healthy watch has contact at least every 80 seconds.
    - alert: RerollWatchSilent
      expr: time() - reroll_watch_last_contact_seconds > 300
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot see changes to {{ $labels.object }}"
        description: Look for an AccessDenied Event, then at the log of the container reroll.
    # Each pod of a loop is short-lived and each hold is brief, so this looks back, over the whole namespace.
    - alert: RerollRestartLoop
      expr: max by (namespace) (max_over_time(reroll_held{reason="restart_loop"}[15m])) == 1
      labels:
        severity: warning
      annotations:
        summary: A workload in {{ $labels.namespace }} changes its own config at every start
        description: Its RestartLoop Event names the key. Add that key to reroll/ignore.
