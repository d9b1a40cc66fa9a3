PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
PYTEST := $(BIN)/pytest --dist loadfile

.PHONY: demo test test-slow lint check-wheel

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/tune-rl run searches/demo.yaml --out runs/demo-$$(date +%Y%m%d-%H%M%S)

# Many tests wait for processes to start, so several files run at once.
test: $(READY)
	$(PYTEST) --numprocesses 3 -m "not slow"

test-slow: $(READY)
	$(PYTEST) --numprocesses 2 -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel:
	.ci/check-wheel
