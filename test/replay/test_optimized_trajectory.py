import json

import numpy as np
import pytest

from feature_matching_ros.evaluation import FrameResult, Results, write_results
from feature_matching_ros.geometry import poses
from feature_matching_ros.mapping.trajectory import TRAJECTORY
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.replay.outputs.optimized_trajectory import add_optimized_trajectory

MOUNT = poses.base_from_optical((1, 0.2, 1.5, 0, 0.1, 0))


def at(x):
    return poses.pose_from(np.eye(3), (x, 0, 0))


def test_the_keyframes_corrections_and_loops_reach_the_result_files(tmp_path):
    """The odometry is 10 % too long. Frame 4 is lost, and the last keyframe is not joined."""
    results = Results("drive", "stereo", ["pose_estimator", "mapper"])
    results.truth = np.array([at(x) @ MOUNT for x in range(12)])
    for x in range(12):
        frame = FrameResult(x, str(x), (100 + x) * 10**9, tracked=x != 4, base_from_camera=MOUNT)
        frame.odom_from_base, frame.pose = at(1.1 * x), poses.inverse(MOUNT) @ at(1.1 * x) @ MOUNT
        results.frames.append(frame)
    keyframes = np.zeros(4, TRAJECTORY)
    for row, x in zip(keyframes, (0, 5, 10, 11), strict=True):
        row["stamp"], row["loop_end"], row["continues"] = 100 + x, np.nan, x in (5, 10)
        row["map_from_base"], row["odom_from_base"] = at(x)[:3].ravel(), at(1.1 * x)[:3].ravel()
    keyframes["map_from_base"][3] = np.nan
    keyframes["loop_end"][1:3] = (5, 2, 0), (0, 0, 0)  # to an earlier drive, and to the start

    add_optimized_trajectory(results, keyframes)
    write_results(results, tmp_path)

    kept = [0, 1, 2, 3, 5, 6, 7, 8, 9, 10]
    written = read_poses(tmp_path / "optimized_trajectory.tum")
    assert written.stamps.tolist() == [100 + x for x in kept]
    assert written.poses == pytest.approx(results.truth[kept], abs=1e-6)
    assert [loop.frames for loop in results.loop_closures] == [None, (10, 0)]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["loop_closures"] == 2
    assert summary["ate_m"]["optimized"] < 1e-6 < 0.3 < summary["ate_m"]["odometry"]
    page = (tmp_path / "report.html").read_text()
    assert "before optimisation" in page and page.count(">loop closures</text>") == 2
