"""The report's view from above: the odometry and, beside it on the same axes, the map's poses."""

from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from feature_matching_ros.evaluation import plot_style as style
from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, inverse, transform

_MIN_SPAN_M = 1.0
_WIDTH_INCHES, _HEIGHT_INCHES = 10.0, 4.8
_LEFT, _BOTTOM, _RIGHT, _TOP = 0.08, 0.1, 0.99, 0.85
_GAP = 0.14  # between two panels, as a share of one's width


class _Panel:
    """Draws (n, 3) positions along two of their axes."""

    def __init__(self, axes: Axes, title: str, shown: tuple[int, int]) -> None:
        self.axes, self._shown = axes, list(shown)
        axes.set(xlabel=f"{'xyz'[shown[0]]}, m", ylabel=f"{'xyz'[shown[1]]}, m")
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold", pad=36)

    def line(self, positions: np.ndarray, label: str, color: str, **options: Any) -> None:
        if len(positions):
            self.axes.plot(*positions[:, self._shown].T, label=label, color=color, **options)

    def markers(self, positions: np.ndarray, label: str, color: str, marker: str) -> None:
        self.line(style.thinned(positions), label, color, marker=marker, linestyle="none")

    def loop_closures(self, ends: np.ndarray) -> None:
        """`ends` is (n, 2, 3). NaN between the pairs makes them one element of the page."""
        ends = style.thinned(ends)
        positions = np.pad(ends, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 3)
        self.line(positions, "loop closures", style.PURPLE, marker="o", markersize=3)


@matplotlib.rc_context(style.STYLE)
def trajectory_svg(results: Results) -> str:
    """Empty if there is neither odometry nor a pose in a map."""
    frames = results.frames
    in_map = _positions(
        pose for frame in frames for pose in (frame.fix, frame.map_pose, frame.optimized_pose)
    )
    has_odometry = any(frame.pose is not None for frame in frames)
    if not (count := has_odometry + bool(len(in_map))):
        return ""
    plot_from_first = _plot_from_first_camera(results)
    odometry = transform(plot_from_first, results.poses()[:, :3, 3])
    truth = style.aligned_truth(results) if has_odometry else None
    truth = np.zeros((0, 3)) if truth is None else transform(plot_from_first, truth)
    shown = _horizontal_axes(odometry if has_odometry else in_map)

    figure = Figure(figsize=(_WIDTH_INCHES, _HEIGHT_INCHES))
    figure.subplots_adjust(_LEFT, _BOTTOM, _RIGHT, _TOP, wspace=_GAP)
    row = figure.subplots(1, count, squeeze=False)[0]
    if has_odometry:
        title = "Odometry, before optimisation" if "mapper" in results.nodes else "Odometry"
        _draw_odometry(_Panel(row[0], title, shown), results, odometry, truth)
    if len(in_map):
        title = "In the map, after optimisation" if "mapper" in results.nodes else "In the map"
        _draw_map(_Panel(row[-1], title, shown), results, truth)
    _share_limits(list(row))
    for axes in row:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncol=6 // count, borderaxespad=0.2)
    return style.svg(figure)


def _draw_odometry(panel: _Panel, results: Results, path: np.ndarray, truth: np.ndarray) -> None:
    panel.line(truth, "truth", style.GREY, linewidth=4)
    panel.line(path, "odometry", style.BLUE)
    panel.markers(path[:1], "start", "black", "o")
    panel.markers(path[style.is_dead_reckoned(results)], "dead reckoning", style.ORANGE, ".")
    panel.markers(np.unique(path[style.is_lost(results)], axis=0), "lost", style.RED, "x")
    loops = [path[list(loop.frames)] for loop in results.loop_closures if loop.frames]
    panel.loop_closures(np.reshape(loops, (-1, 2, 3)))


def _draw_map(panel: _Panel, results: Results, truth: np.ndarray) -> None:
    frames = results.frames
    panel.line(truth, "truth", style.GREY, linewidth=4)
    if "mapper" not in results.nodes:  # it gives a pose for nearly every frame
        panel.markers(_positions(frame.fix for frame in frames), "map fixes", style.ORANGE, ".")
    panel.line(_positions(frame.map_pose for frame in frames), "navigation filter", style.GREEN)
    panel.line(_positions(frame.optimized_pose for frame in frames), "optimised", style.BLUE)
    panel.loop_closures(np.reshape([loop.positions for loop in results.loop_closures], (-1, 2, 3)))


def _plot_from_first_camera(results: Results) -> np.ndarray:
    """The plots are in the map, where the odometry starts at its first pose, or else in `odom`."""
    posed = [(frame, pose) for frame in results.frames if (pose := frame.metric_pose) is not None]
    for field in ("optimized_pose", "map_pose", "fix"):
        for frame, pose in posed:
            if (map_from_camera := getattr(frame, field)) is not None:
                return map_from_camera @ inverse(pose)
    for frame, pose in posed:
        if frame.odom_from_base is not None and frame.base_from_camera is not None:
            return frame.odom_from_base @ frame.base_from_camera @ inverse(pose)
    return BODY_FROM_OPTICAL


def _horizontal_axes(positions: np.ndarray) -> tuple[int, int]:
    """x and y, unless the path is far flatter along one of them, as in a camera's own frame."""
    extents = np.ptp(positions, axis=0) + 0.1
    extents[2] /= 3
    across, up = (axis for axis in range(3) if axis != extents.argmin())
    return across, up


def _share_limits(row: list[Axes]) -> None:
    """Gives all panels the same limits, with one scale for both directions."""
    corners = np.vstack([axes.dataLim.get_points() for axes in row])
    low, high = corners.min(axis=0), corners.max(axis=0)
    size_inches = np.multiply(row[0].get_position().size, (_WIDTH_INCHES, _HEIGHT_INCHES))
    metres_per_inch = np.max(np.maximum(1.1 * (high - low), _MIN_SPAN_M) / size_inches)
    limits = (low + high) / 2 + np.outer((-0.5, 0.5), metres_per_inch * size_inches)
    for axes in row:
        axes.set(xlim=limits[:, 0], ylim=limits[:, 1])


def _positions(poses: Iterable[np.ndarray | None]) -> np.ndarray:
    return np.reshape([pose[:3, 3] for pose in poses if pose is not None], (-1, 3))
