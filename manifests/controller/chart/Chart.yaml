apiVersion: v2
name: reroll
description: reroll's controller. It restarts workloads when their ConfigMaps and Secrets change, with no sidecar.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
annotations:
  # The default of the value `image`. scripts/release sets it.
  reroll/image: reroll:dev
