"""`report.html`: a replay on one page that needs no network."""

import base64
import importlib.resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.evaluation.drift import drift
from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.evaluation.summary import timings, trajectory_errors_m
from feature_matching_ros.evaluation.warning_intervals import warning_intervals
from feature_matching_ros.nodes.wiring import select
from feature_matching_ros.support.files import written_whole

VISIBLE_WARNINGS = 30  # the rest are collapsed
_ATE_LABELS = {
    "odometry": "ATE",
    "map": "ATE in the map",
    "optimized": "ATE after optimisation",
}


class Statistic(NamedTuple):
    value: str
    label: str


def write_report(results: Results, path: Path) -> None:
    # Both are slow to import, and only the end of a replay needs them.
    import jinja2

    from feature_matching_ros.evaluation import timeline_plot, trajectory_plot

    source = importlib.resources.files("feature_matching_ros.evaluation") / "report.html"
    template = jinja2.Template(
        source.read_text("utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    frames = {frame.number: frame for frame in results.frames}
    page = template.render(
        results=results,
        headline=headline(results),
        trajectory=trajectory_plot.trajectory_svg(results),
        timeline=timeline_plot.timeline_svg(results),
        intervals=warning_intervals(results),
        visible_warnings=VISIBLE_WARNINGS,
        timings={node: timings(results, node) for node in results.nodes},
        debug_images=[
            (frames[number], base64.b64encode(jpeg).decode())
            for number, jpeg in sorted(results.debug_images.items())
            if number in frames
        ],
    )
    with written_whole(path) as partial:
        partial.write_text(page, "utf-8", "replace")  # a file's name need not be valid UTF-8


def headline(results: Results) -> list[Statistic]:
    """The few numbers that sum up a replay."""
    frames, statistics = results.frames, []
    if "pose_estimator" in results.nodes:
        tracked = sum(frame.tracked for frame in frames)
        statistics.append(Statistic(f"{tracked} of {len(frames)}", "frames tracked"))
        if dead_reckoned := sum(frame.dead_reckoned for frame in frames):
            statistics.append(Statistic(str(dead_reckoned), "frames dead-reckoned"))
        statistics += _odometry_statistics(results) if tracked else []
    else:
        statistics.append(Statistic(str(len(frames)), "frames"))
    for name, error_m in trajectory_errors_m(results).items():
        statistics.append(Statistic(f"{error_m:.3f} m", _ATE_LABELS[name]))
    if "mapper" in results.nodes:
        count = len(results.loop_closures)
        statistics.append(Statistic(str(count), "loop closure" + "s" * (count != 1)))
    if tables := [frame.objects["track_id"] for frame in frames if frame.objects is not None]:
        statistics.append(Statistic(str(len(np.unique(np.concatenate(tables)))), "vehicle tracks"))
    if "map_localizer" in results.nodes:
        statistics.append(
            Statistic(str(sum(frame.fix is not None for frame in frames)), "map fixes")
        )
    if "object_matcher" in results.nodes:
        located = sum(frame.peer_pose is not None for frame in frames)
        statistics.append(Statistic(str(located), "poses of the peer"))
    if results.seconds > 0:
        statistics.append(Statistic(f"{len(frames) / results.seconds:.0f}", "frames a second"))
    return statistics


def _odometry_statistics(results: Results) -> list[Statistic]:
    poses = results.poses()
    driven_m = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).sum()
    statistics = [Statistic(f"{driven_m:.1f} m", "driven")]
    if score := drift(poses, results.truth):
        statistics.append(Statistic(f"{score.translation_percent:.2f} %", "drift in position"))
        statistics.append(
            Statistic(f"{score.rotation_deg_per_100m:.2f}°/100 m", "drift in rotation")
        )
    spent_ms = sum(timings(results, node.name).get("median_ms", 0) for node in select("odometry"))
    statistics.append(Statistic(f"{spent_ms:.1f} ms", "of odometry a frame"))
    return statistics
