"""The scale of the window, where no depth measures it."""

import math

import numpy as np

from feature_matching_ros.odometry import factors
from feature_matching_ros.odometry.error_state import BODY, CLONES, VELOCITY
from feature_matching_ros.odometry.inertial.motion_model import INITIAL_RATE_SIGMA
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.visual.ground_scale import ScaleMeasurement

# Sigmas of the scale, as shares of it.
_KNOWN_SIGMA = 0.25
_DRIFT, _ARBITRARY_DRIFT = 0.01, 0.3  # a keyframe
# Holds the point of linearisation where nothing measures the scale, too weakly to pass for known.
_GAUGE = ScaleMeasurement(1.0, 2 * _KNOWN_SIGMA)
_SLOW_MPS = 1.0  # below this, the speed's error counts and not its share


def is_known(state: State, slot: int) -> bool:
    """Whether the distance from a slot to the newest frame is known in metres."""
    newest = state.slots[-1]
    step, jacobian = state.relative_pose(slot, newest)
    seconds = state.seconds[newest] - state.seconds[slot]
    length = max(math.hypot(*step[:3, 3].tolist()), _SLOW_MPS * seconds)
    return bool(state.covariance_of(jacobian[:3]).trace() < (_KNOWN_SIGMA * length) ** 2)


def gauge_factor(state: State, slot: int) -> factors.Factor:
    return factors.scale_factor(state, slot, _GAUGE, is_ground=False)


def add_drift(state: State, is_arbitrary: bool) -> None:
    """The window hands its scale on from keyframe to keyframe, with errors that it cannot see."""
    direction = state.scale_direction() * (_ARBITRARY_DRIFT if is_arbitrary else _DRIFT)
    state.covariances += direction[:, None] * direction


def apply_ground(state: State, slot: int, measured: ScaleMeasurement) -> None:
    """A wall or a roof may pass for the road, so a measurement that disagrees counts less."""
    jacobian, residual = factors.scale_factor(state, slot, measured, is_ground=True)
    chi_squared = float(residual[0] ** 2 / (1 + state.covariance_of(jacobian)[0, 0]))
    weight = 1 / math.sqrt(1 + (chi_squared / 9) ** 2)
    state.update(PRIOR, weight * jacobian, weight * residual)
    if weight < 0.5:  # either may be wrong, so doubt grows until one gives way
        direction = state.scale_direction() * measured.sigma
        state.covariances += direction[:, None] * direction


def rescale(state: State, factor: float, forget: bool) -> None:
    """Multiplies the window's size. With `forget`, the prior's poses were in another unit."""
    state.retract((factor - 1) * state.scale_direction())
    state.twists[:, :3] *= factor
    if not forget:
        return
    newest = state.slots[-1]
    speed = math.hypot(*state.values[VELOCITY : VELOCITY + 3].tolist())
    extent = np.abs(state.camera_poses[state.slots, :3, 3]).max()
    for slot in state.slots[1:]:
        state.reset(CLONES + 6 * slot, np.repeat([10 * extent + 1, 0.5], 3))
    state.reset(VELOCITY, np.repeat([speed / 2 + 1, INITIAL_RATE_SIGMA], 3))
    state.transform(BODY, np.eye(6, state.size, CLONES + 6 * newest))
    state.means[POSTERIOR] = 0.0
