"""The calibration that is estimated while driving: its priors, its drift, and its warnings."""

import math
from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry import error_state
from feature_matching_ros.odometry.error_state import CAMERA, CLONES, GROUND_HEIGHT
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.visual import camera_model
from feature_matching_ros.support.kernels import kernel

_DEGREES, _PERCENT, _MILLISECONDS = ("°", math.degrees(1)), ("%", 100.0), ("ms", 1000.0)
_UNIT_NAMES = {"°": "deg", "%": "percent", "ms": "ms"}
_FORGETTING_S = 3600.0  # a state's random walk spans its prior in this time
_JUMP_SIGMAS = 4.0
_FOCAL_SIGMAS, _FOCAL_WIDENING = 7.0, 4.0  # a good lens's other errors pull it by about four
_FOCAL_LENGTH = CAMERA + camera_model.FOCAL_LENGTH
_EXCITING_RATE, _EXCITATION_S = 0.06, 1.0  # rad/s, over this time


class _Parameter(NamedTuple):
    state_index: int
    name: str
    unit: tuple[str, float]  # its symbol, and how many make an SI unit
    sigma: float  # of a usual calibration
    alarming: float  # beyond this, the calibration should be made again


_PARAMETERS = (
    _Parameter(_FOCAL_LENGTH, "focal length", _PERCENT, 0.002, 0.03),
    _Parameter(CAMERA + camera_model.ASPECT_RATIO, "aspect ratio", _PERCENT, 0.0015, 0.03),
    _Parameter(CAMERA + camera_model.CENTER_X, "principal point x", _DEGREES, 0.002, 0.04),
    _Parameter(CAMERA + camera_model.CENTER_Y, "principal point y", _DEGREES, 0.002, 0.04),
    _Parameter(CAMERA + camera_model.RADIAL_DISTORTION, "distortion", _PERCENT, 0.002, 0.08),
    _Parameter(CAMERA + camera_model.READOUT_TIME, "rolling shutter", _MILLISECONDS, 0.005, 0.2),
    _Parameter(CAMERA + camera_model.STEREO_YAW, "stereo yaw", _DEGREES, 0.001, 0.004),
    _Parameter(
        CAMERA + camera_model.STEREO_FOCAL_LENGTH, "stereo focal length", _PERCENT, 0.0005, 0.01
    ),
    _Parameter(CAMERA + camera_model.STEREO_KEYSTONE, "stereo keystone", _DEGREES, 0.001, 0.02),
    _Parameter(CAMERA + camera_model.STEREO_LAG, "stereo lag", _MILLISECONDS, 0.002, 0.004),
    _Parameter(error_state.WHEEL_SCALE, "wheel scale", _PERCENT, 0.015, 0.1),
    _Parameter(error_state.WHEEL_YAW_SCALE, "wheel yaw scale", _PERCENT, 0.05, 0.5),
)

_DEPTH_CAMERA_SIGMAS = 0.01, 0.015
_SCALE_SIGMAS = {CAMERA + camera_model.DEPTH_SCALE: 0.004, GROUND_HEIGHT: 0.015}

PRIOR_VARIANCES = np.zeros(CLONES)
PRIOR_VARIANCES[list(_SCALE_SIGMAS)] = np.square(list(_SCALE_SIGMAS.values()))
for _parameter in _PARAMETERS:
    PRIOR_VARIANCES[_parameter.state_index] = _parameter.sigma**2
DRIFT = PRIOR_VARIANCES / _FORGETTING_S  # variance a second
_INTRINSICS = range(CAMERA, CAMERA + camera_model.READOUT_TIME)
_CONSIDERED = {
    (is_excited, is_levelled): np.array(
        [*range(3 if is_levelled else 6), *_SCALE_SIGMAS, *(() if is_excited else _INTRINSICS)]
    )
    for is_excited in (False, True)
    for is_levelled in (False, True)
}
_MAY_JUMP = np.array(
    [
        *range(error_state.GYRO_BIAS, error_state.IMU_ROTATION),
        *(error_state.WHEEL_SCALE, error_state.WHEEL_YAW_SCALE, CAMERA + camera_model.READOUT_TIME),
        *range(CAMERA + camera_model.STEREO_YAW, CAMERA + camera_model.PARAMETERS),
    ]
)


def prior_sigmas(is_depth_camera: bool) -> np.ndarray:
    """A depth camera's colour usually has a rolling shutter, and a nominal focal length."""
    sigmas = np.sqrt(PRIOR_VARIANCES)
    if is_depth_camera:
        sigmas[_FOCAL_LENGTH], sigmas[CAMERA + camera_model.READOUT_TIME] = _DEPTH_CAMERA_SIGMAS
    return sigmas


class Observability:
    """Chooses the consider states, which widen the covariance and are not corrected.

    The intrinsics are observable only while the camera rotates about two axes (Sturm, 1997).
    Otherwise they would absorb a real lens's other errors. The camera's scale is the reference for
    the other sensors. The translation so far is never corrected, so the odometry frame does not
    jump. Its rotation is, where gravity or a flat floor measures it.
    """

    def __init__(self) -> None:
        self._scatter = np.zeros((3, 3))  # of the recent angular velocities

    def considered(
        self, angular_velocity: np.ndarray, seconds: float, is_levelled: bool
    ) -> np.ndarray:
        share = min(seconds / _EXCITATION_S, 1.0)
        second = _update_scatter(self._scatter, angular_velocity, share)
        return _CONSIDERED[second > _EXCITING_RATE**2, is_levelled]


@kernel
def _update_scatter(scatter: np.ndarray, vector: np.ndarray, share: float) -> float:
    """Moves the mean outer product towards a vector's, and returns about its second eigenvalue."""
    trace = squares = 0.0
    for row in range(3):
        for column in range(3):
            scatter[row, column] += share * (vector[row] * vector[column] - scatter[row, column])
            squares += scatter[row, column] ** 2
        trace += scatter[row, row]
    return (trace**2 - squares) / (2 * trace + 1e-30)


class HeavyTails:
    """Faults such as a knock, or a data sheet's focal length, are far larger than usual errors."""

    def __init__(self) -> None:
        self._focal_variance = float(PRIOR_VARIANCES[_FOCAL_LENGTH])

    def reopen(self, state: State) -> None:
        """Widens the prior of each state that the window has pulled far from it."""
        _reopen(state.means, state.covariances)
        # One window tells little of the focal length, so the pull of all of them counts.
        if (pull := state.values[_FOCAL_LENGTH] ** 2) > _FOCAL_SIGMAS**2 * self._focal_variance:
            self._focal_variance = _FOCAL_WIDENING * pull
            state.variances[:, _FOCAL_LENGTH] += self._focal_variance


@kernel
def _reopen(means: np.ndarray, covariances: np.ndarray) -> None:
    for index in _MAY_JUMP:
        pull = means[PRIOR, index] ** 2
        if pull > _JUMP_SIGMAS**2 * covariances[PRIOR, index, index]:
            covariances[PRIOR, index, index] += pull
            covariances[POSTERIOR, index, index] += pull


def reopen_stereo_yaw(state: State, jump: float) -> None:
    """After a knock, which has added about `jump` radians to every disparity."""
    state.values[CAMERA + camera_model.STEREO_YAW] += jump
    state.variances[:, CAMERA + camera_model.STEREO_YAW] += jump**2
    state.variances[:, CAMERA + camera_model.STEREO_KEYSTONE] += (jump / 4) ** 2


def as_diagnostics(state: State) -> dict[str, float]:
    """Each state's difference from the calibration, named with its unit."""
    return {
        f"{name.replace(' ', '_')}_{_UNIT_NAMES[symbol]}": float(state.values[index]) * factor
        for index, name, (symbol, factor), _, _ in _PARAMETERS
    }


def warnings(state: State, is_pair: bool) -> list[str]:
    """A depth camera's states take up its misregistration too, and mean little by themselves."""
    values, variances = state.values.tolist(), state.variances[POSTERIOR].tolist()
    return [
        f"the {name} differs from the calibration by over {alarming * factor:.2g} {symbol}: "
        "it is corrected, but calibrate again"
        for index, name, (symbol, factor), _, alarming in _PARAMETERS
        if abs(values[index]) - 2 * math.sqrt(abs(variances[index])) > alarming
        and (is_pair or index < CAMERA + camera_model.STEREO_YAW)
    ]
