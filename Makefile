# Needs only git, make and Python. Everything is installed under .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
MICROMAMBA := .tools/micromamba/bin/micromamba

.PHONY: repro test test-quick lint install

repro: install
	$(BIN)/cxrgate repro --jobs 4

test: install
	$(PYTEST)

test-quick: install
	$(PYTEST) -m 'not processes'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/actionlint

install: .venv/.pip-installed

.venv/.pip-installed: .venv/.conda-installed pyproject.toml constraints.txt scripts/sitecustomize.py
	$(BIN)/python -m pip install --quiet --no-warn-conflicts --root-user-action ignore \
		--constraint constraints.txt --editable '.[dev]'
	cp scripts/sitecustomize.py "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')"
	touch $@

.venv/.conda-installed: environment.yml | $(MICROMAMBA)
	rm -rf .venv
	$(MICROMAMBA) create --yes --quiet --root-prefix "$(CURDIR)/.tools/mamba" \
		--prefix "$(CURDIR)/.venv" --file environment.yml
	touch $@

# --target, not a virtual environment: Debian's and Ubuntu's Python come without the venv module.
$(MICROMAMBA):
	$(PYTHON) -m pip install --quiet --upgrade --target .tools/rattler 'py-rattler==0.30.*'
	PYTHONPATH=.tools/rattler $(PYTHON) scripts/install_micromamba.py "$(CURDIR)/.tools/micromamba"
