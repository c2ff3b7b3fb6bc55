"""What the report's charts share. They hold numbers and our own words, never a user's text."""

import io
from typing import Any

import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from feature_matching_ros.evaluation.results import Results

BLUE, ORANGE, GREEN, RED, GREY = "#1668c4", "#e08a00", "#12906a", "#d23b3b", "#a3a9b1"
PURPLE = "#9a3fc4"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",  # the same results give the same page
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8eaee",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
}
_MAX_MARKERS = 1000  # each is an element of the page


def thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // _MAX_MARKERS]


def is_lost(results: Results) -> np.ndarray:
    """For each frame, whether the odometry ran and gave no pose in metres."""
    has_odometry = "pose_estimator" in results.nodes
    return np.array([has_odometry and frame.metric_pose is None for frame in results.frames], bool)


def is_dead_reckoned(results: Results) -> np.ndarray:
    return np.array([frame.dead_reckoned for frame in results.frames], bool)


def aligned_truth(results: Results) -> np.ndarray | None:
    """(n, 3): the true positions, placed so that the first true pose is the odometry's there."""
    if results.truth is None or not 0 < len(results.frames) <= len(results.truth):
        return None
    truth = results.truth[: len(results.frames)]
    if not (known := np.flatnonzero(np.isfinite(truth).all(axis=(1, 2)))).size:
        return None
    return (results.poses()[known[0]] @ np.linalg.inv(truth[known[0]]) @ truth)[:, :3, 3]


def svg(figure: Figure) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(text, metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
