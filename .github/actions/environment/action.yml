name: Environment
description: Restore .venv from the cache, if it is there

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"

    - name: Restore the environment
      id: environment
      uses: actions/cache@v5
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
      shell: bash
