"""Trajectories as text: KITTI's 3x4 matrices, or the stamped poses of TUM and EuRoC."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.poses import pose_from, quaternion, rotation_from_quaternion
from feature_matching_ros.recordings.text_tables import read_headed_numbers
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole

_KITTI_WIDTH, _TUM_WIDTH, _EUROC_WIDTH = 12, 8, 17
_MAX_STAMP_S = 1e10  # larger stamps are in nanoseconds
_TUM_COLUMNS = ("stamp", "x", "y", "z", "qx", "qy", "qz", "qw")


class Trajectory(NamedTuple):
    poses: np.ndarray  # (n, 4, 4), in metres
    stamps: np.ndarray | None  # (n,) seconds; KITTI's format has none


def read_poses(path: str | Path) -> Trajectory:
    """Any of the formats, told apart by the length of its rows and by its header."""
    headings, rows = read_headed_numbers(path, (_KITTI_WIDTH, _TUM_WIDTH, _EUROC_WIDTH))
    if rows.shape[1] != _KITTI_WIDTH:
        columns = _named_columns(headings)
        is_euroc = rows.shape[1] == _EUROC_WIDTH
        in_nanoseconds = abs(rows[:, columns[0] if columns else 0]).max() > _MAX_STAMP_S
        if columns is None and in_nanoseconds and not is_euroc:
            raise InputError(
                f"{path} has stamps in nanoseconds, as EuRoC's files do, but no header that says "
                "where qw is: add one, such as `stamp x y z qw qx qy qz`"
            )
        rows = rows[:, columns or ([0, 1, 2, 3, 5, 6, 7, 4] if is_euroc else range(_TUM_WIDTH))]
        if in_nanoseconds or any("[ns]" in cell for cells in headings for cell in cells):
            rows[:, 0] /= 1e9
        _check_rotations(path, np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1))
        tum = [pose_from(rotation_from_quaternion(*row[4:]), row[1:4]) for row in rows]
        return Trajectory(np.array(tum), rows[:, 0])
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3] = rows.reshape(-1, 3, 4)
    rotations = poses[:, :3, :3]
    skewness = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
    _check_rotations(path, skewness + np.abs(np.linalg.det(rotations) - 1))
    return Trajectory(poses, None)


def write_kitti(path: str | Path, poses: np.ndarray) -> None:
    with written_whole(path) as partial:
        np.savetxt(partial, poses[:, :3].reshape(-1, _KITTI_WIDTH) + 0.0, "%.9f")


def write_tum(path: str | Path, poses_by_stamp_ns: Mapping[int, np.ndarray]) -> None:
    with written_whole(path) as partial, partial.open("w") as file:
        for stamp_ns, pose in sorted(poses_by_stamp_ns.items()):
            print(*tum_cells(stamp_ns, pose), file=file)


def tum_cells(stamp_ns: int, pose: np.ndarray) -> list[str]:
    """Stamp, x, y, z, qx, qy, qz, qw. A float would round the stamp."""
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    numbers = (*pose[:3, 3], *quaternion(pose))
    return [f"{seconds}.{nanoseconds:09d}", *(f"{number:.9f}" for number in numbers)]


def _named_columns(headings: list[list[str]]) -> list[int] | None:
    """Where a header puts each of TUM's columns. Many tools put qw first."""
    for cells in headings:
        words = re.sub(r"#|\[.*?\]|\(.*?\)", " ", " ".join(cells).lower()).split()  # no units
        meanings = list(map(_meaning, words[:_TUM_WIDTH]))
        if sorted(meanings) == sorted(_TUM_COLUMNS):
            return [meanings.index(name) for name in _TUM_COLUMNS]
    return None


def _meaning(name: str) -> str:
    """Of a column that is called like tx, p_x, q_w or pose.orientation.w."""
    if name[-1] not in "xyzw":
        return "stamp"
    return ("q" if re.search("q|orient|rot", name) else "") + name[-1]


def _check_rotations(path: str | Path, errors: np.ndarray) -> None:
    if (wrong := np.flatnonzero(errors > 0.05)).size:
        raise InputError(
            f"{path}: pose {wrong[0] + 1} holds no rotation. A row is a 3x4 matrix, row by row "
            "(KITTI), stamp x y z qx qy qz qw (TUM), or what a header says (EuRoC)"
        )
