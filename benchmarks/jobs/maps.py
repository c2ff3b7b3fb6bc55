"""The jobs of building a map, and of localising in one."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.drives import Footage
from benchmarks.feeding import PERIOD_S, Channel, camera_channels
from benchmarks.jobs.common import (
    Job,
    Nodes,
    replay_command,
)
from benchmarks.jobs.workloads import FRAMES, Workload
from feature_matching_ros.localization.building import build_map
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.localization.localizer import Localizer
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.navigation import NavigationFilter
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.ros.messages import map_topics
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample, UncertainPose


def slam(load: Workload) -> Job:
    """With the odometry. Each interface writes a new map; Python reads the images too."""
    footage, folder = (
        Footage.recorded(path := load.street()),
        Path(tempfile.mkdtemp(dir=load.scratch)),
    )

    def python() -> list[float]:
        return [build_map([path], folder / "python.map").photo_count / len(footage.shots)]

    channels, outputs = functools.partial(camera_channels, footage), [map_topics.MAP_ODOMETRY]
    nodes = Nodes(
        "odometry,mapping", channels, outputs, {"map": f"{folder}/live.map"}, last="mapper"
    )
    replayed = dataclasses.replace(nodes, parameters={"map": f"{folder}/replayed.map"})
    return Job(
        len(footage.shots),
        "frames",
        "keyframes",
        python,
        replay_command(load, path, replayed),
        nodes,
    )


def map_of_a_drive(load: Workload) -> Job:
    return _mapping(load, load.survey(), FRAMES * load.frames, "frames")


def map_of_photos(load: Workload) -> Job:
    folder = load.overhead_photos()
    return _mapping(load, folder, len(image_files(folder)), "photos")


def localisation(load: Workload) -> Job:
    footage, survey = Footage.recorded(path := load.street()), load.survey()
    if not (file := survey.with_suffix(".map")).exists():
        build_map([survey], file, survey / "poses.txt")

    def python() -> Iterator[int]:
        localizer = Localizer(PhotoMap(file))
        fixes = (localizer.locate(shot.left, footage.camera, shot.stamp) for shot in footage.shots)
        return (len(fix.inliers) if fix else 0 for fix in fixes)

    channels = functools.partial(camera_channels, footage, "mono")
    nodes = Nodes("map_localizer", channels, [map_topics.MAP_POSE], {"map": str(file)})
    return Job(
        len(footage.shots), "frames", "inliers", python, replay_command(load, path, nodes), nodes
    )


def navigation(load: Workload) -> Job:
    """A fix and a reading of the odometry in each frame."""
    drive, covariance = load.drive(), 1e-2 * np.eye(6)
    poses, twist = [frame.world_from_base for frame in drive], np.eye(6)[0] * drive.speed_mps

    def python() -> Iterator[bool]:
        navigator = NavigationFilter()
        for stamp, pose in zip(PERIOD_S * np.arange(len(poses)), poses, strict=True):
            navigator.add_fix(stamp, pose, covariance)
            navigator.add_odometry(OdometryReading(stamp, pose, twist, covariance.diagonal()))
            yield navigator.belief_at(stamp) is not None

    def channels() -> list[Channel]:
        fixes = (UncertainPose(pose, covariance) for pose in poses)
        motions = (
            OdometrySample("base_link", pose, covariance, twist, covariance) for pose in poses
        )
        return [
            Channel.of(map_topics.MAP_POSE, fixes, "map"),
            Channel.of(ODOMETRY, motions, "odom"),
        ]

    nodes = Nodes("navigation_filter", channels, [map_topics.MAP_ODOMETRY])
    return Job(len(poses), "frames", "state", python, nodes=nodes)


def _mapping(load: Workload, source: Path, count: int, items: str) -> Job:
    """Both interfaces read the files."""
    file = load.scratch / "built.map"

    def python() -> list[float]:
        return [build_map([source], file).photo_count / count]

    return Job(count, items, "views", python, ["map", source, "--out", file])
