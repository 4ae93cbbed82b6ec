name: ci

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      # The test cluster needs root. A checkout has no ../shared beside it, and CI=true would require that.
      - run: sudo -E env "PATH=$PATH" "HOME=$HOME" CI=false .ci/run
