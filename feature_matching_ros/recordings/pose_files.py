"""Trajectories as text: KITTI's 3x4 matrices, or the stamped poses of TUM and EuRoC."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry.poses import pose_from, quaternion, rotation_from_quaternion
from feature_matching_ros.recordings.text_tables import Row, headed_numbers, read_rows
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole

_KITTI_WIDTH, _TUM_WIDTH, _EUROC_WIDTH = 12, 8, 17
_MAX_STAMP_S = 1e10  # larger stamps are in nanoseconds
_MAX_HEADINGS = 100
_OTHER_COLUMN = re.compile(r"^[vbwa](_|[xyz]$)|vel|bias|twist|acc|cov|std|sigma")
_TUM_COLUMNS = ("stamp", "x", "y", "z", "qx", "qy", "qz", "qw")


class Trajectory(NamedTuple):
    poses: np.ndarray  # (n, 4, 4), in metres
    stamps: np.ndarray | None  # (n,) seconds; KITTI's format has none


def read_poses(path: str | Path) -> Trajectory:
    """Any of the formats, told apart by the length of its rows and by its header."""
    lines = read_rows(path)
    columns, width = _named_columns(lines[:_MAX_HEADINGS])
    headings, rows = headed_numbers(path, lines, {_KITTI_WIDTH, _TUM_WIDTH, _EUROC_WIDTH, width})
    if columns and max(columns) >= rows.shape[1]:
        raise InputError(f"{path} has rows of {rows.shape[1]} values, and a header of {width}")
    if rows.shape[1] != _KITTI_WIDTH or width == _KITTI_WIDTH:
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


def _named_columns(lines: list[Row]) -> tuple[list[int] | None, int]:
    """Where a header puts each of TUM's columns, and its width. Many tools put qw first."""
    for line in lines:
        words = re.sub(r"#|\[.*?\]|\(.*?\)", " ", " ".join(line.cells).lower()).split()  # no units
        for names in (words, words[:_TUM_WIDTH]):
            meanings = [_meaning(name, is_tum=len(names) == _TUM_WIDTH) for name in names]
            if sorted(filter(None, meanings)) == sorted(_TUM_COLUMNS):
                return [meanings.index(name) for name in _TUM_COLUMNS], len(names)
    return None, _TUM_WIDTH


def _meaning(name: str, is_tum: bool) -> str:
    """Of a column that is called like tx, p_x, q_w or pose.orientation.w. Empty for others."""
    if name[-1] not in "xyzw":
        return "stamp" if is_tum or re.search("time|stamp|^t$", name) else ""
    if not is_tum and (_OTHER_COLUMN.search(name) or name in ("index", "yaw")):
        return ""
    return ("q" if re.search("q|orient|rot", name) else "") + name[-1]


def _check_rotations(path: str | Path, errors: np.ndarray) -> None:
    if (wrong := np.flatnonzero(errors > 0.05)).size:
        raise InputError(
            f"{path}: pose {wrong[0] + 1} holds no rotation. A row is a 3x4 matrix, row by row "
            "(KITTI), stamp x y z qx qy qz qw (TUM), or what a header says (EuRoC)"
        )
