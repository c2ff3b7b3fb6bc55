# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin

ifdef ROS_DISTRO
# A sourced ROS keeps its own rclpy, OpenCV and NumPy, or cv_bridge would stop loading.
# Numba fails to import beside the distribution's coverage.
VENV_OPTIONS := --system-site-packages
EXTRAS := maps,test,lint
VERSIONS := 'coverage>=7.6.1' "numpy==$$($(PYTHON) -c 'import numpy; print(numpy.__version__)')"
else
EXTRAS := standalone,maps,test,lint
VERSIONS := --constraint constraints.txt
endif
INSTALL := $(BIN)/python -m pip install -qq $(VERSIONS) --editable

.PHONY: setup demo test lint bench model

setup: .venv/compiled .venv/installed-train

.venv/installed: setup.py setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(INSTALL) '.[$(EXTRAS)]'
	touch $@

.venv/compiled: .venv/installed $(shell find feature_matching_ros -name '*.py')
	$(BIN)/python -m compileall -q feature_matching_ros
	$(BIN)/feature-matching compile
	touch $@

# PyTorch is large, and the demo does without it.
.venv/installed-train: .venv/installed
	$(INSTALL) '.[train]'
	touch $@

.venv/installed-peers: .venv/installed
	$(INSTALL) '.[bench]'
	touch $@

demo: .venv/compiled
	$(BIN)/feature-matching demo $(ARGS)

# More workers than two cores, since the nodes' tests mostly wait.
test: setup
	$(BIN)/python -m pytest --numprocesses 4 --dist worksteal $(ARGS)

lint: .venv/installed-train
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup .venv/installed-peers
	$(BIN)/python -m benchmarks $(ARGS)

# The shipped vehicle model (docs/vehicles.md). BDD rides whose id ends in 0 are for validation.
KITTI ?= ../shared/data/vehicles/road
BDD ?= $(FEATURE_MATCHING_DATA)/bdd_train
model: setup
	grep -v '^[^,]*0-' $(BDD).csv > .venv/training.csv
	$(BIN)/feature-matching train --frames $(KITTI)/train $(KITTI)/train_3d.csv \
		--frames $(BDD) .venv/training.csv --rounds 1500 --hold-back 0 --seed 0 \
		--out feature_matching_ros/vehicles/model.npz $(ARGS)
