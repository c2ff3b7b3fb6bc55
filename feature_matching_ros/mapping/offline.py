"""SLAM on a recording, without the nodes: our odometry, and then the mapper."""

from collections.abc import Iterable, Iterator

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, UNKNOWN_VARIANCE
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
        cure = ": give --camera-height or --poses" if recording.sensor == "mono" else ""
        raise InputError(f"the odometry has no pose in {recording.name} ({cause}){cure}")
    return warnings


def camera_odometry(
    recording: Recording,
    frames: Iterable[RectifiedFrame],
    settings: EstimatorSettings | None,
    warnings: list[str],
) -> Iterator[tuple[RectifiedFrame, Estimate, OdometryReading, np.ndarray | None]]:
    """Readings of the rectified optical frame, and the direction against gravity if it is known.

    Both are in the frame in which the base starts.
    """
    odometry, mount, last = None, recording.base_from_camera, None
    odom_from_camera = None
    for frame in frames:
        images = frame.images
        if last and frame.stamp <= last.stamp:
            if frame.number == last.number + 1:
                warnings.append(
                    f"the stamps stall or go back at frame {frame.name}: skipping those"
                )
            continue
        if odometry is None or odometry.extractor.camera != images.camera:
            odometry = VisualOdometry(images.camera, estimator=settings)
            base_from_camera = BODY_FROM_OPTICAL if mount is None else mount
            base_from_camera = base_from_camera @ images.optical_from_rectified
            odometry.estimator.base_from_camera = None if mount is None else base_from_camera
            odom_from_first = base_from_camera if odom_from_camera is None else odom_from_camera
        estimate = odometry.track(
            images.image, images.right, stamp=frame.stamp, depth_m=images.depth_m, mask=images.mask
        )
        last, odom_from_camera = frame, odom_from_first @ estimate.pose
        yield frame, estimate, _reading(frame.stamp, odom_from_camera, estimate), None


def _reading(stamp: float, pose: np.ndarray, estimate: Estimate) -> OdometryReading:
    if estimate.status in (Status.LOST, Status.NO_SCALE):
        return OdometryReading(stamp, pose, np.zeros(6), _UNKNOWN, _UNKNOWN)
    if not (seconds := estimate.step_seconds):
        return OdometryReading(stamp, pose, np.zeros(6), _UNKNOWN)
    variances = estimate.step_covariance.diagonal() / seconds**2
    return OdometryReading(stamp, pose, poses.log(estimate.step) / seconds, variances)
