PYTHON ?= python3
VENV ?= .venv
CORES ?= 10
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: figures test lint benchmarks generated install

figures: $(VENV)/.base
	$(BIN)/snakemake --cores $(CORES) all_figures

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal --durations 15

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(abspath $(BIN)):$$PATH" snakefmt --check Snakefile rules
	$(BIN)/snakemake --lint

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

# dm-clrs asks for tfds-nightly, which would overwrite tensorflow-datasets.
$(VENV)/.all: $(VENV)/.base
	$(PIP) --editable ".[torchvision,tfds,audio,audit,heic,huggingface,slurm,cluster,s3,dev]"
	$(PIP) --no-deps dm-clrs
	touch $@
