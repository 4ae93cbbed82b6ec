name: ci

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:
  schedule:
    - cron: '17 3 * * *'

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      # The test cluster needs root. A checkout has no ../shared beside it, and CI=true would require that.
      - run: sudo -E env "PATH=$PATH" "HOME=$HOME" CI=false REROLL_MATRIX="$MATRIX" .ci/run
        env:
          # Each night and for a release, every test runs in all its shapes.
          MATRIX: ${{ github.event_name == 'schedule' || github.ref_type == 'tag' }}
