"""The estimate and its uncertainty, with a camera pose for each frame of the sliding window."""

import numpy as np

from feature_matching_ros.odometry import error_state
from feature_matching_ros.odometry.error_state import CAMERA, CLONES, FIRST_CLONE_POSE
from feature_matching_ros.odometry.visual.pose_solver import twist_between
from feature_matching_ros.optimization import kalman

# The prior holds what has been marginalised: the motion, and the tracks that have left the window.
# The posterior adds the window's tracks, which are linearised again at each frame.
PRIOR, POSTERIOR = 0, 1
LINEAR_ANGLE = 0.2  # radians: the largest sigma of a rotation that can be linearised
_MUTABLE = "poses", "values", "means", "covariances", "twists", "seconds", "slots"


class State:
    """`poses` and `values` are the estimate. Both Gaussians are of the error from it."""

    def __init__(self, slots: int) -> None:
        self.size = CAMERA + -(-(CLONES - CAMERA + 6 * slots) // kalman.BLOCK) * kalman.BLOCK
        self.poses = np.tile(np.eye(4), (FIRST_CLONE_POSE + slots, 1, 1))
        self.values = np.zeros(CLONES)
        self.means, self.covariances = np.zeros((2, self.size)), np.zeros((2, self.size, self.size))
        self.twists = np.zeros((slots, 6))  # of each slot's camera, in its own frame
        self.seconds = [0.0] * slots  # of each slot, on a clock that never jumps
        self.slots: list[int] = []  # those in use, oldest first
        self.imu_position = np.zeros(3)  # the body's origin in the camera frame
        self.considered = np.arange(0)  # states that count as uncertain, but are not corrected
        self.is_scale_free = False  # the camera measures no depths
        self.body_time_offset_s = 0.0  # the estimate of TIME_OFFSET that the body was moved to

    def copy(self) -> "State":
        other = State.__new__(State)  # `copy.copy` takes longer than the arrays do
        vars(other).update(vars(self), **{name: vars(self)[name].copy() for name in _MUTABLE})
        return other

    @property
    def camera_poses(self) -> np.ndarray:
        return self.poses[FIRST_CLONE_POSE:]

    @property
    def variances(self) -> np.ndarray:
        """Both diagonals, as a view that can be written."""
        return self.covariances.reshape(2, -1)[:, :: self.size + 1]

    def relative_pose(self, first_slot: int, second_slot: int) -> tuple[np.ndarray, np.ndarray]:
        """`first_from_second` and the Jacobian of its twist. Slot -1 is the first frame of all."""
        return error_state.relative_pose(self.poses, first_slot, second_slot, self.size)

    def covariance_of(self, jacobian: np.ndarray) -> np.ndarray:
        return kalman.project(self.covariances[POSTERIOR], jacobian)

    def transform(self, first: int, jacobian: np.ndarray) -> None:
        kalman.transform(self.means, self.covariances, first, jacobian)

    def retract(self, error: np.ndarray) -> None:
        """Moves the estimate, and with it the point of linearisation. The prior stays put."""
        before = self.scale_direction() if self.is_scale_free else None
        error_state.retract(self.poses, self.values, error)
        self.means[PRIOR] -= error
        self.means[POSTERIOR] = 0.0
        if before is not None:
            prior = self.means[PRIOR], self.covariances[PRIOR]
            error_state.follow_scale_direction(*prior, before, self.scale_direction())

    def update(self, which: int, jacobian: np.ndarray, residual: np.ndarray) -> float:
        """Applies a whitened measurement to one Gaussian, and returns its chi squared."""
        mean, covariance = self.means[which], self.covariances[which]
        return kalman.update(mean, covariance, jacobian, residual, self.considered)

    def reset(self, first: int, sigmas: np.ndarray) -> None:
        """Makes some states independent of all others, centred on their present estimate."""
        chosen = slice(first, first + len(sigmas))
        self.covariances[:, chosen] = self.covariances[:, :, chosen] = self.means[:, chosen] = 0.0
        self.variances[:, chosen] = np.square(sigmas)

    def camera_jacobian(self, slot: int) -> np.ndarray:
        """Writes the present camera pose into a slot, and returns its Jacobian."""
        return error_state.clone_camera(self.poses, self.values, slot, self.imu_position, self.size)

    def free_slot(self) -> int:
        return next(slot for slot in range(len(self.seconds)) if slot not in self.slots)

    def add_clone(self, seconds: float) -> None:
        slot = self.free_slot()
        self.transform(CLONES + 6 * slot, self.camera_jacobian(slot))
        self.seconds[slot] = seconds
        self.twists[slot] = self.twists[self.slots[-1]] if self.slots else 0.0
        self.slots.append(slot)

    def measure_twist(self) -> None:
        """Sets the newest clone's twist from its step."""
        before, newest = self.slots[-2:]
        twist = twist_between(self.camera_poses[before], self.camera_poses[newest])
        self.twists[newest] = twist / (self.seconds[newest] - self.seconds[before])
        if len(self.slots) == 2:  # the first frame has no step of its own
            self.twists[before] = self.twists[newest]

    def drop_clone(self, slot: int) -> None:
        """In covariance form, marginalising a state is forgetting it."""
        was_oldest = slot == self.slots[0]
        self.slots.remove(slot)
        if was_oldest:
            self.move_origin()
        else:
            self.reset(CLONES + 6 * slot, np.zeros(6))

    def move_origin(self) -> None:
        slots = np.array(self.slots)
        self.transform(0, error_state.move_origin(self.poses, self.values, slots, self.size))
        # The window cannot correct these later, so they keep what it knows now.
        self.means[PRIOR, self.considered[self.considered < error_state.BODY]] = 0.0

    def scale_direction(self) -> np.ndarray:
        """The error that makes the window and the speed larger by a share of one."""
        return error_state.scale_direction(self.poses, self.values, np.array(self.slots), self.size)
