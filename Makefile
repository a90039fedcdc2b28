PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install

# Without cached bytecode, every process would compile all of its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: quickstart test test-slow lint floors bench golden restore reference docs results install

# In a workspace that git ignores, because other code or another CPU changes the last bits, which adds a record.
quickstart: install
	mkdir -p build/quickstart/registry build/quickstart/experiments
	cp plans/quickstart.yaml build/quickstart
	cp -R experiments/quickstart build/quickstart/experiments
	$(BIN)/tma apply build/quickstart/quickstart.yaml

test: .venv/developing
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: .venv/developing
	$(BIN)/pytest -n 2 -m slow

lint: .venv/developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

floors:
	bash .ci/floors .venv/floors

bench: .venv/developing .venv/peers/installed
	$(BIN)/python -m benchmarks $(ARGS)

golden: .venv/developing
	$(BIN)/python -m tests.golden.outputs

restore: .venv/developing
	$(BIN)/python -m tests.evidence.restore_all

reference: install
	$(BIN)/python -m docs.schemas
	$(BIN)/python -m docs.reference

# A warning is an error: a broken link or anchor, or a page that is in no section of docs/conf.py.
docs: .venv/developing
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/site

results: install
	$(BIN)/python -m docs.results

install: .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --quiet -c constraints.txt -e .
	$(BIN)/python -m compileall -q tma
	touch $@

.venv/developing: .venv/installed
	$(INSTALL) --quiet -c constraints.txt -e '.[dev]'
	touch $@

# Apart, so that their libraries cannot move the locked versions.
.venv/peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet -r $<
	touch $@
