"""The files that a replay leaves."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from feature_matching_ros.evaluation.report import write_report
from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.evaluation.summary import summarise
from feature_matching_ros.recordings.pose_files import tum_cells, write_kitti, write_tum
from feature_matching_ros.recordings.text_tables import write_table
from feature_matching_ros.support.files import written_whole

_FIX_COLUMNS = ("frame", "stamp", "x", "y", "z", "qx", "qy", "qz", "qw", "inliers")
_MOTION_COLUMNS = ("image", *(f"h{row}{column}" for row in "123" for column in "123"), "inliers")
_OBJECT_COLUMNS = ("left", "top", "right", "bottom", "score", "track_id", "x", "y", "z")


def write_results(results: Results, folder: Path) -> None:
    """The files of the nodes that ran. The report is last, as it takes longest."""
    if "pose_estimator" in results.nodes:
        write_kitti(folder / "poses.txt", results.poses())
        tracked = {f.stamp_ns: f.pose for f in results.frames if f.tracked and f.pose is not None}
        write_tum(folder / "trajectory.tum", tracked)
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
    """Tracks are numbered as they appear: their own ids differ from run to run."""
    numbers: dict[int, int] = {}
    for frame in results.frames:
        for row in () if frame.objects is None else frame.objects:
            cells = {name: round(float(row[name]), 4) for name in _OBJECT_COLUMNS}
            cells["track_id"] = numbers.setdefault(int(row["track_id"]), len(numbers) + 1)
            yield [frame.name, *("" if math.isnan(cell) else cell for cell in cells.values())]


def _image_motions(results: Results) -> Iterator[list[object]]:
    for frame in results.frames:
        for row in () if frame.image_motion is None else frame.image_motion:
            yield [frame.name, *row["matrix"].tolist(), int(row["inliers"])]


def _fixes(results: Results) -> Iterator[list[object]]:
    for frame in results.frames:
        if frame.fix is not None:
            inliers = int(frame.answers["map_localizer"].counts["inliers"])
            yield [frame.number, *tum_cells(frame.stamp_ns, frame.fix), inliers]
