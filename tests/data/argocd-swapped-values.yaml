# Each key is under the other's section.
configs:
  cm:
    server.insecure: true
  params:
    timeout.reconciliation: 90s
