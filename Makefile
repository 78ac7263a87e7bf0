PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CATALOGUE := bookstore/locale/tr/LC_MESSAGES/django

.PHONY: run test lint messages

# Options for `up` go in ARGS: make run ARGS="--port 8080"
run: $(VENV)/installed
	exec $(BIN)/bookstore up --demo $(ARGS)

test: lint
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs gettext. Run it, fill in what is new in the .po file, and run it again.
messages: $(VENV)/installed
	$(BIN)/bookstore makemessages --locale tr --no-location --no-obsolete --no-wrap \
		--ignore tests --ignore build --ignore $(VENV)
	msgfmt --check-format --statistics --output-file $(CATALOGUE).mo $(CATALOGUE).po

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15 or newer is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/installed-for-tests: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --editable '.[test]'
	touch $(VENV)/installed $@
