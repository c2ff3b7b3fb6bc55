"""A replay in a few numbers, as `summary.json` has them."""

from typing import Any

import numpy as np

from feature_matching_ros.evaluation.drift import drift
from feature_matching_ros.evaluation.results import FrameResult, Results

IDLE_STATES = ("dropped", "skipped")  # a node did no work on such a frame


def summarise(results: Results) -> dict[str, Any]:
    frames = results.frames
    outcomes = [_odometry_outcome(frame) for frame in frames if "pose_estimator" in results.nodes]
    summary: dict[str, Any] = {
        "recording": results.recording,
        "sensor": results.sensor,
        "frames": len(frames),
        **{name: outcomes.count(name) for name in ("tracked", "no_scale", "lost")},
        "dropped": sum(_has_state(frame, "dropped") for frame in frames),
        "skipped": sum(bool(frame.fault) or _has_state(frame, "skipped") for frame in frames),
        "fixes": sum(frame.fix is not None for frame in frames),
        "interrupted": results.interrupted,
        "seconds": round(results.seconds, 3),
        "nodes": {node: timings(results, node) for node in results.nodes},
        "warnings": results.warnings,
    }
    if "tracked" in outcomes and (score := drift(results.poses(), results.truth)):
        summary["drift"] = score._asdict()
    return summary


def timings(results: Results, node: str) -> dict[str, float]:
    """Of the frames that the node worked on."""
    answers = [frame.answers[node] for frame in results.frames if node in frame.answers]
    spent = [answer.milliseconds for answer in answers if answer.state not in IDLE_STATES]
    if not spent:
        return {"frames": 0}
    figures = np.round([np.mean(spent), *np.percentile(spent, (50, 95, 100))], 3).tolist()
    names = ("mean_ms", "median_ms", "p95_ms", "max_ms")
    return {"frames": len(spent), **dict(zip(names, figures, strict=True))}


def _has_state(frame: FrameResult, state: str) -> bool:
    return any(answer.state == state for answer in frame.answers.values())


def _odometry_outcome(frame: FrameResult) -> str:
    if frame.tracked:
        return "tracked"
    if (answer := frame.answers.get("pose_estimator")) and answer.state == "no_scale":
        return "no_scale"
    return "dropped" if frame.pose is None and _has_state(frame, "dropped") else "lost"
