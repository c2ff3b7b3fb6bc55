"""Timings and scores. They share the tests' helpers for ROS and for bags."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test"))
