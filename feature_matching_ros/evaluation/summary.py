"""A replay in a few numbers, as `summary.json` has them."""

from typing import Any

import numpy as np

from feature_matching_ros.evaluation.drift import drift
from feature_matching_ros.evaluation.results import FrameResult, Results
from feature_matching_ros.evaluation.trajectory_error import absolute_trajectory_error
from feature_matching_ros.evaluation.warning_intervals import most_common_causes

IDLE_STATES = ("dropped", "skipped")  # a node did no work on such a frame
_ODOMETRY_OUTCOMES = ("tracked", "dead_reckoning", "no_scale", "lost")
_UNKNOWN_POSE = np.full((4, 4), np.nan)
_MAX_CAUSES = 20


def summarise(results: Results) -> dict[str, Any]:
    """The content of `summary.json`."""
    frames = results.frames
    outcomes = [_odometry_outcome(frame) for frame in frames if "pose_estimator" in results.nodes]
    summary: dict[str, Any] = {
        "recording": results.recording,
        "sensor": results.sensor,
        "frames": len(frames),
        **{name: outcomes.count(name) for name in _ODOMETRY_OUTCOMES},
        "dropped": sum(_has_state(frame, "dropped") for frame in frames),
        "skipped": sum(bool(frame.fault) or _has_state(frame, "skipped") for frame in frames),
        "fixes": sum(frame.fix is not None for frame in frames),
        "loop_closures": len(results.loop_closures),
        "interrupted": results.interrupted,
        "seconds": round(results.seconds, 3),
        "nodes": {node: timings(results, node) for node in results.nodes},
        "warnings": results.warnings,
        "frame_warnings": dict(most_common_causes(results, _MAX_CAUSES)),
    }
    if "tracked" in outcomes and (score := drift(results.poses(), results.truth)):
        summary["drift"] = score._asdict()
    if errors_m := trajectory_errors_m(results):
        summary["ate_m"] = errors_m
    return summary


def trajectory_errors_m(results: Results) -> dict[str, float]:
    """The ATE of the trajectories `odometry`, `map` and `optimized`, where they can be scored."""
    if results.truth is None or not results.frames:
        return {}
    trajectories = {
        "odometry": [frame.metric_pose for frame in results.frames],
        "map": [frame.map_pose for frame in results.frames],
        "optimized": [frame.optimized_pose for frame in results.frames],
    }
    errors_m = {}
    for name, trajectory in trajectories.items():
        poses = np.array([_UNKNOWN_POSE if pose is None else pose for pose in trajectory])
        if (error_m := absolute_trajectory_error(poses, results.truth)) is not None:
            errors_m[name] = error_m
    return errors_m


def timings(results: Results, node: str) -> dict[str, float]:
    """A node's wall-clock time in milliseconds, over the frames that it worked on."""
    statuses = [frame.statuses[node] for frame in results.frames if node in frame.statuses]
    times_ms = [status.milliseconds for status in statuses if status.state not in IDLE_STATES]
    if not times_ms:
        return {"frames": 0}
    values = np.round([np.mean(times_ms), *np.percentile(times_ms, (50, 95, 100))], 3).tolist()
    names = ("mean_ms", "median_ms", "p95_ms", "max_ms")
    return {"frames": len(times_ms), **dict(zip(names, values, strict=True))}


def _has_state(frame: FrameResult, state: str) -> bool:
    return any(status.state == state for status in frame.statuses.values())


def _odometry_outcome(frame: FrameResult) -> str:
    if frame.tracked:
        return "tracked"
    if frame.dead_reckoned:
        return "dead_reckoning"
    if (status := frame.statuses.get("pose_estimator")) and status.state == "no_scale":
        return "no_scale"
    return "dropped" if frame.pose is None and _has_state(frame, "dropped") else "lost"
