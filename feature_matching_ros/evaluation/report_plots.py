"""The report's charts, as SVG. They hold numbers and our own words, never a user's text."""

import io
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from feature_matching_ros.evaluation.results import FrameResult, Results
from feature_matching_ros.geometry.poses import inverse

_BLUE, _ORANGE, _GREEN, _RED, _GREY = "#1668c4", "#e08a00", "#12906a", "#d23b3b", "#a3a9b1"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",  # the same results give the same page
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8eaee",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
}
_MAX_MARKS = 1000  # each is an element of the page
_MIN_SPAN_M = 1.0
_TIMES = "Time in each node, ms"

Series = dict[str, np.ndarray]  # a value for each frame, by label


@matplotlib.rc_context(_STYLE)
def trajectory(results: Results) -> str:
    """The odometry over the truth, and beside it the fixes in the map. Empty without either."""
    frames = results.frames
    panels: list[Callable[[Axes, Results], None]] = []
    if any(frame.pose is not None for frame in frames):
        panels.append(_odometry)
    if any(frame.fix is not None for frame in frames):
        panels.append(_fixes)
    if not panels:
        return ""
    figure = Figure(figsize=(10, 4.4))
    figure.subplots_adjust(0.08, 0.11, 0.99, 0.92, wspace=0.2)
    for axes, draw in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        draw(axes, results)
        middle = axes.dataLim.get_points().mean(axis=0)
        axes.update_datalim([middle - _MIN_SPAN_M / 2, middle + _MIN_SPAN_M / 2])
        axes.set_aspect("equal", "datalim")
        _legend_above(axes)
    return _svg(figure)


def _odometry(axes: Axes, results: Results) -> None:
    positions = results.poses()[:, :3, 3]
    across, up = _plan_axes(axes, positions, vertical=1)
    if (truth := _true_positions(results)) is not None:
        axes.plot(truth[:, across], truth[:, up], color=_GREY, linewidth=4, label="truth")
    axes.plot(positions[:, across], positions[:, up], color=_BLUE, label="odometry")
    axes.plot(0, 0, "o", color="black", label="start")
    if (lost := _is_lost(results)).any():
        places = _thinned(np.unique(positions[lost], axis=0))
        axes.plot(places[:, across], places[:, up], "x", color=_RED, label="lost")


def _fixes(axes: Axes, results: Results) -> None:
    fixes = _positions(frame.fix for frame in results.frames)
    across, up = _plan_axes(axes, fixes, vertical=2)
    marks = _thinned(fixes)
    axes.plot(marks[:, across], marks[:, up], ".", color=_ORANGE, markersize=8, label="map fixes")
    if len(filtered := _positions(frame.filtered for frame in results.frames)):
        axes.plot(filtered[:, across], filtered[:, up], color=_GREEN, label="navigation filter")


def _plan_axes(axes: Axes, positions: np.ndarray, vertical: int) -> tuple[int, int]:
    """Looks along the usual vertical, unless the path is far flatter along another axis.

    So it is for a camera that looks down, or a map in a camera's frame.
    """
    extents = np.ptp(positions, axis=0) + 0.1
    extents[vertical] /= 3
    across, up = (axis for axis in range(3) if axis != extents.argmin())
    axes.set(xlabel=f"{'xyz'[across]}, m", ylabel=f"{'xyz'[up]}, m")
    return across, up


@matplotlib.rc_context(_STYLE)
def timeline(results: Results) -> str:
    """A chart for each quantity that some node gave, over the frames, with lost ones shaded."""
    charts = {
        title: known
        for title, series in _quantities(results).items()
        if (known := {label: row for label, row in series.items() if np.isfinite(row).any()})
    }
    if not charts:
        return ""
    height = 0.5 + 1.35 * len(charts)
    figure = Figure(figsize=(10, height))
    figure.subplots_adjust(0.06, 0.5 / height, 0.8, 1 - 0.3 / height, hspace=0.38)
    numbers = np.array([frame.number for frame in results.frames])
    edges = np.flatnonzero(np.diff(_is_lost(results), prepend=False, append=False))
    lost = [(numbers[first] - 0.5, end - first) for first, end in _thinned(edges.reshape(-1, 2))]
    column = figure.subplots(len(charts), sharex=True, squeeze=False)[:, 0]
    for axes, (title, series) in zip(column, charts.items(), strict=True):
        for label, values in series.items():
            (line,) = axes.plot(numbers, values, label=label)
            # A line cannot show a value between two gaps.
            has = np.pad(np.isfinite(values), 1)
            alone = _thinned(np.flatnonzero(has[1:-1] & ~has[:-2] & ~has[2:]))
            axes.plot(numbers[alone], values[alone], ".", color=line.get_color(), markersize=3)
        along = axes.get_xaxis_transform()
        axes.broken_barh(lost, (0, 1), transform=along, color=_RED, alpha=0.18, linewidth=0)
        # One stalled frame must not flatten the times of the rest. The table has the worst.
        shown = 99 if title == _TIMES else 100
        axes.set_ylim(0, 1.15 * max(np.nanpercentile(row, shown) for row in series.values()) or 1)
        axes.locator_params("y", nbins=3)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold", y=1)
        if len(series) > 1 or title not in series:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.15)
    column[-1].set_xlabel("frame")
    column[-1].locator_params("x", integer=True)
    return _svg(figure)


def _quantities(results: Results) -> dict[str, Series]:
    def each(value: Callable[[FrameResult], float | None]) -> np.ndarray:
        values = np.array([value(frame) for frame in results.frames], float)
        return np.where(np.isfinite(values), values, np.nan)

    def by_node(value: Callable[[Any], float | None]) -> Series:
        return {
            node: each(lambda frame: value(frame.answers[node]) if node in frame.answers else None)  # noqa: B023
            for node in results.nodes
        }

    def rows(table: np.ndarray | None) -> int | None:
        return None if table is None else len(table)

    sigmas_m = each(lambda frame: frame.position_sigma_m if frame.tracked else None)
    uncertainty = {"sigma of the position": sigmas_m}
    if (truth := _true_positions(results)) is not None and np.isfinite(sigmas_m).any():
        uncertainty["distance from the truth"] = np.linalg.norm(
            results.poses()[:, :3, 3] - truth, axis=1
        )
    return {
        "Speed, m/s": {
            "Speed, m/s": each(lambda frame: frame.speed_mps if frame.tracked else None)
        },
        "Inliers": by_node(lambda answer: answer.counts.get("inliers")),
        "Uncertainty, m": uncertainty,
        "Vehicles": {
            "seen by us": each(lambda frame: rows(frame.objects)),
            "seen by both": each(lambda frame: rows(frame.correspondences)),
            "seen only by the peer": each(lambda frame: rows(frame.unseen_objects)),
        },
        _TIMES: by_node(lambda answer: answer.milliseconds),
    }


def _true_positions(results: Results) -> np.ndarray | None:
    """Relative to the first pose, as the odometry's are."""
    truth = results.truth
    if truth is None or not 0 < len(results.frames) <= len(truth):
        return None
    return (inverse(truth[0]) @ truth[: len(results.frames)])[:, :3, 3]


def _is_lost(results: Results) -> np.ndarray:
    has_odometry = "pose_estimator" in results.nodes
    return np.array([has_odometry and not frame.tracked for frame in results.frames], bool)


def _positions(poses: Iterable[np.ndarray | None]) -> np.ndarray:
    return np.reshape([pose[:3, 3] for pose in poses if pose is not None], (-1, 3))


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // _MAX_MARKS]


def _legend_above(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncol=4, borderaxespad=0.2)


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(text, metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
