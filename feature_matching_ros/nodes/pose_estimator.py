"""From `matches`, `imu` and `wheel_odometry` to `odometry`, `pose` and `/tf`."""

import functools
import math

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from feature_matching_ros.geometry.frames import CameraMount, can_level
from feature_matching_ros.odometry import estimator
from feature_matching_ros.odometry.estimate import Estimate, Status
from feature_matching_ros.ros.camera.input import SensorSettings
from feature_matching_ros.ros.messages.map_topics import UP
from feature_matching_ros.ros.messages.odometry_topics import (
    IMU_RATE_ODOMETRY,
    INLIER,
    INLIERS,
    MATCHES,
    RECTIFIED_CAMERA,
    SET_POSE,
    optical_from_rectified,
)
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, POSE, UncertainPose
from feature_matching_ros.ros.messages.topics import header_at, in_frame, seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.saved_state import SavedState
from feature_matching_ros.ros.sensors.imu import ImuInput, ImuSettings
from feature_matching_ros.ros.sensors.wheels import WheelInput
from feature_matching_ros.ros.tf.base_odometry import BaseOdometry, BaseState
from feature_matching_ros.ros.tf.mount import Mount, MountSettings, OdometryFrameSettings
from feature_matching_ros.support.errors import InputError

_HAS_METRIC_POSE = (Status.TRACKING, Status.DEAD_RECKONING)


class PoseEstimator(PerceptionNode):
    """Estimates the vehicle's pose from the tracks, the IMU and the wheels."""

    SETTINGS = (
        SensorSettings,
        MountSettings,
        ImuSettings,
        OdometryFrameSettings,
        estimator.EstimatorSettings,
    )

    def __init__(self) -> None:
        super().__init__("pose_estimator")
        settings = self.declare_settings(estimator.EstimatorSettings)
        self.estimator = estimator.PoseEstimator(settings)
        self.frames = self.declare_settings(OdometryFrameSettings)
        self.is_mono = self.declare_settings(SensorSettings).sensor == "mono"
        self.mount, self.base = Mount(self), BaseOdometry()
        self.imu, self.wheels = ImuInput(self, self.mount), WheelInput(self)
        state_size = len(self.base.last.to_array())
        self.saved_state = SavedState(self, (MATCHES, RECTIFIED_CAMERA), state_size)
        self.optical_from_rectified = np.eye(4)
        self.imu_samples = 0  # given to the estimator so far
        self.imu_rate_stamp = -math.inf  # of the latest message on that topic
        self.odometry, self.pose = self.advertise(ODOMETRY), self.advertise(POSE)
        self.imu_rate = self.advertise(IMU_RATE_ODOMETRY)
        self.inliers, self.up = self.advertise(INLIERS), self.advertise(UP)
        self.mount.transforms.advertise()
        self.listen(MATCHES, self.on_matches)
        self.subscribe(RECTIFIED_CAMERA, self.on_camera)
        self.subscribe(SET_POSE, self.on_set_pose)
        self.checks.append(self.wake_for_imu_if_wanted)
        self.diagnostic_values = self.calibration_values
        estimator.warm_up(with_mono=self.is_mono)

    @property
    def queue_size(self) -> int:
        """Frames that arrive while one waits for a late IMU do not mean that the node is slow."""
        return self.depth if self.imu.waited_s else super().queue_size

    def on_matches(self, header: Header, matches: np.ndarray) -> None:
        mount, stamp = self.mount.of(header.frame_id, self.optical_from_rectified), seconds(header)
        self.estimator.base_from_camera = mount.base_from_camera if mount.is_known else None
        self.add_imu_for_frame(header)
        self.add_wheels(stamp, mount)
        estimate = self.estimator.update(matches, stamp)
        self.resume_after_restart(stamp)
        self.publish_odometry(header, estimate, mount)
        if self.inliers.wanted:
            self.inliers.publish(header, _inlier_flags(matches, estimate))
        for warning in estimate.warnings:
            self.warn(warning)
        values: dict[str, object] = {"inliers": np.count_nonzero(estimate.inliers)}
        if self.imu_samples:
            values["imu_samples"] = self.imu_samples
            values["imu_wait_ms"] = round(1000 * self.imu.waited_s, 1)
        self.report(str(estimate.status), estimate.cause, **values)

    def publish_odometry(self, header: Header, estimate: Estimate, mount: CameraMount) -> None:
        up = self.usable_up(estimate, mount)
        odometry = self.base.update(
            estimate, seconds(header), mount.frame, mount.base_from_camera, up
        )
        if estimate.status is not Status.LOST:  # a restart's gap lasts until there is a pose
            self.saved_state.leave(self.base.last.to_array())
        in_odom = in_frame(header, self.frames.odom_frame)
        if up is not None and (first := self.base.odom_from_first_camera) is not None:
            self.up.publish(in_odom, first[:3, :3] @ up)
        self.odometry.publish(in_odom, odometry)
        self.pose.publish(in_odom, UncertainPose(odometry.pose, odometry.covariance))
        if self.frames.publish_tf and estimate.status in _HAS_METRIC_POSE:
            self.mount.transforms.publish(in_odom, odometry.child_frame, odometry.pose)

    def usable_up(self, estimate: Estimate, mount: CameraMount) -> np.ndarray | None:
        """A wrong mount is only found later, and the odometry frame cannot be levelled again."""
        if estimate.up is None or self.estimator.settings.planar:  # the floor defines z then
            return None
        if can_level(estimate.up, mount):
            return estimate.up
        if self.base.odom_from_first_camera is None:
            self.warn(
                f"the odometry frame is not levelled: by the IMU, {mount.frame} is tilted by over "
                "45°. Is the IMU's or the camera's mount wrong?"
            )
        return None

    def add_imu_for_frame(self, header: Header) -> None:
        self.imu.wait_for(seconds(header) + self.estimator.imu_time_offset_s)
        self.imu.update(header.frame_id, self.optical_from_rectified)
        if self.estimator.imu is not self.imu.calibration:
            self.estimator.imu = self.imu.calibration
        stamp = seconds(header) + self.estimator.imu_time_offset_s
        self.add_imu(stamp)
        if self.imu.settings.use_imu:
            self.imu.queue.check_clock(stamp)
            if self.imu.cause:
                self.warn(f"imu is not used: {self.imu.cause}")

    def add_imu(self, until_stamp: float) -> None:
        """Also publishes the state at each of the samples, if that is wanted."""
        batches = self.imu.take(until_stamp)
        if not (batches and self.imu.calibration):
            return
        for batch in batches:
            self.imu_samples += len(batch.stamps)
            self.attempt(functools.partial(self.estimator.add_imu, *batch))
        if self.imu_rate.wanted:
            for stamp, estimate in self.estimator.propagate(self.imu_rate_stamp):
                if odometry := self.base.between_frames(estimate):
                    in_odom = header_at(round(1e9 * stamp), self.frames.odom_frame)
                    self.imu_rate.publish(in_odom, odometry)
                self.imu_rate_stamp = stamp

    def wake_for_imu_if_wanted(self) -> None:
        self.imu.queue.wake_node(self.on_imu if self.imu_rate.wanted else None)

    def on_imu(self) -> None:
        if self.frame_stamp is not None:
            self.add_imu(self.frame_stamp + self.node_settings.max_gap_s)

    def add_wheels(self, stamp: float, mount: CameraMount) -> None:
        """One camera has no other scale, so without a mount it is taken to face forward."""
        samples = self.wheels.take(stamp)
        if mount.is_known or self.is_mono:
            for sample in samples:
                self.attempt(functools.partial(self.estimator.add_wheels, *sample))
        elif samples:
            self.warn(
                "wheel_odometry is not used, as the camera's mount is unknown: publish its "
                "transform or set camera_mount"
            )

    def calibration_values(self) -> dict[str, str]:
        return {name: f"{value:.6g}" for name, value in self.estimator.calibration_states().items()}

    def on_camera(self, _: Header, info: CameraInfo) -> None:
        self.optical_from_rectified = optical_from_rectified(info)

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
        self.imu_rate_stamp = -math.inf
        self.saved_state.leave(self.base.last.to_array())

    def resume_after_gap(self) -> None:
        """A long gap may be time that passed or a clock that was set: the two look the same."""
        self.estimator.reset()
        self.base.resume(self.base.last, self.node_settings.max_gap_s)

    def resume_after_restart(self, stamp: float) -> None:
        if (numbers := self.saved_state.inherit()) is None:
            return
        last = BaseState.from_array(numbers)
        if (gap_s := np.nan_to_num(stamp - last.stamp)) >= 0:  # or else a bag has looped
            self.base.resume(last, gap_s)
            self.warn(f"restarted: going on from the last pose, blind for {gap_s:.1f} s")


def _inlier_flags(matches: np.ndarray, estimate: Estimate) -> np.ndarray:
    flags = np.zeros(len(matches), INLIER)
    flags["track_id"], flags["inlier"] = matches["track_id"], estimate.inliers
    return flags
