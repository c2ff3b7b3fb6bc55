"""From `keypoints`, and the gyro in `imu`, to `matches`."""

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.odometry_topics import (
    KEYPOINTS,
    MATCHES,
    RECTIFIED_CAMERA,
    optical_from_rectified,
)
from feature_matching_ros.ros.messages.topics import seconds
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.neighbours import watch_listeners
from feature_matching_ros.ros.sensors.imu import ImuInput, ImuSettings
from feature_matching_ros.ros.tf.mount import Mount, MountSettings
from feature_matching_ros.tracking.tracker import Tracker, TrackerSettings, warm_up


class FeatureMatcher(PerceptionNode):
    """Matches each frame's keypoints to the previous frame's, into tracks."""

    SETTINGS = (TrackerSettings, MountSettings, ImuSettings)

    def __init__(self) -> None:
        super().__init__("feature_matcher")
        self.tracker = Tracker(self.declare_settings(TrackerSettings))
        mount = Mount(self, required=False, when=lambda: self.imu.queue.input.has_publisher)
        self.imu: ImuInput = ImuInput(self, mount)
        self.optical_from_rectified = np.eye(4)
        self.matches = self.advertise(MATCHES)
        self.listen(KEYPOINTS, self.on_keypoints)
        self.subscribe(RECTIFIED_CAMERA, self.on_camera)
        watch_listeners(self, self.matches)
        warm_up()

    def on_keypoints(self, header: Header, keypoints: np.ndarray) -> None:
        self.add_gyro(header)
        self.matches.publish(header, self.tracker.follow(keypoints, seconds(header)))

    def add_gyro(self, header: Header) -> None:
        """It does not wait for a late IMU, so that a frame waits only once, in the estimator."""
        self.imu.update(header.frame_id, self.optical_from_rectified)
        if calibration := self.imu.calibration:
            offset_s, rotation = calibration.time_offset_s, calibration.camera_from_imu[:3, :3]
            for batch in self.imu.take(seconds(header) + offset_s):
                self.tracker.add_gyro(batch.stamps - offset_s, batch.angular_velocity @ rotation.T)

    def on_camera(self, _: Header, info: CameraInfo) -> None:
        self.optical_from_rectified = optical_from_rectified(info)

    def reset(self) -> None:
        self.tracker.reset()
