name: Install

on:
  push:
    branches: [main]
  # Nothing is pinned here, so a new release of a library can break it.
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  install:
    name: Install and run (${{ matrix.source }})
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        source: [wheel, git, skinny]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - run: scripts/check_install.sh ${{ matrix.source }}
        env:
          PIP_NO_CACHE_DIR: "1"
