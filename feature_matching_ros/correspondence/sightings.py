"""One checked `objects` table, with its stamp."""

import dataclasses

import numpy as np

from feature_matching_ros.correspondence.view import View, check_count
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.stamps import check_stamp
from feature_matching_ros.vehicles.objects import APPEARANCE_SIZE

MAX_SPEED_MPS = 300.0
SIZE_SIGMA_M = 0.25  # of a detector's length, width and height, which it does not state
_VELOCITY_SIGMA_MPS = 1.0
_UNKNOWN_VELOCITY_SIGMA_MPS = 10.0


@dataclasses.dataclass(frozen=True)
class Sighting:
    """One vehicle's objects at one time, in its base frame. Make one with `Sighting.of`."""

    stamp: float
    rows: np.ndarray  # of OBJECT: those with a position
    view: View
    velocities: np.ndarray  # n x 2, in m/s; NaN where unknown
    is_tracked: bool  # an id means the same object in the next table

    @classmethod
    def of(
        cls,
        stamp: float,
        objects: np.ndarray,
        sizes_m: np.ndarray | None = None,
        is_tracked: bool = True,
    ) -> "Sighting":
        """From a stamp in seconds and rows of OBJECT.

        Leaves out rows whose position is NaN, and raises InputError for other bad values.

        `sizes_m`, (n, 3), replace the appearance of objects from a 3D detector.
        """
        check_stamp(stamp)
        check_count(len(objects))
        if objects.dtype["appearance"].shape != (APPEARANCE_SIZE,):
            length = objects.dtype["appearance"].shape[0]
            raise InputError(f"the appearance has {length} values, not {APPEARANCE_SIZE}")
        has_position = ~(np.isnan(objects["x"]) | np.isnan(objects["y"]))
        rows = objects[has_position]
        if len(set(rows["track_id"].tolist())) < len(rows):
            raise InputError("two objects have the same track id")
        velocities = _columns(rows, "velocity_x", "velocity_y")
        if (np.abs(velocities) > MAX_SPEED_MPS).any():
            raise InputError(f"one velocity is over {MAX_SPEED_MPS:g} m/s")
        positions = _columns(rows, "x", "y", "z")
        positions[np.isnan(positions)] = 0
        covariances = _columns(rows, *(f"covariance_{axes}" for axes in ("xx", "xy", "xy", "yy")))
        attributes = rows["appearance"], rows["appearance_sigma"]
        if sizes_m is not None:
            attributes = sizes_m[has_position], np.full(len(rows), SIZE_SIGMA_M)
        view = View.of(positions, covariances.reshape(-1, 2, 2), *attributes)
        return cls(stamp, rows, view, velocities, is_tracked)

    def view_at(self, stamp: float) -> View:
        """Where the objects are at another time, in their observer's frame of that time."""
        elapsed_s = stamp - self.stamp
        if elapsed_s == 0:
            return self.view
        is_unknown = np.isnan(self.velocities).any(axis=1)
        positions = self.view.positions.copy()
        positions[~is_unknown, :2] += elapsed_s * self.velocities[~is_unknown]
        sigmas = elapsed_s * np.where(is_unknown, _UNKNOWN_VELOCITY_SIGMA_MPS, _VELOCITY_SIGMA_MPS)
        covariances = self.view.covariances + sigmas[:, None, None] ** 2 * np.eye(2)
        return dataclasses.replace(self.view, positions=positions, covariances=covariances)


def _columns(rows: np.ndarray, *names: str) -> np.ndarray:
    return np.array([rows[name] for name in names], float).T
