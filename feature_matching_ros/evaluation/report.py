"""`report.html`: a replay on one page that needs no network."""

import base64
import importlib.resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.evaluation.drift import drift
from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.evaluation.summary import timings
from feature_matching_ros.evaluation.warning_intervals import troubles
from feature_matching_ros.nodes.wiring import select
from feature_matching_ros.support.files import written_whole

TROUBLES_IN_VIEW = 30  # the rest are folded away


class Figure(NamedTuple):
    value: str
    meaning: str


def write_report(results: Results, path: Path) -> None:
    # Both are slow to import, and only the end of a replay needs them.
    import jinja2

    from feature_matching_ros.evaluation import report_plots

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
        trajectory=report_plots.trajectory(results),
        timeline=report_plots.timeline(results),
        troubles=troubles(results),
        troubles_in_view=TROUBLES_IN_VIEW,
        timings={node: timings(results, node) for node in results.nodes},
        pictures=[
            (frames[number], base64.b64encode(jpeg).decode())
            for number, jpeg in sorted(results.pictures.items())
            if number in frames
        ],
    )
    with written_whole(path) as partial:
        partial.write_text(page, "utf-8", "replace")  # a file's name need not be valid UTF-8


def headline(results: Results) -> list[Figure]:
    """The few figures that sum up a replay."""
    frames, figures = results.frames, []
    if "pose_estimator" in results.nodes:
        tracked = sum(frame.tracked for frame in frames)
        figures.append(Figure(f"{tracked} of {len(frames)}", "frames tracked"))
        figures += _odometry_figures(results) if tracked else []
    else:
        figures.append(Figure(str(len(frames)), "frames"))
    if tables := [frame.objects["track_id"] for frame in frames if frame.objects is not None]:
        figures.append(Figure(str(len(np.unique(np.concatenate(tables)))), "vehicle tracks"))
    if "map_localizer" in results.nodes:
        figures.append(Figure(str(sum(frame.fix is not None for frame in frames)), "map fixes"))
    if "object_matcher" in results.nodes:
        located = sum(frame.peer_pose is not None for frame in frames)
        figures.append(Figure(str(located), "poses of the peer"))
    if results.seconds > 0:
        figures.append(Figure(f"{len(frames) / results.seconds:.0f}", "frames a second"))
    return figures


def _odometry_figures(results: Results) -> list[Figure]:
    poses = results.poses()
    driven_m = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).sum()
    figures = [Figure(f"{driven_m:.1f} m", "driven")]
    if score := drift(poses, results.truth):
        figures.append(Figure(f"{score.translation_percent:.2f} %", "drift in position"))
        figures.append(Figure(f"{score.rotation_deg_per_100m:.2f}°/100 m", "drift in rotation"))
    spent_ms = sum(timings(results, node.name).get("median_ms", 0) for node in select("odometry"))
    figures.append(Figure(f"{spent_ms:.1f} ms", "of odometry a frame"))
    return figures
