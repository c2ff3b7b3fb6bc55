"""The jobs of the odometry, and of matching two images."""

import functools
from collections.abc import Iterator

import numpy as np

from benchmarks.drives import Footage
from benchmarks.feeding import Channel, Inertial, camera_channels
from benchmarks.jobs.common import CAMERA_HEIGHT_M, Job, Nodes, keypoint_parameters, replay_command
from benchmarks.jobs.workloads import IMU, Workload
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.matching.image_motion import ImageMotionEstimator, ImageMotionSettings
from feature_matching_ros.matching.photos import relate_photos
from feature_matching_ros.matching.relating import MatchSettings
from feature_matching_ros.nodes.image_motion import MOTION
from feature_matching_ros.odometry import EstimatorSettings, VisualOdometry
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.ros.messages.odometry_topics import WHEEL_ODOMETRY
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample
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


def inertial_odometry(sensor: str, load: Workload) -> Job:
    """At a steady speed an IMU gives one camera no scale, so that gets its height too."""
    height_m = CAMERA_HEIGHT_M * (sensor == "mono")
    footage, imu = Footage.recorded(path := load.stereo_bag("imu")), Inertial.of(path)
    mounts = {"camera_mount": list(load.drive().mount), "imu_mount": list(IMU.mount)}
    parameters = {
        "sensor": sensor,
        "camera_height": height_m,
        **mounts,
        **keypoint_parameters(load),
    }

    def python() -> Iterator[int]:
        extractor = ExtractorSettings(**keypoint_parameters(load))
        estimator = EstimatorSettings(camera_height=height_m)
        tracker = VisualOdometry(
            footage.camera, imu=imu.calibration, extractor=extractor, estimator=estimator
        )
        for index, shot in enumerate(footage.shots):
            stamps_ns, *vectors = (column[imu.rows_before(index)] for column in imu.samples)
            tracker.add_imu(1e-9 * stamps_ns, *vectors)
            stamp = 1e-9 * imu.frame_stamps_ns[index]
            right = shot.right if sensor == "stereo" else None
            yield np.count_nonzero(tracker.track(shot.left, right, stamp=stamp).inliers)

    channels = functools.partial(camera_channels, footage, sensor)
    nodes = Nodes("odometry", channels, [ODOMETRY], parameters, imu=imu)
    return Job(
        len(footage.shots), "frames", "inliers", python, replay_command(load, path, nodes), nodes
    )


def wheel_odometry(load: Workload) -> Job:
    footage, drive = Footage.recorded(path := load.stereo_bag("wheels")), load.drive()
    speeds_mps = [frame.speed_mps for frame in drive]

    def python() -> Iterator[int]:
        extractor = ExtractorSettings(**keypoint_parameters(load))
        tracker = VisualOdometry(footage.camera, extractor=extractor)
        tracker.estimator.base_from_camera = drive.base_from_camera
        for shot, speed_mps in zip(footage.shots, speeds_mps, strict=True):
            tracker.add_wheels(shot.stamp, (speed_mps, 0.0))
            yield np.count_nonzero(tracker.track(shot.left, shot.right, stamp=shot.stamp).inliers)

    def channels() -> list[Channel]:
        unset, forward = np.zeros((6, 6)), np.eye(6)[0]
        samples = (
            OdometrySample("base_link", np.eye(4), unset, speed * forward, unset)
            for speed in speeds_mps
        )
        return [Channel.of(WHEEL_ODOMETRY, samples, "odom"), *camera_channels(footage)]

    parameters = {"camera_mount": list(drive.mount), **keypoint_parameters(load)}
    nodes = Nodes("odometry", channels, [ODOMETRY], parameters)
    return Job(len(drive), "frames", "inliers", python, replay_command(load, path, nodes), nodes)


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
