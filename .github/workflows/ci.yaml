name: ci

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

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

  image:
    if: startsWith(github.ref, 'refs/tags/')
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix:
        arch: [amd64, arm64]
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: sudo -E env "PATH=$PATH" "HOME=$HOME" scripts/image --arch ${{ matrix.arch }}
      - run: sudo chown -R "$USER" target/image
      - uses: actions/upload-artifact@v4
        with:
          name: reroll-${{ github.ref_name }}-${{ matrix.arch }}
          path: target/image/reroll-${{ matrix.arch }}.tar
          if-no-files-found: error
