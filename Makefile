PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ECOSYSTEM := $(VENV)/ecosystem
RUNTIME_TESTS := tests/elsewhere/test_runtimes.py tests/elsewhere/test_portable_runtimes.py
PROVEN ?= check

.PHONY: demo test lint bench test-ecosystem test-runtimes test-release docs

demo: $(VENV)/demo.ready
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -q -n auto --dist worksteal

lint: $(VENV)/test.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Other libraries' steps, in an environment of their own. PROVEN=write updates the list for docs/supported.md.
test-ecosystem: $(ECOSYSTEM)/ready
	$(ECOSYSTEM)/bin/pytest -q -n auto --dist loadfile tests/ecosystem --proven=$(PROVEN)

# It needs Node.js 20 or newer. --no-deps leaves out OpenVINO's telemetry package.
test-runtimes: $(VENV)/test.ready
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --group runtimes
	$(BIN)/pytest -q -m elsewhere $(RUNTIME_TESTS)

# Installing, the lowest declared versions, and a model above 2 GB. It needs 8 GB of memory.
test-release: $(VENV)/test.ready
	$(BIN)/pytest -q -m elsewhere $(addprefix --ignore=,$(RUNTIME_TESTS))

bench: $(VENV)/bench.ready
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/estimators.py
	$(BIN)/python benchmarks/chart.py

docs: $(VENV)/test.ready
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/stub.py
	$(BIN)/python docs/reference.py

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(VENV)/demo.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[sklearn]" --group demo
	touch $@

$(VENV)/test.ready $(VENV)/bench.ready: $(VENV)/%.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[lightgbm,catboost,cli,mlflow]" --group $*
	touch $@

$(ECOSYSTEM)/ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(ECOSYSTEM)
	$(BIN)/uv pip install --quiet --python $(ECOSYSTEM)/bin/python --editable ".[sklearn,lightgbm]" --group ecosystem
	touch $@
