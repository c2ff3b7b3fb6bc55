"""What one observer sees at one moment."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.support.errors import InputError

MAX_OBJECTS = 500
MAX_ATTRIBUTES = 2048
MAX_RANGE_M = 10_000.0
MAX_ATTRIBUTE = 1e9
MIN_SIGMA_M = 0.005  # nobody finds an object's centre better, and zero would divide


@dataclasses.dataclass(frozen=True)
class View:
    """Objects in their observer's frame, x forward and z up. Make one with `View.of`."""

    positions: np.ndarray  # n x 3, metres
    covariances: np.ndarray  # n x 2 x 2, of x and y
    attributes: np.ndarray  # n x any length
    attribute_sigmas: np.ndarray  # n, of each attribute

    @classmethod
    def of(
        cls,
        positions: ArrayLike,
        uncertainties: ArrayLike,
        attributes: ArrayLike | None = None,
        attribute_sigmas: ArrayLike = 0.0,
    ) -> "View":
        """From (n, 2) or (n, 3) positions in metres. Raises InputError for bad values.

        `uncertainties` is one sigma, (n,) sigmas or (n, 2, 2) covariances of x and y. `attributes`
        are (n, any length) numbers, such as a size or a colour, with one sigma or (n,) sigmas.
        """
        points = _numbers("position", positions, MAX_RANGE_M)
        if points.shape == (0,):
            points = points.reshape(0, 3)
        if points.ndim != 2 or points.shape[1] not in (2, 3):
            raise InputError("a position must be x, y and z, or x and y")
        count = len(points)
        check_count(count)
        if points.shape[1] == 2:
            points = np.column_stack([points, np.zeros(count)])
        return cls(
            points,
            _covariances(uncertainties, count),
            _attributes(attributes, count),
            _sigmas("attribute sigma", attribute_sigmas, count, MAX_ATTRIBUTE),
        )

    def __len__(self) -> int:
        return len(self.positions)


def check_count(count: int) -> None:
    if count > MAX_OBJECTS:
        raise InputError(f"{count} objects are more than the limit of {MAX_OBJECTS}")


def _numbers(name: str, values: ArrayLike, limit: float) -> np.ndarray:
    try:
        array = np.array(values, float, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"every {name} must be made of numbers, as many as the others") from None
    is_valid = np.abs(array) <= limit
    if not is_valid.all():
        raise InputError(
            f"one {name} holds {array[~is_valid][0]:g}, not a number within ±{limit:g}"
        )
    return array


def _sigmas(name: str, values: ArrayLike, count: int, limit: float) -> np.ndarray:
    sigmas = _numbers(name, values, limit)
    if sigmas.shape not in ((), (count,)):
        raise InputError(f"each object needs one {name}")
    if (sigmas < 0).any():
        raise InputError(f"one {name} is negative: {sigmas.min():g}")
    return sigmas + np.zeros(count)


def _covariances(uncertainties: ArrayLike, count: int) -> np.ndarray:
    values = _numbers("position uncertainty", uncertainties, MAX_RANGE_M**2)
    if values.shape != (count, 2, 2):
        sigmas = _sigmas("position sigma", values, count, MAX_RANGE_M)
        return np.maximum(sigmas, MIN_SIGMA_M)[:, None, None] ** 2 * np.eye(2)
    # The share of the trace makes up for rounding in a long, thin ellipse sent as float32.
    floor = MIN_SIGMA_M**2 + 1e-6 * np.abs(values[:, 0, 0] + values[:, 1, 1])
    values += floor[:, None, None] * np.eye(2)
    xx, xy, _, yy = values.reshape(-1, 4).T
    if not ((xx > 0) & (xx * yy > xy * xy)).all():
        raise InputError("one position covariance is not positive definite")
    return values


def _attributes(attributes: ArrayLike | None, count: int) -> np.ndarray:
    if attributes is None or count == 0:
        return np.zeros((count, 0))
    values = _numbers("attribute list", attributes, MAX_ATTRIBUTE)
    if values.ndim != 2 or len(values) != count:
        raise InputError("each object needs one list of attributes")
    if values.shape[1] > MAX_ATTRIBUTES:
        raise InputError(
            f"{values.shape[1]} attributes are more than the limit of {MAX_ATTRIBUTES}"
        )
    return values
