# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin

ifdef ROS_DISTRO
# A sourced ROS keeps its own rclpy, OpenCV and NumPy, or cv_bridge would stop loading.
VENV_OPTIONS := --system-site-packages
REQUIREMENTS = --editable '.[maps,test,lint]' \
	"numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__)')"
else
REQUIREMENTS := --editable '.[standalone,maps,test,lint]' --constraint constraints.txt
endif

.PHONY: setup demo test lint bench

setup: .venv/installed

.venv/installed: setup.py setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(BIN)/python -m pip install --quiet $(REQUIREMENTS)
	touch $@

demo: setup
	$(BIN)/feature-matching demo $(ARGS)

test: setup
	$(BIN)/python -m pytest $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)
