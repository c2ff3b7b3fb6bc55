"""The three nodes' stages in a row, without ROS."""

import numpy as np

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.odometry.estimate import Estimate
from feature_matching_ros.odometry.estimator import EstimatorSettings, PoseEstimator
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.extractor import ExtractorSettings, FeatureExtractor
from feature_matching_ros.tracking.tracker import Tracker, TrackerSettings


class VisualOdometry:
    """Stereo with a right image, RGB-D with a depth image, and otherwise one camera."""

    def __init__(
        self,
        camera: Camera,
        *,
        extractor: ExtractorSettings | None = None,
        tracker: TrackerSettings | None = None,
        estimator: EstimatorSettings | None = None,
    ) -> None:
        self.extractor = FeatureExtractor(camera, extractor)
        self.tracker = Tracker(tracker)
        self.estimator = PoseEstimator(estimator)
        self._sizes: dict[Camera, tuple[int, ...]] = {}

    def track(
        self,
        left: np.ndarray,
        right: np.ndarray | None = None,
        *,
        stamp: float,
        depth_m: np.ndarray | None = None,
        mask: np.ndarray | None = None,
        speed_mps: float | None = None,
    ) -> Estimate:
        """Takes rectified grey or BGR images, and their time in seconds."""
        keypoints = self.extractor.extract(left, right, depth_m, mask)
        height, width = size = np.shape(left)[:2]
        if (first := self._sizes.setdefault(self.extractor.camera, size)) != size:
            raise InputError(
                f"the image is {width}x{height}, but those before were {first[1]}x{first[0]}: "
                "another size needs its own Camera"
            )
        matches = self.tracker.follow(keypoints, stamp)
        return self.estimator.update(matches, stamp, speed_mps)
