name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Lint and test
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/environment
      - run: .ci/run

  smoke:
    name: Run the synthetic study
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/environment
      - run: make repro

      - name: Show the verdicts
        run: cat outputs/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Check the README's verdicts
        run: .venv/bin/python scripts/check_readme_verdicts.py

      # Named one by one: predictions and cohort tables hold ids, and stay behind.
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: synthetic-study-results
          if-no-files-found: error
          path: |
            outputs/summary.md
            outputs/metrics.csv
            outputs/comparisons.csv
            outputs/curves
            outputs/dossiers
            outputs/gallery
            outputs/validation
            outputs/verdicts
