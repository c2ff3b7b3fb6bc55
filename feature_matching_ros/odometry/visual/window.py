"""Sliding-window bundle adjustment: landmarks, observations and marginalisation."""

import numpy as np

from feature_matching_ros.odometry.error_state import CAMERA
from feature_matching_ros.odometry.state import POSTERIOR, PRIOR, State
from feature_matching_ros.odometry.visual import camera_model, landmarks, reprojection
from feature_matching_ros.odometry.visual.frame import Frame, correct_points
from feature_matching_ros.odometry.visual.reprojection import DEPTH_WEIGHT, WEIGHT, Problem
from feature_matching_ros.optimization import kalman

MAX_LANDMARKS = 150  # in one frame; more add little, since their errors are not independent
_MAX_ITERATIONS = 4
# Between two frames, errors that the window models count as noise.
_CONSENSUS_SIGMA = 0.0004
# The front end's variances are scaled by what the residuals show (variance component estimation).
# A depth's error mostly repeats along its track and leaves no residual, so it is never scaled down.
_LEAST_NOISE, _MOST_NOISE = (0.25, 1.0), 50.0
_NOISE_ADAPTATION, _PRIOR_RESIDUALS = 0.15, 20
_CAUCHY_MEAN = 0.64  # of the weighted chi squared a degree of freedom, under Gaussian noise


class Window:
    def __init__(self, slots: int) -> None:
        rows = 4 * MAX_LANDMARKS
        self.observations = np.zeros((rows, slots, reprojection.OBSERVATION_COLUMNS))
        self.landmarks = np.zeros((rows, reprojection.LANDMARK_COLUMNS))
        self.hosts = np.full(rows, -1)
        self.baseline_m = 0.0
        self.noise: tuple[float, ...] = 1.0, 1.0  # factors on the images' and depths' variances

    def problem(self, state: State) -> Problem:
        image_noise, depth_noise = self.noise
        return Problem(
            self.observations,
            self.landmarks,
            self.hosts,
            state.camera_poses,
            state.twists,
            state.values[CAMERA:],
            self.baseline_m,
            1 / image_noise,
            1 / depth_noise,
        )

    def correct(self, state: State, frame: Frame, slot: int) -> None:
        """Fills in a frame's points."""
        image_noise, depth_noise = self.noise
        offset_variance = float(state.variances[POSTERIOR, CAMERA + camera_model.STEREO_YAW])
        offset_variance /= (self.baseline_m or 1.0) ** 2
        noise = image_noise, _CONSENSUS_SIGMA**2 / 2, depth_noise, 4 * offset_variance
        correct_points(frame, state.values[CAMERA:], state.twists, slot, self.baseline_m, noise)

    def count_observed(self, chosen: np.ndarray, slot: int) -> int:
        return int(np.count_nonzero(self.observations[chosen[chosen >= 0], slot, WEIGHT]))

    def optimize(self, state: State, extra: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """Gauss-Newton from the prior. `extra` is a linear factor that the prior must not keep."""
        chosen = np.flatnonzero(self.hosts >= 0)
        for _ in range(_MAX_ITERATIONS):
            jacobian, residual, statistics = self._linearize(state, chosen, with_refit=True)
            state.means[POSTERIOR] = state.means[PRIOR]
            state.covariances[POSTERIOR] = state.covariances[PRIOR]
            if extra:
                state.update(POSTERIOR, *extra)
            state.update(POSTERIOR, jacobian, residual)
            error = state.means[POSTERIOR].copy()
            state.retract(error)
            extra = extra and (extra[0], extra[1] - extra[0] @ error)
            change = jacobian @ error[CAMERA:]
            if change @ change <= statistics[0, 1]:  # under a sigma, in the typical residual
                break
        self.noise = tuple(map(_adapted, self.noise, statistics.tolist(), _LEAST_NOISE))

    def marginalize(self, state: State, chosen: np.ndarray, live_slot: int) -> None:
        """Moves the chosen landmarks' observations into the prior.

        Those hosted in `live_slot` go on from their observation there. A track's error is mostly a
        random walk, for which that shared observation counts nothing twice.
        """
        if not len(chosen):
            return
        jacobian, residual, _ = self._linearize(state, chosen, with_refit=False)
        state.update(PRIOR, jacobian, residual)
        landmarks.keep_only_in(self.observations, self.hosts, chosen, live_slot)

    def marginalize_oldest(self, state: State, live_slot: int) -> None:
        oldest = state.slots[0]
        self.marginalize(
            state, landmarks.leaving(self.problem(state), oldest, live_slot), live_slot
        )
        self.drop(state, oldest, live_slot)

    def forget_depths(self, state: State, frame: Frame, slot: int) -> None:
        """After a knock, earlier depths must not share a calibration with later ones."""
        self.marginalize(state, np.flatnonzero(self.hosts >= 0), slot)
        self.observations[:, :, DEPTH_WEIGHT] = frame.observations[:, DEPTH_WEIGHT] = 0.0

    def drop(self, state: State, slot: int, live_slot: int) -> None:
        others = np.array([other for other in state.slots if other != slot])
        landmarks.drop_slot(self.problem(state), slot, others, live_slot)
        state.drop_clone(slot)

    def _linearize(
        self, state: State, chosen: np.ndarray, with_refit: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        system, statistics = reprojection.linearize(
            self.problem(state), chosen, state.size - CAMERA, with_refit
        )
        return *kalman.square_root(system, reprojection.RESIDUAL), statistics


def _adapted(noise: float, sums: list[float], least: float) -> float:
    """`sums` are those of the weighted chi squared and of its degrees of freedom."""
    ratio = (sums[0] + _PRIOR_RESIDUALS) / (_CAUCHY_MEAN * max(sums[1], 0) + _PRIOR_RESIDUALS)
    return min(max(noise * ratio**_NOISE_ADAPTATION, least), _MOST_NOISE)
