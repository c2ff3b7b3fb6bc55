"""SLAM on a recording, without the nodes: our odometry, and then the mapper."""

from collections.abc import Iterable, Iterator

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.frames import levelled
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, UNKNOWN_VARIANCE
from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.localization.dead_reckoning import OdometryReading
from feature_matching_ros.mapping.slam import Mapper
from feature_matching_ros.odometry import EstimatorSettings, VisualOdometry
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.recordings.recording import Recording
from feature_matching_ros.recordings.rectified import RectifiedFrame
from feature_matching_ros.support.errors import InputError

_COMMIT_EVERY = 50  # keyframes
_UNKNOWN = np.full(6, UNKNOWN_VARIANCE)


def map_recording(
    mapper: Mapper,
    recording: Recording,
    frames: Iterable[RectifiedFrame],
    settings: EstimatorSettings | None = None,
) -> list[str]:
    """Adds the recording's frames as a drive of their own, and returns warnings."""
    warnings: list[str] = []
    mapper.begin_drive()
    has_pose, cause = False, ""
    for frame, estimate, reading, up in camera_odometry(recording, frames, settings, warnings):
        mapper.up = up
        mapper.add_odometry(reading)
        if mapper.wants_keyframe:
            mapper.add_keyframe(frame.stamp, frame.images, np.eye(4))
        if mapper.store.uncommitted >= _COMMIT_EVERY:
            mapper.commit()
        has_pose, cause = has_pose or not reading.is_lost, estimate.cause or cause
    if not has_pose:
        if recording.sensor == "mono" and not (settings and settings.camera_height):
            cause = "one camera has no scale: give --camera-height or --poses"
        raise InputError(f"the odometry has no pose in {recording.name}: {cause}")
    return warnings


def camera_odometry(
    recording: Recording,
    frames: Iterable[RectifiedFrame],
    settings: EstimatorSettings | None,
    warnings: list[str],
) -> Iterator[tuple[RectifiedFrame, Estimate, OdometryReading, np.ndarray | None]]:
    """Readings of the rectified optical frame, and the direction against gravity if it is known.

    Both are in the frame in which the base starts, levelled if there is an IMU.
    """
    odometry, last, odom_from_camera, faults = None, None, None, tuple[str, ...]()
    is_planar = bool(settings and settings.planar)
    for frame in frames:
        images = frame.images
        if last and frame.stamp <= last.stamp:
            if frame.number == last.number + 1:
                warnings.append(
                    f"the stamps stall or go back at frame {frame.name}: skipping those"
                )
            continue
        if odometry is None or odometry.extractor.camera != images.camera:
            odometry, odom_from_first = _new_odometry(recording, images, settings), odom_from_camera
        refused = _add_samples(odometry, recording, frame)
        estimate = odometry.track(
            images.image, images.right, stamp=frame.stamp, depth_m=images.depth_m, mask=images.mask
        )
        last, faults = frame, refused + estimate.warnings or faults
        up = None if is_planar else estimate.up  # on a flat floor, the floor defines z
        if (first := odom_from_first) is None:
            mount = recording.base_from_camera
            first = (BODY_FROM_OPTICAL if mount is None else mount) @ images.optical_from_rectified
            first = first if up is None else levelled(first[:3, :3] @ up) @ first
            odom_from_first = None if estimate.status is Status.LOST else first
        odom_from_camera = first @ estimate.pose
        reading = _reading(frame.stamp, odom_from_camera, estimate)
        yield frame, estimate, reading, None if up is None else first[:3, :3] @ up
    warnings += faults


def _new_odometry(
    recording: Recording, images: RectifiedImages, settings: EstimatorSettings | None
) -> VisualOdometry:
    imu, optical_from_rectified = recording.imu_calibration, images.optical_from_rectified
    odometry = VisualOdometry(
        images.camera, imu=imu and imu.rectified(optical_from_rectified), estimator=settings
    )
    if recording.base_from_camera is not None:
        odometry.estimator.base_from_camera = recording.base_from_camera @ optical_from_rectified
    return odometry


def _add_samples(
    odometry: VisualOdometry, recording: Recording, frame: RectifiedFrame
) -> tuple[str, ...]:
    """Of the IMU and the wheels. Returns why any were not used."""
    faults = []
    # One camera has no other scale, so without a mount it is taken to face forward.
    can_use_wheels = recording.base_from_camera is not None or recording.sensor == "mono"
    for imu in frame.imu:
        try:
            odometry.add_imu(imu.stamps, imu.angular_velocity, imu.linear_acceleration)
        except InputError as error:
            faults.append(f"IMU samples are not used: {error}")
    for wheels in frame.wheels:
        try:
            if not can_use_wheels:
                raise InputError("the camera's mount is not known: give --camera-mount")
            odometry.add_wheels(*wheels)
        except InputError as error:
            faults.append(f"wheel samples are not used: {error}")
    return tuple(dict.fromkeys(faults))


def _reading(stamp: float, pose: np.ndarray, estimate: Estimate) -> OdometryReading:
    if estimate.status in (Status.LOST, Status.NO_SCALE):
        return OdometryReading(stamp, pose, np.zeros(6), _UNKNOWN, _UNKNOWN)
    if not (seconds := estimate.step_seconds):
        return OdometryReading(stamp, pose, np.zeros(6), _UNKNOWN)
    variances = estimate.step_covariance.diagonal() / seconds**2
    return OdometryReading(stamp, pose, poses.log(estimate.step) / seconds, variances)
