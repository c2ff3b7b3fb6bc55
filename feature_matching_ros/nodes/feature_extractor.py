"""From the camera's images to `keypoints`."""

import numpy as np
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from feature_matching_ros.ros.camera.input import (
    CameraFrame,
    CameraInput,
    CameraSettings,
    PairSettings,
)
from feature_matching_ros.ros.messages.odometry_topics import KEYPOINTS, RECTIFIED_CAMERA
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.neighbours import watch_listeners
from feature_matching_ros.tracking.extractor import ExtractorSettings, warm_up
from feature_matching_ros.tracking.extractor import FeatureExtractor as Extractor


class FeatureExtractor(PerceptionNode):
    """Finds each frame's keypoints, with their depth where the sensor has any."""

    SETTINGS = (PairSettings, CameraSettings, ExtractorSettings)

    def __init__(self) -> None:
        super().__init__("feature_extractor")
        self.settings = self.declare_settings(ExtractorSettings)
        self.keypoints = self.advertise(KEYPOINTS)
        self.rectified_camera = self.advertise(RECTIFIED_CAMERA)
        self.extractor: Extractor | None = None
        self.optical_from_rectified = np.eye(4)
        CameraInput(self, self.on_frame, self.declare_settings(PairSettings))
        watch_listeners(self, self.keypoints)
        warm_up()

    def on_frame(self, header: Header, frame: CameraFrame) -> None:
        assert frame.camera is not None
        is_rotated = frame.optical_from_rectified is not self.optical_from_rectified
        if self.extractor is None or self.extractor.camera != frame.camera or is_rotated:
            self.extractor = Extractor(frame.camera, self.settings)
            self.optical_from_rectified = frame.optical_from_rectified
            self.rectified_camera.publish(header, _camera_info(frame))
        keypoints = self.extractor.extract(frame.image, frame.right, frame.depth_m, frame.mask)
        self.keypoints.publish(header, keypoints)
        for warning in self.extractor.warnings:
            self.warn(warning)
        self.report("ok", keypoints=len(keypoints))


def _camera_info(frame: CameraFrame) -> CameraInfo:
    info = CameraInfo(height=frame.image.shape[0], width=frame.image.shape[1])
    info.r = frame.optical_from_rectified[:3, :3].T.flatten()
    if frame.camera:
        info.k, info.p = frame.camera.matrix.flatten(), frame.camera.projections()[0].flatten()
    return info
