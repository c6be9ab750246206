# The archives' names are relied on by `cargo binstall` (Cargo.toml) and by .github/actions/loop-tick.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # The container has glibc 2.31, so the binaries run on systems older than the runner.
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, container: "rust:1-bullseye" }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, container: "rust:1-bullseye" }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: macos-latest, target: x86_64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
      SUFFIX: ${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET" --no-self-update
      - name: Check that the tag is the package's version
        run: test "v$(cargo pkgid | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - name: Build
        run: |
          cargo build --locked --release --target "$TARGET"
          cp LICENSE "target/$TARGET/release"
          tar -czf "loop-tick-$TARGET.tar.gz" -C "target/$TARGET/release" \
            "loop$SUFFIX" "loop-tick$SUFFIX" "loop-hook$SUFFIX" LICENSE
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: loop-tick-${{ matrix.target }}.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum loop-tick-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes \
            loop-tick-*.tar.gz SHA256SUMS
