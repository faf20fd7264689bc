PYTHON ?= python3
PYTHONS ?= 3.10 3.11 3.12 3.13 3.14 3.15
JOBS ?= 3
GPU_PYTHON ?= python
BIN := .venv/bin
# Starts a private Docker engine, a registry and a stand-in base, unless the variables for them are set.
ENGINES = if [ -z "$$ENVBUILD_TEST_BASE" ]; then started=$$(tools/engines.sh start) || exit; eval "$$started"; fi;

.PHONY: test lint test-pythons test-slow test-full test-gpu test-clusters bench sweep sweep-wheels check-names refresh fuzz clean

test: .venv/installed
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-pythons: .venv/installed
	set -e; for version in $(PYTHONS); do \
		python=$$($(BIN)/python -m tools.pythons $$version); \
		$(BIN)/uv venv --quiet --clear --python "$$python" .scratch/test$$version; \
		$(BIN)/uv pip install --quiet --system-certs --python .scratch/test$$version --editable '.[dev]'; \
		.scratch/test$$version/bin/pytest -q $(ARGS); \
	done

test-slow: .venv/installed
	$(ENGINES) env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -m slow --numprocesses $(JOBS) --dist loadfile $(ARGS)

test-full: .venv/installed
	$(ENGINES) $(BIN)/pytest -m full $(ARGS)

test-gpu:
	$(GPU_PYTHON) -m pytest -m gpu tests/gpu $(ARGS)

test-clusters: .venv/installed
	$(ENGINES) tools/clusters.sh $(BIN)/pytest -m cluster $(ARGS)

bench: .venv/installed
	$(ENGINES) $(BIN)/python -m tools.bench $(ARGS)

sweep: .venv/installed
	$(BIN)/python -m tools.sweep $(ARGS)

sweep-wheels: .venv/installed
	$(BIN)/python -m tools.sweep_wheels $(ARGS)

check-names: .venv/installed
	$(BIN)/python -m tools.check_names $(ARGS)

refresh: .venv/installed
	$(BIN)/envbuild matrix refresh --into matrices

fuzz: .venv/installed
	$(BIN)/uv pip install --quiet --system-certs --python .venv atheris
	mkdir -p .scratch/fuzz
	$(BIN)/python -m tools.fuzz .scratch/fuzz tests/fixtures/libraries -artifact_prefix=.scratch/ -max_total_time=60 -timeout=5 -rss_limit_mb=512 $(ARGS)

clean:
	rm -rf .venv .scratch

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
