PYTHON ?= python3
VENV ?= .venv
CORES ?= 10
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal --durations 15

.PHONY: figures test test-slow test-all lint docs benchmarks generated install

figures: $(VENV)/.base
	$(BIN)/snakemake --cores $(CORES) all_figures

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(abspath $(BIN)):$$PATH" snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

docs: $(VENV)/.base
	$(PIP) --editable ".[docs]"
	$(BIN)/mkdocs build --strict

benchmarks: install
	$(BIN)/python -m benchmarks

# The files that are generated from the config's models.
generated: $(VENV)/.base
	$(BIN)/datakiln schema > config.schema.json
	$(BIN)/python -m tests.tools.config_reference

install: $(VENV)/.all

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(PIP) --editable ".[test]"
	touch $@

# dm-clrs asks for tfds-nightly, which would overwrite tensorflow-datasets.
$(VENV)/.all: $(VENV)/.test
	$(PIP) --editable ".[torchvision,tfds,audio,audit,heic,huggingface,slurm,cluster,s3,docs,dev]"
	$(PIP) --no-deps dm-clrs
	touch $@
