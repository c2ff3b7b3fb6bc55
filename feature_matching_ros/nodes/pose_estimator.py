"""From `matches` to `odometry`, `pose` and `/tf`."""

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from feature_matching_ros.geometry import poses
from feature_matching_ros.odometry import estimator
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.ros.camera.input import SensorSettings
from feature_matching_ros.ros.messages.odometry_topics import (
    INLIER,
    INLIERS,
    MATCHES,
    RECTIFIED_CAMERA,
    SET_POSE,
    WHEEL_ODOMETRY,
)
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, POSE, UncertainPose
from feature_matching_ros.ros.messages.topics import in_frame, seconds
from feature_matching_ros.ros.messages.wheel_topics import WheelSpeed
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.saved_state import SavedState
from feature_matching_ros.ros.tf.base_odometry import BaseOdometry, BaseState
from feature_matching_ros.ros.tf.mount import Mount, MountSettings, OdometryFrameSettings
from feature_matching_ros.support.errors import InputError


class PoseEstimator(PerceptionNode):
    """Follows the vehicle's pose from the tracks."""

    SETTINGS = (SensorSettings, MountSettings, OdometryFrameSettings, estimator.EstimatorSettings)

    def __init__(self) -> None:
        super().__init__("pose_estimator")
        settings = self.declare_settings(estimator.EstimatorSettings)
        self.estimator = estimator.PoseEstimator(settings)
        self.frames = self.declare_settings(OdometryFrameSettings)
        self.mount, self.base, self.wheels = Mount(self), BaseOdometry(), WheelSpeed()
        self.saved_state = SavedState(
            self, (MATCHES, RECTIFIED_CAMERA), len(self.base.last.to_array())
        )
        self.optical_from_rectified = np.eye(4)
        self.odometry, self.pose = self.advertise(ODOMETRY), self.advertise(POSE)
        self.inliers = self.advertise(INLIERS)
        self.mount.transforms.advertise()
        self.listen(MATCHES, self.on_matches)
        self.subscribe(RECTIFIED_CAMERA, self.on_camera)
        self.subscribe(WHEEL_ODOMETRY, self.wheels.add)
        self.subscribe(SET_POSE, self.on_set_pose)
        estimator.warm_up(with_mono=self.declare_settings(SensorSettings).sensor == "mono")

    def on_matches(self, header: Header, matches: np.ndarray) -> None:
        mount, stamp = self.mount.of(header.frame_id, self.optical_from_rectified), seconds(header)
        self.estimator.base_from_camera = mount.base_from_camera if mount.is_known else None
        estimate = self.estimator.update(matches, stamp, self.wheels.speed_at(stamp))
        self.resume_after_restart(stamp)
        motion = self.base.update(estimate, stamp, mount.frame, mount.base_from_camera)
        if estimate.status is not Status.LOST:  # a restart's gap lasts until the view is back
            self.saved_state.leave(self.base.last.to_array())
        in_odom = in_frame(header, self.frames.odom_frame)
        self.odometry.publish(in_odom, motion)
        self.pose.publish(in_odom, UncertainPose(motion.pose, motion.covariance))
        if self.frames.publish_tf and estimate.status is Status.TRACKING:
            self.mount.transforms.publish(in_odom, motion.child_frame, motion.pose)
        if self.inliers.wanted:
            self.inliers.publish(header, _flags(matches, estimate))
        self.report(
            str(estimate.status), estimate.cause, inliers=np.count_nonzero(estimate.inliers)
        )

    def on_camera(self, _: Header, info: CameraInfo) -> None:
        rotation = np.reshape(info.r, (3, 3))
        if not (np.abs(rotation) < 2).all() or not np.allclose(rotation @ rotation.T, np.eye(3)):
            raise InputError(f"{RECTIFIED_CAMERA.name}: R is no rotation")
        self.optical_from_rectified = poses.pose_from(rotation.T, 0)

    def on_set_pose(self, header: Header, given: UncertainPose) -> None:
        if header.frame_id.lstrip("/") not in ("", self.frames.odom_frame):
            raise InputError(f"set_pose must be in {self.frames.odom_frame}, not {header.frame_id}")
        self.begin_epoch()
        self.restart_at(given.pose)

    def reset(self) -> None:
        self.restart_at(None)

    def restart_at(self, odom_from_base: np.ndarray | None) -> None:
        self.estimator.reset()
        self.base.restart(odom_from_base)
        self.saved_state.leave(self.base.last.to_array())

    def resume_after_gap(self) -> None:
        """How much of a long gap is time, and how much a clock that was set, cannot be told."""
        self.estimator.reset()
        self.base.resume(self.base.last, self.node_settings.max_gap_s)

    def resume_after_restart(self, stamp: float) -> None:
        if (numbers := self.saved_state.inherit()) is None:
            return
        last = BaseState.from_array(numbers)
        if (unseen_s := np.nan_to_num(stamp - last.stamp)) >= 0:  # or else a bag has looped
            self.base.resume(last, unseen_s)
            self.warn(f"restarted: going on from the last pose, blind for {unseen_s:.1f} s")


def _flags(matches: np.ndarray, estimate: Estimate) -> np.ndarray:
    flags = np.zeros(len(matches), INLIER)
    flags["track_id"], flags["inlier"] = matches["track_id"], estimate.inliers
    return flags
