"""Which frames the window keeps, and which one the next frame is matched with."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry import calibration_states
from feature_matching_ros.odometry.state import LINEAR_ANGLE, State
from feature_matching_ros.odometry.visual import landmarks, pose_solver
from feature_matching_ros.odometry.visual.frame import Correspondences, Frame, read_frame
from feature_matching_ros.odometry.visual.frozen import FROZEN
from feature_matching_ros.odometry.visual.moving_objects import Scene
from feature_matching_ros.odometry.visual.reprojection import DEPTH_WEIGHT
from feature_matching_ros.odometry.visual.sampling import MIN_INLIERS
from feature_matching_ros.odometry.visual.window import MAX_LANDMARKS, Window
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.tracking.tracker import BRIDGE_S, MATCH, TOO_FEW_KEYPOINTS

_KEYFRAME_PARALLAX = 0.02  # radians
_KEYFRAME_SHARE = 0.5  # of the landmarks, which must have been seen in the last keyframe
_KEYFRAME_S = 1.0
_LARGEST_KNOCK = 0.04  # radians
_CLEAR_SIGMAS = 13.0


class Reference(NamedTuple):
    """The frame that the next one is matched with: usually the newest."""

    frame: Frame
    slot: int


class TrackedFrame(NamedTuple):
    """The present frame, its tracks from the reference, and which of them are the world."""

    frame: Frame
    reference: Reference
    tracks: Correspondences
    scene: Scene


class Keyframes:
    def __init__(self, window: Window, first: Reference) -> None:
        self.reference, self.slots = first, [first.slot]
        self._window, self._wants_keyframe = window, False

    def promote_reference(self, state: State, tracked: TrackedFrame, was_tracking: bool) -> bool:
        """The reference becomes a keyframe if it has parallax, or if the view has changed."""
        (frame, reference, tracks, scene), window, depth_jump = tracked, self._window, 0.0
        if reference.slot in self.slots:
            return False
        if world := scene.world:
            offset = landmarks.depth_offset(
                reference.frame, frame, tracks, world.inliers, world.depths
            )
            depth_jump = offset * (window.baseline_m or 1.0)
            depth_jump *= abs(depth_jump) < _LARGEST_KNOCK
            is_due = self._wants_keyframe or depth_jump or lacks_depths(reference.frame)
            if not (is_due or self._has_lost_landmarks(reference, tracks.old_rows[world.inliers])):
                return False
        else:
            waited_s = state.seconds[reference.slot] - state.seconds[self.slots[-1]]
            goes_blank = len(frame.scores) < TOO_FEW_KEYPOINTS <= len(reference.frame.scores)
            if not (was_tracking or goes_blank or waited_s > _KEYFRAME_S):
                return False
        self.slots.append(reference.slot)
        if len(self.slots) > len(state.seconds) - 2:
            window.marginalize_oldest(state, reference.slot)
            del self.slots[0]
        if depth_jump:
            window.forget_depths(state, reference.frame, reference.slot)
            calibration_states.reopen_stereo_yaw(state, depth_jump)
            window.correct(state, frame, state.slots[-1])
        return True

    def note_motion(self, parallax: float, moving_s: float) -> None:
        """Of the present frame, since the last keyframe."""
        self._wants_keyframe = parallax > _KEYFRAME_PARALLAX or moving_s > _KEYFRAME_S

    def advance(self, state: State, tracked: TrackedFrame) -> None:
        """Chooses the next reference, and drops the frame before unless it is a keyframe."""
        previous = state.slots[-2]
        self._wants_keyframe |= tracked.scene.world is None
        self.reference = self._next_reference(state, tracked)
        if previous not in self.slots:
            self._window.drop(state, previous, self.reference.slot)

    def has_lost_rotation(self, state: State) -> bool:
        """Whether a gap that no track can bridge has left it too uncertain for a linear filter."""
        if self.reference.slot != state.slots[-1]:
            return False
        jacobian = state.relative_pose(state.slots[0], state.slots[-1])[1][3:]
        return bool(state.covariance_of(jacobian).diagonal().max() > LINEAR_ANGLE**2)

    def restart(self, state: State, frame: Frame | None = None) -> None:
        """Keeps only the newest pose. Tracks go on only if its frame is given."""
        newest = state.slots[-1]
        self._window.hosts[:] = -1
        for old in state.slots[:-1]:
            state.drop_clone(old)
        self.reference = Reference(frame or read_frame(np.empty(0, MATCH)), newest)
        self.slots = [newest]

    def _has_lost_landmarks(self, reference: Reference, rows: np.ndarray) -> bool:
        shared = self._window.count_observed(reference.frame.landmarks[rows], self.slots[-1])
        return shared < _KEYFRAME_SHARE * min(len(rows), MAX_LANDMARKS)

    def _next_reference(self, state: State, tracked: TrackedFrame) -> Reference:
        """The old one stays through blank or frozen frames, and while mono gathers parallax."""
        (frame, reference, tracks, scene), slot = tracked, state.slots[-1]
        if scene.world is None and reference.slot in self.slots:
            is_recent = state.seconds[slot] - state.seconds[reference.slot] < BRIDGE_S
            if scene.cause == FROZEN or (is_recent and len(frame.scores) < TOO_FEW_KEYPOINTS):
                return reference
        state.measure_twist()
        self._window.correct(state, frame, slot)
        if world := scene.world:
            problem = self._window.problem(state)
            landmarks.refine_points(problem, frame, tracks.rows, world.inliers, world.depths)
            if lacks_depths(reference.frame) and lacks_depths(frame):
                if np.count_nonzero(world.inliers) > _KEYFRAME_SHARE * len(frame.scores) / 2:
                    return reference
                self._window.correct(state, frame, slot)  # such depths are mostly noise
        return Reference(frame, slot)


def lacks_depths(frame: Frame) -> bool:
    return _count_depths(frame) < 2 * MIN_INLIERS


@kernel
def _count_depths(frame: Frame) -> int:
    """Those that were measured, or triangulated from parallax far above the noise."""
    count = 0
    for index in range(len(frame.points)):
        inverse_depth = frame.points[index, pose_solver.INVERSE_DEPTH]
        sigma = np.sqrt(frame.points[index, pose_solver.DEPTH_VARIANCE])
        count += (
            frame.observations[index, DEPTH_WEIGHT] > 0 or inverse_depth > _CLEAR_SIGMAS * sigma
        )
    return count
