# See docs/delivery.md. The files go to one process, since some checks compare several of them.
- id: reroll-check
  name: reroll check
  description: Finds mistakes in reroll's annotations and in Argo CD's settings. Builds reroll with cargo on first use.
  language: rust
  entry: reroll check --skip-unrelated
  types_or: [yaml, json]
  require_serial: true
- id: reroll-check-installed
  name: reroll check
  description: Finds mistakes in reroll's annotations and in Argo CD's settings. Runs the reroll on your PATH.
  language: system
  entry: reroll check --skip-unrelated
  types_or: [yaml, json]
  require_serial: true
