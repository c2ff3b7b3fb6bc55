"""From the camera's images to `plane_motion`."""

from std_msgs.msg import Header

from feature_matching_ros.matching.image_motion import (
    IMAGE_MOTION,
    ImageMotionEstimator,
    ImageMotionSettings,
    as_table,
    warm_up,
)
from feature_matching_ros.ros.camera.input import CameraFrame, CameraInput, CameraSettings
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.messages.topics import nanoseconds
from feature_matching_ros.ros.node.base import PerceptionNode

MOTION = table_topic("plane_motion", IMAGE_MOTION, max_rows=1)


class ImageMotion(PerceptionNode):
    """Publishes the image motion from each frame to the next, for a camera that sees a plane."""

    SETTINGS = (CameraSettings, ImageMotionSettings)

    def __init__(self) -> None:
        super().__init__("image_motion")
        self.estimator = ImageMotionEstimator(self.declare_settings(ImageMotionSettings))
        self.motion = self.advertise(MOTION)
        self.previous_ns = 0
        CameraInput(self, self.on_frame, needs_calibration=False)
        warm_up(self.estimator.settings)

    def on_frame(self, header: Header, frame: CameraFrame) -> None:
        relation = self.estimator.follow(frame.image, frame.mask)
        interval_s = 1e-9 * (nanoseconds(header) - self.previous_ns)
        self.previous_ns = nanoseconds(header)
        self.motion.publish(header, as_table(relation, interval_s))
        if relation is None:
            self.report("starting")
        elif relation.fit:
            self.report("ok", inliers=relation.fit.inliers.sum())
        else:
            self.report("lost", f"the frame does not match the one before: {relation.fit.failure}")

    def reset(self) -> None:
        self.estimator.reset()
