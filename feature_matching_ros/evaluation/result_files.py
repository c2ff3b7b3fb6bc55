"""Writes a replay's result files."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from feature_matching_ros.evaluation.report import write_report
from feature_matching_ros.evaluation.results import FrameResult, Results
from feature_matching_ros.evaluation.summary import summarise
from feature_matching_ros.recordings.pose_files import tum_cells, write_kitti, write_tum
from feature_matching_ros.recordings.text_tables import write_table
from feature_matching_ros.support.files import written_whole

_FIX_COLUMNS = ("frame", "stamp", "x", "y", "z", "qx", "qy", "qz", "qw", "inliers")
_MOTION_COLUMNS = ("image", *(f"h{row}{column}" for row in "123" for column in "123"), "inliers")
_BOX_COLUMNS = ("left", "top", "right", "bottom")
_OBJECT_COLUMNS = (*_BOX_COLUMNS, "score", "track_id", *"xyz", "class_id", "time_to_collision")


def write_results(results: Results, folder: Path) -> None:
    """Writes the files of the nodes that ran. The report is last, as it takes longest."""

    def write_trajectory(name: str, pose_of: Callable[[FrameResult], np.ndarray | None]) -> None:
        rows = ((frame.stamp_ns, pose_of(frame)) for frame in results.frames)
        write_tum(folder / name, {stamp_ns: pose for stamp_ns, pose in rows if pose is not None})

    if "pose_estimator" in results.nodes:
        write_kitti(folder / "poses.txt", results.poses())
        write_trajectory("trajectory.tum", lambda frame: frame.metric_pose)
        write_trajectory(
            "base_trajectory.tum",
            lambda frame: None if frame.metric_pose is None else frame.odom_from_base,
        )
    if "navigation_filter" in results.nodes:
        write_trajectory("map_trajectory.tum", lambda frame: frame.map_pose)
    if "mapper" in results.nodes:
        write_trajectory("optimized_trajectory.tum", lambda frame: frame.optimized_pose)
    if "vehicle_detector" in results.nodes:
        write_table(folder / "detections.csv", ("image", *_OBJECT_COLUMNS), _detections(results))
    if "map_localizer" in results.nodes:
        write_table(folder / "fixes.csv", _FIX_COLUMNS, _fixes(results))
    if "image_motion" in results.nodes:
        write_table(folder / "image_motion.csv", _MOTION_COLUMNS, _image_motions(results))
    with written_whole(folder / "summary.json") as partial:
        partial.write_text(json.dumps(summarise(results), indent=2) + "\n")
    write_report(results, folder / "report.html")


def _detections(results: Results) -> Iterator[list[object]]:
    for frame in results.frames:
        for row in () if frame.objects is None else frame.objects:
            cells = [round(row[name].item(), 4) for name in _OBJECT_COLUMNS]
            yield [frame.name, *("" if math.isnan(cell) else cell for cell in cells)]


def _image_motions(results: Results) -> Iterator[list[object]]:
    for frame in results.frames:
        for row in () if frame.image_motion is None else frame.image_motion:
            yield [frame.name, *row["matrix"].tolist(), int(row["inliers"])]


def _fixes(results: Results) -> Iterator[list[object]]:
    for frame in results.frames:
        if frame.fix is not None:
            status = frame.statuses.get("map_localizer")
            inliers = int(status.counts.get("inliers", 0)) if status else 0
            yield [frame.number, *tum_cells(frame.stamp_ns, frame.fix), inliers]
