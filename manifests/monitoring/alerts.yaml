# For the Prometheus Operator. If you do not use it, copy what is under `spec` into a Prometheus rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: reroll
spec:
  groups:
  - name: reroll
    rules:
    # Holds that the workload's owner asked for do not count. A restart loop has its own alert, and a large refresh takes its time.
    - alert: RerollStaleTooLong
      expr: |
        (time() - reroll_stale_since_seconds > 900) and reroll_stale == 1
        unless ignoring (reason) reroll_held{reason=~"window|suspended|paused|report|restart_loop|refreshing"} == 1
      for: 1m
      labels:
        severity: warning
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} has run old config for over 15 minutes"
        description: reroll status, or the workload's Events, say what holds the change.
    # A healthy watch hears from the API server at least every 80 seconds.
    - alert: RerollWatchSilent
      expr: time() - reroll_watch_last_contact_seconds > 300
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot see changes to {{ $labels.object }}"
        description: Look for an AccessDenied Event, then at the log of the container reroll.
    # In a loop, each Pod and each hold lasts only a short time. So this looks at the last 15 minutes of the whole namespace.
    - alert: RerollRestartLoop
      expr: max by (namespace) (max_over_time(reroll_held{reason="restart_loop"}[15m])) == 1
      labels:
        severity: warning
      annotations:
        summary: A workload in {{ $labels.namespace }} changes its own config at every start
        description: Its RestartLoop Event names the key. Add that key to reroll/ignore.
