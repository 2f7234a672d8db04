PYTHON ?= python3
BIN := .venv/bin
# With this set, each process of a test run would compile the package and the tests again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-cluster chaos test-browser test-install lint bench bench-cluster soak

demo: .venv/.installed
	@$(BIN)/handrail demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 3 --dist worksteal

test-slow: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 -m slow --dist worksteal

test-cluster: .venv/.installed-dev
	@$(BIN)/python -m tests.support.servers
	$(BIN)/pytest -q -n 3 --dist worksteal --postgres
	$(BIN)/pytest -q -n 2 --dist worksteal -m cluster tests/system/cluster

chaos: .venv/.installed-dev
	$(BIN)/python -m tests.system.chaos $(ARGS)

test-browser: .venv/.installed-dev
	$(BIN)/pytest -q -m browser tests/bot/web/console

test-install: .venv/.installed-dev
	$(BIN)/pytest -q -n 3 -m install --timeout 900

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-peers
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/answers.py
	$(BIN)/python benchmarks/guests.py
	$(BIN)/python benchmarks/modals.py
	$(BIN)/python benchmarks/parked.py
	$(BIN)/python benchmarks/events.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/migration.py
	$(BIN)/python benchmarks/controls.py
	$(BIN)/python benchmarks/runs.py
	$(BIN)/python benchmarks/agents.py
	$(BIN)/python benchmarks/scripts.py
	$(BIN)/python benchmarks/console.py
	$(BIN)/python benchmarks/delivery.py
	$(BIN)/python benchmarks/search.py
	$(BIN)/python benchmarks/estimates.py
	$(BIN)/python benchmarks/questions.py
	$(BIN)/python benchmarks/question_times.py

bench-cluster: .venv/.installed-peers
	PYTHONPATH=. $(BIN)/python benchmarks/cluster.py

soak: .venv/.installed-dev
	$(BIN)/python benchmarks/soak.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Handrail needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e . </dev/null
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]' </dev/null
	@touch $@ .venv/.installed

.venv/.installed-peers: .venv/.installed-dev
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,peers]' </dev/null
	@touch $@
