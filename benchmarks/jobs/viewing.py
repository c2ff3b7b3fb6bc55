"""The jobs of drawing the results."""

import functools
from collections.abc import Iterator

from benchmarks.drives import Footage
from benchmarks.feeding import PERIOD_S, camera_channels
from benchmarks.jobs.common import CAMERA_HEIGHT_M, Job, Nodes, keypoint_parameters
from benchmarks.jobs.vehicles import tracked_vehicles
from benchmarks.jobs.workloads import Workload
from feature_matching_ros.drawing.overlay import Overlay, annotate
from feature_matching_ros.drawing.video import video_file
from feature_matching_ros.odometry import VisualOdometry
from feature_matching_ros.ros.visualization import view_topics
from feature_matching_ros.tracking.extractor import ExtractorSettings


def visualizer(load: Workload) -> Job:
    footage = Footage.recorded(load.street())
    findings = _overlays(load, footage)

    def python() -> Iterator[int]:
        for shot, found in zip(footage.shots, findings, strict=True):
            annotate(shot.left, found)
            yield len(found.matches)

    outputs = view_topics.DEBUG_IMAGE, view_topics.MARKERS, view_topics.LANDMARKS, view_topics.PATH
    channels = functools.partial(camera_channels, footage)
    parameters = {"camera_height": CAMERA_HEIGHT_M, **keypoint_parameters(load)}
    nodes = Nodes("odometry,vehicles,view", channels, outputs, parameters, only_last_counts=True)
    return Job(len(findings), "frames", "tracks", python, nodes=nodes)


def video(load: Workload) -> Job:
    """The command runs the odometry and the detector too."""
    footage = Footage.recorded(path := load.street())
    findings = _overlays(load, footage)

    def python() -> Iterator[int]:
        with video_file(load.scratch / "video.mp4", 1 / PERIOD_S) as write:
            for shot, found in zip(footage.shots, findings, strict=True):
                write(annotate(shot.left, found))
                yield len(found.matches)

    command = ["replay", path, "--out", load.scratch / "out", "--video"]
    return Job(len(findings), "frames", "tracks", python, command)


def _overlays(load: Workload, footage: Footage) -> list[Overlay]:
    stages = VisualOdometry(
        footage.camera, extractor=ExtractorSettings(**keypoint_parameters(load))
    )
    findings = []
    for shot, objects in zip(footage.shots, tracked_vehicles(footage), strict=True):
        matches = stages.tracker.follow(stages.extractor.extract(shot.left, shot.right), shot.stamp)
        inliers = stages.estimator.update(matches, shot.stamp).inliers
        findings.append(Overlay(matches, matches["track_id"][inliers], objects, state="tracking"))
    return findings
