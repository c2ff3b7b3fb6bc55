"""One camera's calibration, as `sensor_msgs/CameraInfo` and `camera_calibration` give it."""

import dataclasses
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.support.errors import InputError

_POLYNOMIAL_TERMS = (4, 5, 8, 12, 14)
# How many coefficients each distortion model may have.
_TERMS = {
    "plumb_bob": _POLYNOMIAL_TERMS,
    "rational_polynomial": _POLYNOMIAL_TERMS,
    "equidistant": (4,),
}
_OTHER_NAMES = {
    **dict.fromkeys(("", "none", "radtan", "radial-tangential"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "equi", "kannala_brandt"), "equidistant"),
}


@dataclasses.dataclass(frozen=True)
class Calibration:
    """`CameraInfo`'s fields, in pixels. Matrices are flat, row by row: K and R 3x3, and P 3x4.

    Calibrations compare by value, so that a change can be noticed.
    """

    width: int  # 0 if the source does not say
    height: int
    distortion_model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    r: tuple[float, ...]
    p: tuple[float, ...]
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # x, y, width, height; no width means all
    # True if we computed R and P: no driver can have applied them, whatever its topic is called.
    is_raw: bool = False

    @classmethod
    def from_matrices(
        cls,
        width: int,
        height: int,
        *,
        k: ArrayLike = (),
        d: ArrayLike = (),
        r: ArrayLike = (),
        p: ArrayLike = (),
        distortion_model: str = "plumb_bob",
    ) -> "Calibration":
        """Checks the matrices. One that is left out or all zeros follows from the others."""
        camera_matrix, rotation, projection = (
            _matrix("K", k, 3),
            _matrix("R", r, 3),
            _matrix("P", p, 4),
        )
        if not camera_matrix.any():
            camera_matrix = projection[:, :3]
        if not projection.any():
            projection[:, :3] = camera_matrix
        if not projection.any():
            raise InputError("the camera is not calibrated: its camera_info is all zeros")
        if min(*camera_matrix.diagonal()[:2], *projection.diagonal()[:2]) <= 0:
            raise InputError("the camera is not calibrated: a focal length is not positive")
        if not rotation.any():
            rotation = np.eye(3)
        k, r, p = map(_flat, (camera_matrix, rotation, projection))
        return cls(int(width), int(height), *_distortion(distortion_model, d), k, r, p)

    @classmethod
    def from_camera_info(cls, info: Any) -> "Calibration":
        """From a message of rclpy or of `rosbags`. ROS 1 spells the matrices in capitals."""
        matrices = {
            name: getattr(info, name if hasattr(info, name) else name.upper()) for name in "dkrp"
        }
        whole = cls.from_matrices(
            info.width, info.height, distortion_model=info.distortion_model, **matrices
        )
        return dataclasses.replace(
            whole,
            binning=(info.binning_x or 1, info.binning_y or 1),
            roi=(info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height),
        )

    @property
    def camera_matrix(self) -> np.ndarray:
        return np.reshape(self.k, (3, 3))

    @property
    def projection(self) -> np.ndarray:
        return np.reshape(self.p, (3, 4))

    @property
    def rectified_from_optical(self) -> np.ndarray:
        """R as an exact rotation, which the rounded numbers of a file are not."""
        left, lengths, right = np.linalg.svd(np.reshape(self.r, (3, 3)))
        if not np.allclose(lengths, 1, atol=0.05) or np.linalg.det(left @ right) < 0:
            raise InputError("the rectification matrix R of the calibration is no rotation")
        return left @ right

    @property
    def looks_rectified(self) -> bool:
        """No real lens is free of distortion: a driver that rectifies clears D, but may leave R."""
        if self.has_distortion or self.is_raw:
            return self.is_identity
        return self.is_identity or not np.allclose(self.r, np.eye(3).ravel())

    @property
    def has_distortion(self) -> bool:
        return any(self.d) or self.distortion_model == "equidistant"

    @property
    def is_identity(self) -> bool:
        """Whether rectification would leave every pixel where it is."""
        return (
            not self.has_distortion
            and np.allclose(self.r, np.eye(3).ravel())
            and np.allclose(self.camera_matrix, self.projection[:, :3], atol=0.01)
        )

    @property
    def presumed_size(self) -> tuple[int, int]:
        """Width and height. If they are unknown, the principal point is taken as the centre."""
        return self.width or round(2 * self.k[2] + 1), self.height or round(2 * self.k[5] + 1)

    @property
    def image_size(self) -> tuple[float, float]:
        """The width and height of its images, after binning and cropping."""
        (width, height), (across, down) = self.presumed_size, self.binning
        return (self.roi[2] or width) / across, (self.roi[3] or height) / down

    def undistorted(self) -> "Calibration":
        """The pinhole camera whose images are the rectified ones."""
        k, r = _flat(self.projection[:, :3]), _flat(np.eye(3))
        return dataclasses.replace(self, distortion_model="plumb_bob", d=(0.0,) * 4, k=k, r=r)

    def with_rectification(self, rotation: ArrayLike, projection: ArrayLike) -> "Calibration":
        """The same lens with another R (3x3) and P (3x4), for images that are still raw."""
        return dataclasses.replace(self, r=_flat(rotation), p=_flat(projection), is_raw=True)

    def for_image(self, width: int, height: int) -> "Calibration":
        """In the pixels of an image that was binned and cropped as this calibration says."""
        whole = dataclasses.replace(
            self, width=width, height=height, binning=(1, 1), roi=(0, 0, 0, 0)
        )
        if (self.width, self.height) in ((width, height), (0, 0)):
            return whole
        (x, y, _, _), (across, down), expected = self.roi, self.binning, self.image_size
        if abs(width - expected[0]) >= 1 or abs(height - expected[1]) >= 1:
            raise InputError(
                f"the image is {width}x{height}, but its calibration is for "
                f"{int(expected[0])}x{int(expected[1])}: calibrate at the size that you use"
            )
        # A binned pixel's centre is in the middle of the pixels that it joins.
        image_from_sensor = np.array(
            [
                [1 / across, 0, (0.5 - x) / across - 0.5],
                [0, 1 / down, (0.5 - y) / down - 0.5],
                [0, 0, 1],
            ]
        )
        k, p = (_flat(image_from_sensor @ m) for m in (self.camera_matrix, self.projection))
        return dataclasses.replace(whole, k=k, p=p)

    def rectify_points(self, pixels: np.ndarray) -> np.ndarray:
        """Raw pixels (n, 2) as rectified pixels (n, 2)."""
        return self._lens.undistortPoints(
            np.array(pixels, float).reshape(-1, 1, 2),
            self.camera_matrix,
            np.array(self.d),
            R=self.rectified_from_optical,
            P=self.projection[:, :3],
        ).reshape(-1, 2)

    def distort_points(self, pixels: np.ndarray) -> np.ndarray:
        """Rectified pixels (n, 2) as raw pixels (n, 2)."""
        optical_from_pixel = np.linalg.inv(self.projection[:, :3] @ self.rectified_from_optical)
        rays = np.column_stack([pixels, np.ones(len(pixels))]) @ optical_from_pixel.T
        zero = np.zeros(3)
        return self._lens.projectPoints(
            rays[:, None], zero, zero, self.camera_matrix, np.array(self.d)
        )[0].reshape(-1, 2)

    def raw_pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """For each rectified pixel, its column and its row in the raw image."""
        return self._lens.initUndistortRectifyMap(
            self.camera_matrix,
            np.array(self.d),
            self.rectified_from_optical,
            self.projection[:, :3],
            (self.width, self.height),
            cv2.CV_32FC1,
        )

    @property
    def _lens(self) -> Any:
        return cv2.fisheye if self.distortion_model == "equidistant" else cv2


def _flat(values: ArrayLike) -> tuple[float, ...]:
    return tuple(np.asarray(values, float).ravel().tolist())


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    numbers = np.array(values, float).ravel()
    if not (np.abs(numbers) < 1e9).all():
        raise InputError(f"{name} of the calibration holds a number that is not finite, or absurd")
    return numbers


def _matrix(name: str, values: ArrayLike, columns: int) -> np.ndarray:
    numbers = _numbers(name, values)
    if numbers.size not in (0, 3 * columns):
        raise InputError(f"{name} must have {3 * columns} numbers, not {numbers.size}")
    return numbers.reshape(3, columns) if numbers.size else np.zeros((3, columns))


def _distortion(model: str, values: ArrayLike) -> tuple[str, tuple[float, ...]]:
    """The model's usual name, and as many coefficients as OpenCV takes for it."""
    terms = np.trim_zeros(_numbers("D", values), "b")
    model = _OTHER_NAMES.get(model.lower(), model.lower())
    if model not in _TERMS:
        if terms.size:
            raise InputError(f"the distortion model {model!r} is none of {', '.join(_TERMS)}")
        model = "plumb_bob"
    count = next((count for count in _TERMS[model] if count >= terms.size), None)
    if count is None:
        raise InputError(f"{model} has at most {_TERMS[model][-1]} coefficients, not {terms.size}")
    return model, _flat(terms) + (0.0,) * (count - terms.size)
