"""The scale of the window, where no depth measures it."""

import math

import numpy as np

from feature_matching_ros.odometry import drift, factors
from feature_matching_ros.odometry.error_state import ANCHOR_POSE, BODY, CLONES, GYRO_BIAS, VELOCITY
from feature_matching_ros.odometry.inertial.imu import Imu
from feature_matching_ros.odometry.inertial.motion_model import INITIAL_RATE_SIGMA
from feature_matching_ros.odometry.inertial.scale_alignment import ScaleAlignment
from feature_matching_ros.odometry.keyframes import Reference, TrackedFrame, lacks_depths
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.trajectory import Trajectory
from feature_matching_ros.odometry.visual import landmarks, pose_solver
from feature_matching_ros.odometry.visual.consensus import Consensus
from feature_matching_ros.odometry.visual.ground_scale import ScaleMeasurement, measure_scale
from feature_matching_ros.odometry.visual.reprojection import LEAST_PARALLAX, SIGNIFICANT_DEPTH
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS
from feature_matching_ros.odometry.visual.window import Window

# Sigmas of the scale, as shares of it.
SETTLED_SIGMA = 0.06
_KNOWN_SIGMA, RECOVERABLE_SIGMA = 0.25, 0.75  # from the second, the accelerometer brings it back
_DRIFT, _ARBITRARY_DRIFT = 0.01, 0.3  # a keyframe
_INERTIAL_DRIFT = 0.8  # of one track's noise over the parallax
_GAUGE = ScaleMeasurement(1.0, 0.002)
_SPEED_SIGMA, _SPEED_SHARE = 0.15, 0.1  # of the velocity that the camera alone gives
_MISFIT, _PATIENCE_S = 2.5, 0.7  # the factor on the tracks' variance, and how long it is borne
_FAR_SHARE = 0.15  # of the nearest points' inverse depth
_SLOW_MPS = 1.0  # below this, the speed's error counts and not its share


class MonoScale:
    """Keeps the window in an arbitrary unit until the ground or the accelerometer gives metres."""

    def __init__(self, window: Window, trajectory: Trajectory, imu: Imu) -> None:
        self.is_arbitrary = False  # the landmarks have depths, but not in metres
        self.is_metric = False  # neither is true while there are no depths
        self.has_moved = False  # by a distance that is not known in metres
        self._window, self._trajectory, self._imu = window, trajectory, imu
        self._alignment, self._has_depths, self._had_depths = ScaleAlignment(), False, False
        self._patience_s = _PATIENCE_S
        self._origin = np.zeros(3), 0.0  # where and when the present unit began
        # By which the gyro has turned further than the camera, while there was no scale.
        self._excess_rotation, self._excess_s = np.zeros(3), 0.0

    def set_metric(self) -> None:
        self.is_metric, self.is_arbitrary, self.has_moved = True, False, False
        self._patience_s = _PATIENCE_S
        self._excess_rotation, self._excess_s = np.zeros(3), 0.0
        self._alignment.clear()

    def forget(self, state: State) -> None:
        _widen(state, 2 * RECOVERABLE_SIGMA)

    def is_known(self, state: State, slot: int, sigma: float = _KNOWN_SIGMA) -> bool:
        """Whether the distance from a slot to the newest frame is known in metres, to a share."""
        if not self.is_metric:
            return False
        newest = state.slots[-1]
        step, jacobian = state.relative_pose(slot, newest)
        seconds = state.seconds[newest] - state.seconds[slot]
        length = max(math.hypot(*step[:3, 3].tolist()), _SLOW_MPS * seconds)
        return bool(state.covariance_of(jacobian[:3]).trace() < (sigma * length) ** 2)

    def should_start_again(self, state: State) -> bool:
        """Two views may be solved with the depths reversed, which shows only in large residuals.

        Or noise has passed for parallax. The depths then run away, and the speed with them.
        """
        if not self.is_arbitrary:
            return False
        waited_s = state.seconds[state.slots[-1]] - self._origin[1]
        inverse_depth = landmarks.typical_landmark(self._window.problem(state), state.slots[-1])[1]
        if self._window.noise[0] > _MISFIT and waited_s > self._patience_s:
            self._patience_s *= 2
        elif not 0 < inverse_depth < LEAST_PARALLAX:
            return False
        self.is_arbitrary = False
        self._alignment.clear()
        return True

    def note_reference(self, state: State, reference: Reference) -> None:
        """Until a reference has depths, each frame is triangulated in a new unit."""
        self._had_depths, self._has_depths = self._has_depths, not lacks_depths(reference.frame)
        if not (self._has_depths and self.is_arbitrary):
            position = state.relative_pose(-1, reference.slot)[0][:3, 3]
            self._origin = position, state.seconds[reference.slot]

    def add_drift(self, state: State, has_accelerometer: bool) -> None:
        """The window hands its scale from keyframe to keyframe, with errors that it cannot see."""
        sigma = _ARBITRARY_DRIFT if self.is_arbitrary else _DRIFT
        if has_accelerometer:
            problem, (before, now) = self._window.problem(state), state.slots[-3:-1]
            parallax = landmarks.compare_views(problem, before, now)[0]
            noise = math.sqrt(landmarks.typical_landmark(problem, now)[0])
            sigma = min(_INERTIAL_DRIFT * noise / (parallax + 1e-9), _DRIFT / 2)
        _widen(state, sigma)

    def measure_ground(
        self,
        state: State,
        tracked: TrackedFrame,
        world: Consensus,
        height_m: float,
        base_from_camera: np.ndarray,
        is_known: bool,
    ) -> bool:
        """Returns whether the ground was found."""
        points = np.column_stack([tracked.tracks.now[:, :2], world.depths])[world.inliers]
        if not is_known:  # the back of a truck that keeps pace passes for a road far below
            points = points[points[:, 2] > _FAR_SHARE * np.sort(points[:, 2])[-MIN_INLIERS]]
        direction = world.step[:3, 3] @ world.step[:3, :3]
        if not (ground := measure_scale(points, direction, height_m, base_from_camera)):
            return False
        if not is_known:
            if not ground.is_clear:
                return False
            self._rescale(state, ground.factor)
            world.depths[:] /= ground.factor, ground.factor**2
            ground = ground._replace(factor=1.0)
        # A wall or a roof may pass for the road, so a measurement that disagrees counts less.
        slots = tracked.reference.slot, state.slots[-1]
        jacobian, residual = factors.scale_factor(state, slots, ground, is_ground=True)
        chi_squared = float(residual[0] ** 2 / (1 + state.covariance_of(jacobian)[0, 0]))
        weight = 1 / math.sqrt(1 + (chi_squared / 9) ** 2)
        state.update(PRIOR, weight * jacobian, weight * residual)
        if weight < 0.5:  # either may be wrong, so the variance grows until they agree
            _widen(state, ground.sigma)
        return True

    def hold(self, state: State, reference: Reference, world: Consensus) -> factors.Factor | None:
        """The gauge factor that keeps the present unit, once there are depths to have one."""
        inverse_depth, variance = world.depths[world.inliers].T
        triangulated = np.count_nonzero(inverse_depth**2 > SIGNIFICANT_DEPTH * variance)
        if triangulated < MIN_INLIERS and not self.is_arbitrary:
            return None
        self.is_arbitrary, self.is_metric, self.has_moved = True, False, True
        slots = state.slots[0], state.slots[-2]  # what has been published stays put
        if not self._has_depths or slots[0] == slots[1]:
            slots = reference.slot, state.slots[-1]
        return factors.scale_factor(state, slots, _GAUGE)

    def compare_with_gyro(self, state: State, start: float, end: float) -> None:
        """Takes the newest step, between two stamps of the IMU's clock."""
        if len(samples := self._imu.samples(start, end)):
            excess = samples[:, 1:4].mean(axis=0) - state.twists[state.slots[-1], 3:]
            self._excess_rotation += excess * (end - start)
            self._excess_s += end - start

    def align_accelerometer(self, state: State, stamp: float, world: Consensus) -> None:
        """Takes the newest pose, which is at a stamp of the IMU's clock."""
        if self._has_depths and not self._had_depths:
            position, seconds = self._origin
            age_s = state.seconds[state.slots[-1]] - seconds
            self._alignment.rest_at(position, stamp - age_s + 1e-3)
        self._alignment.add(stamp, state.relative_pose(-1, state.slots[-1])[0])
        if not (self.is_arbitrary and self._has_depths):
            return
        samples = self._imu.samples(self._alignment.start, stamp)
        if aligned := self._alignment.solve(samples, state.imu_position):
            # Two views may have taken translation for rotation, which then passed for a bias.
            bias = state.values[GYRO_BIAS : GYRO_BIAS + 3]
            unexplained = math.hypot(*(self._excess_rotation - bias * self._excess_s))
            drift.add_rotation(state, unexplained / math.sqrt(3))
            self._rescale(state, aligned.factor)
            world.depths[:] /= aligned.factor, aligned.factor**2
            self._imu.set_gravity(state, aligned.gravity)
            speed_mps = math.hypot(*state.twists[state.slots[-1], :3])
            state.reset(VELOCITY, np.full(3, _SPEED_SIGMA + _SPEED_SHARE * speed_mps))
            slots = state.slots[0], state.slots[-1]
            state.update(PRIOR, *factors.scale_factor(state, slots, _GAUGE))
            _widen(state, aligned.sigma)
            self._window.optimize(state)

    def _rescale(self, state: State, factor: float) -> None:
        state.retract((factor - 1) * state.scale_direction())
        state.twists[:, :3] *= factor
        self._window.landmarks[:, pose_solver.INVERSE_DEPTH] /= factor
        if self.has_moved:
            _forget_poses(state)
            speed_mps = math.hypot(*state.twists[state.slots[-1], :3])
            position, seconds = self._origin
            moved = factor * (state.poses[ANCHOR_POSE, :3, 3] - position)
            self._trajectory.resume_in_metres(state, speed_mps, (moved, seconds))
        self.set_metric()


def _widen(state: State, sigma: float) -> None:
    direction = state.scale_direction() * sigma
    state.covariances += direction[:, None] * direction


def _forget_poses(state: State) -> None:
    """What the prior knew of them was in another unit."""
    velocity, rate = state.twists[state.slots[-1]].reshape(2, 3)
    velocity = state.camera_poses[state.slots[-1], :3, :3] @ (
        velocity + np.cross(rate, state.imu_position)
    )
    state.values[VELOCITY : VELOCITY + 3], speed = velocity, math.hypot(*velocity)
    extent = np.abs(state.camera_poses[state.slots, :3, 3]).max()
    for slot in state.slots[1:]:
        state.reset(CLONES + 6 * slot, np.repeat([10 * extent + 1, 0.5], 3))
    state.reset(VELOCITY, np.repeat([speed / 2 + 1, INITIAL_RATE_SIGMA], 3))
    state.transform(BODY, np.eye(6, state.size, CLONES + 6 * state.slots[-1]))
    state.means[POSTERIOR] = 0.0
