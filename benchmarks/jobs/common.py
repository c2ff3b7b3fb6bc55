"""What a job is, and what several jobs share."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.feeding import Channel, Inertial
from benchmarks.jobs.workloads import Workload
from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.tracking.extractor import ExtractorSettings

CAMERA_HEIGHT_M = 1.65


@dataclasses.dataclass(frozen=True)
class Nodes:
    names: str  # as for --nodes
    channels: Callable[[], Sequence[Channel]]
    outputs: Sequence[Topic[Any]]  # nothing is published without a subscriber
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    only_last_counts: bool = False  # the others merely feed it
    imu: Inertial | None = None
    last: str = ""  # the node whose status ends a frame, if not the last in the wiring


@dataclasses.dataclass(frozen=True)
class Job:
    count: int
    items: str  # what is counted
    findings: str  # what `python` counts in each item, to show that the work was done
    python: Callable[[], Iterable[float]]
    command: Sequence[object] = ()
    nodes: Nodes | None = None


def keypoint_parameters(load: Workload) -> dict[str, Any]:
    """The street has so many corners only if fainter ones count."""
    return {
        "max_keypoints": load.keypoints * ExtractorSettings.max_keypoints,
        "min_corner_contrast": ExtractorSettings.min_corner_contrast / load.keypoints**0.5,
    }


def replay_command(load: Workload, path: Path, nodes: Nodes) -> list[object]:
    options = [f"--param={name}:={value}" for name, value in nodes.parameters.items()]
    return ["replay", path, "--out", load.scratch / "out", "--nodes", nodes.names, *options]
