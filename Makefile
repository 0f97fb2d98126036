# onnxruntime, for the tests, and glum, for the benchmarks, have no build for Python 3.15.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test check benchmark

demo: $(VENV)/has-base
	mkdir -p build/demo
	$(BIN)/python examples/make_churn.py build/demo
	$(BIN)/oddsmith fit build/demo/churn.csv --target churn -o build/demo/churn.json
	$(BIN)/oddsmith predict build/demo/churn.json build/demo/new.csv --keep customer_id

test: $(VENV)/has-test
	$(BIN)/pytest

check: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# OpenBLAS should pick the kernels for this processor itself.
benchmark: $(VENV)/has-benchmark
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/run.py $(WORKLOADS)

benchmark-%: $(VENV)/has-benchmark
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/$*.py $(JOBS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out base,$*),[$*])"
	touch $@
.PRECIOUS: $(VENV)/has-%
