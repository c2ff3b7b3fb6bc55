"""The three nodes' stages in a row, without ROS."""

import contextlib
import os

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.geometry.calibration_files import read_rig
from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.geometry.imu import ImuCalibration
from feature_matching_ros.geometry.rectification import RectifiedImages, Rectifier
from feature_matching_ros.imaging.images import to_grey
from feature_matching_ros.odometry.estimate import Estimate
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.odometry.settings import EstimatorSettings
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.extractor import ExtractorSettings, FeatureExtractor
from feature_matching_ros.tracking.tracker import Tracker, TrackerSettings


class VisualOdometry:
    """Stereo with a right image, RGB-D with a depth image, and otherwise one camera.

    `camera` is the rectified camera. `imu` places an IMU relative to it.
    """

    def __init__(
        self,
        camera: Camera,
        *,
        imu: ImuCalibration | None = None,
        extractor: ExtractorSettings | None = None,
        tracker: TrackerSettings | None = None,
        estimator: EstimatorSettings | None = None,
    ) -> None:
        self.extractor = FeatureExtractor(camera, extractor)
        self.tracker = Tracker(tracker)
        self.estimator = PoseEstimator(estimator)
        self.estimator.imu = imu
        self._sizes: dict[Camera, tuple[int, ...]] = {}

    @staticmethod
    def from_calibration(
        *paths: str | os.PathLike[str],
        extractor: ExtractorSettings | None = None,
        tracker: TrackerSettings | None = None,
        estimator: EstimatorSettings | None = None,
    ) -> "VisualOdometry":
        """For raw images, from a EuRoC folder or from any files that `--calibration` reads."""
        return _RawImageOdometry(paths, extractor, tracker, estimator)

    def add_imu(
        self,
        stamp: ArrayLike,
        angular_velocity: ArrayLike,
        linear_acceleration: ArrayLike | None = None,
    ) -> None:
        """One sample or n of them: seconds, (3,) rad/s and (3,) m/s², in the IMU's frame.

        The acceleration includes gravity. Without it, the gyro is used alone. A bad sample is
        skipped, and InputError names the cause once the good ones have been kept.
        """
        if (imu := self.estimator.imu) is None:
            raise InputError(
                "the IMU's mount is not known: give `imu`, or a calibration that has it"
            )
        try:
            self.estimator.add_imu(stamp, angular_velocity, linear_acceleration)
        finally:
            if self.estimator.settings.use_imu:
                with contextlib.suppress(TypeError, ValueError):  # the estimator has named it
                    rates = np.asarray(angular_velocity) @ imu.camera_from_imu[:3, :3].T
                    self.tracker.add_gyro(np.asarray(stamp) - imu.time_offset_s, rates)

    def add_wheels(
        self, stamp: ArrayLike, velocity_mps: ArrayLike, yaw_rate: ArrayLike | None = None
    ) -> None:
        """One sample or n of them: seconds, (forward, left) m/s and rad/s, in the base frame."""
        self.estimator.add_wheels(stamp, velocity_mps, yaw_rate)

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
        """Takes (height, width) grey or (height, width, 3) BGR images, and their time in seconds.

        They are rectified, unless this was made by `from_calibration`. `depth_m` is in metres,
        `mask` is zero where not to look, and `speed_mps` is the wheels' forward speed. The IMU's
        and the wheels' samples that have been added are used, and none is waited for.
        """
        keypoints = self.extractor.extract(left, right, depth_m, mask)
        height, width = size = np.shape(left)[:2]
        if (first := self._sizes.setdefault(self.extractor.camera, size)) != size:
            raise InputError(
                f"the image is {width}x{height}, but those before were {first[1]}x{first[0]}: "
                "another size needs its own Camera"
            )
        matches = self.tracker.follow(keypoints, stamp)
        return self.estimator.update(matches, stamp, speed_mps).with_warnings(
            self.extractor.warnings
        )


class _RawImageOdometry(VisualOdometry):
    """Rectifies the images, and turns each estimate back to the calibration's optical frame."""

    def __init__(
        self,
        paths: tuple[str | os.PathLike[str], ...],
        extractor: ExtractorSettings | None,
        tracker: TrackerSettings | None,
        estimator: EstimatorSettings | None,
    ) -> None:
        self._rig = rig = read_rig(*paths)
        self._rectifier: Rectifier | None = None
        self._is_pair = False  # these two are what the rectifier was made for
        self._mask: np.ndarray | None = None
        self._optical_from_rectified = np.eye(4)
        self._optical_from_rectified[:3, :3] = rig.left.rectified_from_optical.T
        super().__init__(
            Camera.from_projections(rig.left.projection),  # until the first image settles it
            imu=rig.imu and rig.imu.rectified(self._optical_from_rectified),
            extractor=extractor,
            tracker=tracker,
            estimator=estimator,
        )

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
        images = self._rectified(left, right, depth_m, mask)
        estimate = super().track(
            images.image,
            images.right,
            stamp=stamp,
            depth_m=images.depth_m,
            mask=images.mask,
            speed_mps=speed_mps,
        )
        return estimate.in_frame(self._optical_from_rectified).with_warnings(images.warnings)

    def _rectified(
        self,
        left: np.ndarray,
        right: np.ndarray | None,
        depth_m: np.ndarray | None,
        mask: np.ndarray | None,
    ) -> RectifiedImages:
        if right is not None and self._rig.right is None:
            raise InputError("a right image was given, but the calibration has one camera")
        is_pair = right is not None
        if self._rectifier is None or is_pair != self._is_pair or not _are_equal(mask, self._mask):
            self._is_pair, self._mask = is_pair, None if mask is None else np.array(mask)
            given = None if mask is None else np.asarray(mask).astype(bool).astype(np.uint8) * 255
            self._rectifier = Rectifier(
                self._rig.left, self._rig.right if is_pair else None, mask=given
            )
        images = self._rectifier.rectify(
            to_grey(left), None if right is None else to_grey(right), depth_m
        )
        if images.optical_from_rectified is not self._optical_from_rectified:
            self._optical_from_rectified, self.extractor.camera = (
                images.optical_from_rectified,
                images.camera,
            )
            self.estimator.imu = self._rig.imu and self._rig.imu.rectified(
                self._optical_from_rectified
            )
        return images


def _are_equal(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    return one is other if one is None or other is None else np.array_equal(one, other)
