name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v7
      - run: scripts/release check "$GITHUB_REF_NAME"

  check:
    needs: version
    uses: ./.github/workflows/ci.yaml

  linux:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix:
        arch: [amd64, arm64]
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup default 1.95
      - run: sudo -E env "PATH=$PATH" "HOME=$HOME" scripts/image --arch "$ARCH"
      - run: sudo chown -R "$USER" target
      # The image's binary is static, so it is also the command.
      - run: scripts/release pack linux "$ARCH" "target/image/$ARCH/reroll"
      - uses: actions/upload-artifact@v7
        with:
          name: linux-${{ matrix.arch }}
          path: |
            target/image/*.tar
            target/dist
          if-no-files-found: error

  macos:
    needs: version
    runs-on: macos-15
    timeout-minutes: 30
    strategy:
      matrix:
        include:
          - {arch: amd64, target: x86_64-apple-darwin}
          - {arch: arm64, target: aarch64-apple-darwin}
    env:
      ARCH: ${{ matrix.arch }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup default 1.95 && rustup target add "$TARGET"
      - run: cargo build --release --locked --target "$TARGET"
      - name: Check that the command works
        if: matrix.arch == 'arm64'
        run: |
          "target/$TARGET/release/reroll" inject --image reroll:dev manifests/example/app.yaml >injected.yaml
          "target/$TARGET/release/reroll" check injected.yaml
      - run: scripts/release pack darwin "$ARCH" "target/$TARGET/release/reroll"
      - uses: actions/upload-artifact@v7
        with:
          name: darwin-${{ matrix.arch }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: [check, linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
      # For the signatures.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
      # GitHub's container registry, where a repository's token may push under the repository's own name.
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - uses: actions/download-artifact@v8
        with: {pattern: linux-*, merge-multiple: true, path: target}
      - uses: actions/download-artifact@v8
        with: {pattern: darwin-*, merge-multiple: true, path: target/dist}
      - run: scripts/release list
      # buildah, helm and cosign all use this login.
      - run: docker login --username "$GITHUB_ACTOR" --password-stdin "$REGISTRY" <<<"$GH_TOKEN"
      - run: |
          image=$(scripts/release push "$REGISTRY/$GITHUB_REPOSITORY")
          chart=$(scripts/release chart "$REGISTRY/$GITHUB_REPOSITORY/charts" "$image")
          scripts/release sign "$image" "$chart"
          gh release create "$GITHUB_REF_NAME" --verify-tag target/dist/* \
            --notes "The image is \`$image\`, for amd64 and arm64. The chart is \`oci://$chart\`."
