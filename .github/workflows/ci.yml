# Runs everything in .ci/run except the contract tests, which need Chromium and permission to create network namespaces.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo clippy --locked --test contract -- -D warnings
      - name: Build from the package alone
        run: cargo package --locked

  scripts:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/lint-scripts
      - run: tests/simulators/github/selftest

  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
          - os: macos-latest
          # The integration script their agents in a Unix shell.
          - os: windows-latest
            only: --lib
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - run: cargo test --locked ${{ matrix.only }}
      - name: Test the sandbox as root too
        if: runner.os != 'Windows'
        run: |
          tests=$(cargo test --locked --test integration --no-run --message-format json | jq -r 'select(.target.name == "integration") | .executable')
          sudo env "PATH=$PATH" "$tests" sandbox::
      - name: Start both programs
        run: |
          cargo run --locked --bin loop -- init --print
          cargo run --locked --bin loop-tick -- --version
