"""The report's charts of speed, inliers, uncertainty, vehicles and time, over the frames."""

from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from feature_matching_ros.evaluation import plot_style as style
from feature_matching_ros.evaluation.results import FrameResult, NodeStatus, Results

_TIMES = "Time in each node, ms"

Series = dict[str, np.ndarray]  # a value for each frame, by label


@matplotlib.rc_context(style.STYLE)
def timeline_svg(results: Results) -> str:
    """A chart for each quantity that some node gave; empty if there is none."""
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
    shading = {
        style.RED: _intervals(style.is_lost(results)),
        style.ORANGE: _intervals(style.is_dead_reckoned(results)),
    }
    column = figure.subplots(len(charts), sharex=True, squeeze=False)[:, 0]
    for axes, (title, series) in zip(column, charts.items(), strict=True):
        for label, values in series.items():
            (line,) = axes.plot(numbers, values, label=label)
            # A line cannot show a value between two gaps.
            has = np.pad(np.isfinite(values), 1)
            alone = style.thinned(np.flatnonzero(has[1:-1] & ~has[:-2] & ~has[2:]))
            axes.plot(numbers[alone], values[alone], ".", color=line.get_color(), markersize=3)
        along = axes.get_xaxis_transform()
        for color, spans in shading.items():
            axes.broken_barh(spans, (0, 1), transform=along, color=color, alpha=0.18, linewidth=0)
        # One stalled frame must not flatten the times of the rest. The table has the worst.
        shown = 99 if title == _TIMES else 100
        axes.set_ylim(0, 1.15 * max(np.nanpercentile(row, shown) for row in series.values()) or 1)
        axes.locator_params("y", nbins=3)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold", y=1)
        if len(series) > 1 or title not in series:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.15)
    column[-1].set_xlabel("frame")
    column[-1].locator_params("x", integer=True)
    return style.svg(figure)


def _quantities(results: Results) -> dict[str, Series]:
    def each(value: Callable[[FrameResult], float | None]) -> np.ndarray:
        values = np.array([value(frame) for frame in results.frames], float)
        return np.where(np.isfinite(values), values, np.nan)

    def by_node(value: Callable[[NodeStatus], float | None]) -> Series:
        def of(node: str) -> np.ndarray:
            return each(lambda f: value(f.statuses[node]) if node in f.statuses else None)

        return {node: of(node) for node in results.nodes}

    def rows(table: np.ndarray | None) -> int | None:
        return None if table is None else len(table)

    sigmas_m = each(lambda frame: frame.position_sigma_m)
    uncertainty = {"sigma of the position": sigmas_m}
    if (truth := style.aligned_truth(results)) is not None and np.isfinite(sigmas_m).any():
        uncertainty["distance from the truth"] = np.linalg.norm(
            results.poses()[:, :3, 3] - truth, axis=1
        )
    return {
        "Speed, m/s": {"Speed, m/s": each(lambda frame: frame.speed_mps)},
        "Inliers": by_node(lambda status: status.counts.get("inliers")),
        "Uncertainty, m": uncertainty,
        "Vehicles": {
            "seen by us": each(lambda frame: rows(frame.objects)),
            "seen by both": each(lambda frame: rows(frame.correspondences)),
            "seen only by the peer": each(lambda frame: rows(frame.unseen_objects)),
        },
        _TIMES: by_node(lambda status: status.milliseconds),
    }


def _intervals(is_inside: np.ndarray) -> list[tuple[float, float]]:
    """The left edge and the width of each run of frames."""
    edges = np.flatnonzero(np.diff(is_inside, prepend=False, append=False)).reshape(-1, 2)
    return [(first - 0.5, end - first) for first, end in style.thinned(edges)]
