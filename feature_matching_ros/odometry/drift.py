"""Errors that all tracks share. They leave no residual, so the window cannot see them.

Each is process noise on the local frame: it widens the covariance, and the accelerometer or a flat
floor can then correct the tilt that it causes.
"""

import numpy as np

from feature_matching_ros.odometry.error_state import ANCHOR, GRAVITY
from feature_matching_ros.odometry.state import State
from feature_matching_ros.odometry.visual import landmarks
from feature_matching_ros.odometry.visual.window import Window
from feature_matching_ros.support.kernels import kernel

# Templates slide, and the lens model errs alike for neighbouring tracks. So each time the image
# has moved by this angle, the tracks have drifted together by about the noise of one.
_CORRELATION_ANGLE = 0.08
_FARTHEST_INVERSE_DEPTH = 0.01
# Few tracks, or tracks in one strip of the image, magnify shared errors as they do their own.
_SHARED_STEP_VARIANCE = 2.0
# A blurred corner is found at one end of its streak, once that is longer than the template.
_EXPOSURE_S, _TEMPLATE_ANGLE = 0.01, 0.02


def add_to_state(state: State, window: Window) -> np.ndarray:
    """Adds the newest step's drift. Returns the 6x6 covariance that the step itself gains."""
    before, now = state.slots[-2:]
    seconds = state.seconds[now] - state.seconds[before]
    typical = landmarks.typical_landmark(window.problem(state), now)
    of_step, of_pose = _step_drift(state.twists, (before, now), seconds, *typical)
    of_pose += _SHARED_STEP_VARIANCE * state.covariance_of(state.relative_pose(before, now)[1])
    _move_anchor(state.covariances, state.values, state.camera_poses[now], of_pose)
    return of_step


def add_rotation(state: State, sigma: float) -> None:
    """Of the newest camera, about any axis."""
    drift = np.diag([0, 0, 0, 1, 1, 1]) * sigma**2
    _move_anchor(state.covariances, state.values, state.camera_poses[state.slots[-1]], drift)


@kernel
def _step_drift(
    twists: np.ndarray,
    slots: tuple[int, int],
    seconds: float,
    track_variance: float,
    inverse_depth: float,
    scale_variance: float,
) -> np.ndarray:
    """The 6x6 covariances that a step between two slots adds, in the second one's axes.

    The first is the step's own: blur. The second is the pose's, in which the slow drift adds up.
    """
    before, now = slots
    speed = rate = change = 0.0
    for axis in range(3):
        speed += twists[now, axis] ** 2
        rate += twists[now, 3 + axis] ** 2
        change += (twists[now, 3 + axis] - twists[before, 3 + axis]) ** 2
    inverse_depth = max(inverse_depth, _FARTHEST_INVERSE_DEPTH)
    image_motion = (np.sqrt(rate) + inverse_depth * np.sqrt(speed)) * seconds
    share = image_motion / _CORRELATION_ANGLE
    exposure_s = min(_EXPOSURE_S, seconds)
    streak = np.sqrt(change) * exposure_s  # by which the two frames' blur differs
    shift_s = exposure_s / 2 * streak / (streak + _TEMPLATE_ANGLE)
    added = np.zeros((2, 6, 6))
    for which in range(2):
        variance = track_variance * share * which
        for row in range(3, 6):
            blur = (twists[now, row] - twists[before, row]) * shift_s**2
            for column in range(3, 6):
                added[which, row, column] = blur * (twists[now, column] - twists[before, column])
            added[which, row - 3, row - 3] = (variance + change * shift_s**2) / inverse_depth**2
            added[which, row, row] += variance
    # A measured depth errs alike all along its track, which lasts for about that angle too.
    along = scale_variance * seconds * _CORRELATION_ANGLE / (inverse_depth * np.sqrt(speed) + 1e-9)
    for row in range(3):
        for column in range(3):
            added[1, row, column] += along * twists[now, row] * twists[now, column]
    return added


@kernel
def _move_anchor(
    covariances: np.ndarray, values: np.ndarray, camera_pose: np.ndarray, drift: np.ndarray
) -> None:
    """Moves the anchor by a camera's drift. Gravity keeps its direction in the first frame."""
    jacobian = np.zeros((9, 6))  # the anchor's rows, and then gravity's
    for row in range(3):
        one, other = (row + 1) % 3, (row + 2) % 3
        for axis in range(3):
            first, second = camera_pose[one, axis], camera_pose[other, axis]
            jacobian[row, axis] = jacobian[3 + row, 3 + axis] = camera_pose[row, axis]
            jacobian[row, 3 + axis] = camera_pose[one, 3] * second - camera_pose[other, 3] * first
            jacobian[6 + row, 3 + axis] = (
                values[GRAVITY + one] * second - values[GRAVITY + other] * first
            )
    for row in range(9):
        for column in range(9):
            added = 0.0
            for one in range(6):
                for other in range(6):
                    added += jacobian[row, one] * drift[one, other] * jacobian[column, other]
            at_row = ANCHOR + row if row < 6 else GRAVITY + row - 6
            at_column = ANCHOR + column if column < 6 else GRAVITY + column - 6
            for which in range(len(covariances)):
                covariances[which, at_row, at_column] += added
