name: Test and build

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash -el {0}  # A login shell, so that it finds conda-forge's Python.

jobs:
  test-linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Let the tests make user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: windows-2022, own-tests: tests/windows}
          - {runner: macos-14, own-tests: tests/macos}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with: {environment-name: idlepool, create-args: python=3.11, init-shell: bash}
      - run: python dev.py test tests/classad ${{ matrix.own-tests }}
      - run: python dev.py demo

  installer:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {kind: deb, runner: ubuntu-24.04}  # Its AppArmor stays as it is, to try the profile.
          - {kind: tar, runner: ubuntu-22.04}
          - {kind: windows, runner: windows-2022}
          - {kind: macos, runner: macos-14}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      # conda-forge's Python has Tk, runs on old systems, and records the licence of each library.
      - uses: mamba-org/setup-micromamba@v2
        with: {environment-name: idlepool, create-args: python=3.11, init-shell: bash}
      - if: matrix.kind == 'windows'
        run: choco install nsis --no-progress --yes
      - run: python dev.py installer ${{ matrix.kind }}
      - uses: actions/upload-artifact@v4
        with:
          name: idlepool-${{ matrix.kind }}
          path: dist/
          if-no-files-found: error
      - name: Install it, run a job, and uninstall it
        run: bash .github/try-installer ${{ matrix.kind }}
