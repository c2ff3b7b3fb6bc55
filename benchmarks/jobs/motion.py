"""The jobs of the odometry, and of matching two images."""

import functools
from collections.abc import Iterator

import numpy as np

from benchmarks.drives import Footage
from benchmarks.feeding import Inertial, camera_channels
from benchmarks.jobs.common import CAMERA_HEIGHT_M, Job, Nodes, keypoint_parameters, replay_command
from benchmarks.workloads import Workload
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.matching.image_motion import ImageMotionEstimator, ImageMotionSettings
from feature_matching_ros.matching.photos import relate_photos
from feature_matching_ros.matching.relating import MatchSettings
from feature_matching_ros.nodes.image_motion import MOTION
from feature_matching_ros.odometry import EstimatorSettings, VisualOdometry
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY
from feature_matching_ros.tracking.extractor import ExtractorSettings


def odometry(sensor: str, load: Workload) -> Job:
    path = load.rgbd_bag() if sensor == "rgbd" else load.street()
    footage, height_m = Footage.recorded(path), CAMERA_HEIGHT_M * (sensor == "mono")
    parameters = {"sensor": sensor, "camera_height": height_m, **keypoint_parameters(load)}

    def python() -> Iterator[int]:
        tracker = VisualOdometry(
            footage.camera,
            extractor=ExtractorSettings(**keypoint_parameters(load)),
            estimator=EstimatorSettings(camera_height=height_m),
        )
        for shot in footage.shots:
            right = shot.right if sensor == "stereo" else None
            estimate = tracker.track(shot.left, right, stamp=shot.stamp, depth_m=shot.depth_m)
            yield np.count_nonzero(estimate.inliers)

    nodes = Nodes("odometry", lambda: camera_channels(footage, sensor), [ODOMETRY], parameters)
    return Job(
        len(footage.shots), "frames", "inliers", python, replay_command(load, path, nodes), nodes
    )


def inertial_odometry(load: Workload) -> Job:
    footage, imu = Footage.recorded(path := load.inertial_bag()), Inertial.of(path)
    mounts = {"camera_mount": list(load.drive().mount), "imu_mount": [0.0] * 6}

    def python() -> Iterator[int]:
        extractor = ExtractorSettings(**keypoint_parameters(load))
        tracker = VisualOdometry(footage.camera, imu=imu.calibration, extractor=extractor)
        for index, shot in enumerate(footage.shots):
            stamps_ns, *vectors = (column[imu.rows_before(index)] for column in imu.samples)
            tracker.add_imu(1e-9 * stamps_ns, *vectors)
            stamp = 1e-9 * imu.frame_stamps_ns[index]
            yield np.count_nonzero(tracker.track(shot.left, shot.right, stamp=stamp).inliers)

    channels = functools.partial(camera_channels, footage)
    nodes = Nodes("odometry", channels, [ODOMETRY], mounts | keypoint_parameters(load), imu=imu)
    return Job(
        len(footage.shots), "frames", "inliers", python, replay_command(load, path, nodes), nodes
    )


def two_photos(load: Workload) -> Job:
    paths = image_files(load.flight() / "image_0")[:11:10]
    photos, features = list(map(read_image, paths)), load.keypoints * MatchSettings.max_features

    def python() -> list[int]:
        relation = relate_photos(*photos, settings=MatchSettings(max_features=features))
        return [relation.fit.inliers.sum()]

    return Job(2, "photos", "inliers", python, ["match", *paths, "--features", features])


def image_motion(load: Workload) -> Job:
    footage = Footage.recorded(path := load.flight())
    parameters = {"max_features": load.keypoints * ImageMotionSettings.max_features}

    def python() -> list[int]:
        estimator = ImageMotionEstimator(ImageMotionSettings(**parameters))
        relations = [estimator.follow(shot.left) for shot in footage.shots]
        return [relation.fit.inliers.sum() for relation in relations[1:]]

    nodes = Nodes("image_motion", lambda: camera_channels(footage, "mono"), [MOTION], parameters)
    return Job(
        len(footage.shots), "frames", "inliers", python, replay_command(load, path, nodes), nodes
    )
