PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-arm lint docs

install: .venv/installed

# Byte code halves every command's start. pip would compile it on one core, and some packages ship files that do not compile.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	-$(BIN)/python -m compileall -qq -j 0 .venv/lib shared edge host
	touch $@

demo: install
	$(BIN)/spanwatch demo

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --ignore tests/arm

test-arm: install
	$(BIN)/pytest tests/arm

docs: install
	$(BIN)/mkdocs build

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
