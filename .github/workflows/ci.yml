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
  smoke:
    name: Lint, test and run the synthetic study
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Restore the environment
        id: environment
        uses: actions/cache@v4
        with:
          path: |
            .venv
            .tools/micromamba
          key: >-
            environment-${{ runner.os }}-${{ runner.arch }}-${{
            hashFiles('environment.yml', 'constraints.txt', 'pyproject.toml', 'Makefile', 'scripts/*.py')
            }}

      # A checkout dates every file today, which would make `make` rebuild what was just restored.
      - name: Mark the environment as current
        if: steps.environment.outputs.cache-hit == 'true'
        run: make --touch install

      - run: .ci/run

      - name: Show the verdicts
        run: cat outputs/summary.md >> "$GITHUB_STEP_SUMMARY"

      # Named one by one: predictions and cohort tables hold ids, and stay behind.
      - uses: actions/upload-artifact@v4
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
