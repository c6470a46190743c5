PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo first-look test lint models install

demo: $(READY)
	$(BIN)/python -m environments.password_game --rounds 500

first-look: $(READY)
	$(BIN)/python -m environments.password_game --passwords 2 --keys 2 --rounds 40 \
		--study-episodes 200 --test-episodes 200 --judged-episodes 16 --out runs/first-look

# Two workers share the cores, so a thread that waits must not spin.
test: lint
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

models: $(READY)
	$(BIN)/python -m environments.models

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Sottovoce needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
