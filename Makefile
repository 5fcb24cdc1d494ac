BIN := .venv/bin
export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST

.PHONY: demo test lint setup

demo: setup
	$(BIN)/wdci demo

test: lint
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/python -m pytest -p xdist.plugin -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	ln -sfn ../training .venv/wdci_training  # the checkers find a package by its directory's name
	MYPYPATH=.venv $(BIN)/mypy -p wdci_ros -p wdci_training
	PYTHONPATH=.venv $(BIN)/lint-imports --no-cache

setup: .venv/ready

.venv/ready: setup.py scripts/setup.sh
	scripts/setup.sh
	touch $@
