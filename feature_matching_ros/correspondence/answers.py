"""The result for one frame: the pairs, its pose, and the objects that only it sees."""

import dataclasses

import numpy as np

from feature_matching_ros.correspondence.peer_motion import PeerMotion
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.geometry.poses import pose_from, rotation_from_vector, transform
from feature_matching_ros.vehicles.objects import OBJECT

CORRESPONDENCE = np.dtype(
    [("track_id", np.uint32), ("peer_track_id", np.uint32), ("probability", np.float32)]
)
# Both vehicles are assumed to be on one plane. Roads deviate from that by about this much.
_HEIGHT_SIGMA_M = 0.5
_TILT_SIGMA_RAD = 0.05


@dataclasses.dataclass(frozen=True)
class Answer:
    """`pairs` are rows of CORRESPONDENCE, and `unseen` rows of OBJECT in our base frame."""

    state: str  # "matched", "carried", "unmatched" or "no_peer"
    cause: str = ""  # why there is no match
    pairs: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, CORRESPONDENCE))
    unseen: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, OBJECT))
    base_from_peer: np.ndarray | None = None  # 4x4
    covariance: np.ndarray | None = None  # 6x6
    warning: str = ""  # what was wrong with a table of the peer's that had to be skipped


def spatial_pose(motion: PeerMotion, height_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The 4x4 pose and its 6x6 covariance."""
    x, y, yaw = motion.state[:3].tolist()
    covariance = np.diag(np.square([0, 0, _HEIGHT_SIGMA_M, _TILT_SIGMA_RAD, _TILT_SIGMA_RAD, 0]))
    covariance[np.ix_((0, 1, 5), (0, 1, 5))] = motion.covariance[:3, :3]
    return pose_from(rotation_from_vector(np.array([0, 0, yaw])), (x, y, height_m)), covariance


def in_our_frame(
    theirs: Sighting, chosen: np.ndarray, motion: PeerMotion, base_from_peer: np.ndarray
) -> np.ndarray:
    """Some of the peer's rows at the motion's stamp, with the pose's uncertainty added."""
    rows, view = theirs.rows[chosen], theirs.view_at(motion.stamp)
    positions = transform(base_from_peer, view.positions[chosen])
    rotation = base_from_peer[:2, :2]
    jacobians = np.zeros((len(rows), 2, 3))
    jacobians[:, :, :2] = np.eye(2)
    jacobians[:, :, 2] = (positions[:, 1::-1] - motion.state[1::-1]) * (-1, 1)
    covariances = rotation @ view.covariances[chosen] @ rotation.T
    covariances += jacobians @ motion.covariance[:3, :3] @ jacobians.transpose(0, 2, 1)
    velocities = theirs.velocities[chosen] @ rotation.T + jacobians @ motion.state[3:]
    rows["x"], rows["y"], rows["z"] = positions.T
    rows["covariance_xx"], rows["covariance_xy"] = covariances[:, 0].T
    rows["covariance_yy"] = covariances[:, 1, 1]
    rows["velocity_x"], rows["velocity_y"] = velocities.T
    for side in ("left", "top", "right", "bottom"):  # they are in no image of ours
        rows[side] = np.nan
    rows["time_to_collision"] = np.nan  # it was with the peer, not with us
    return rows
