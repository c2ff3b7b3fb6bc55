"""One frame's tracks as the estimator holds them, and their correspondences with another's."""

from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry.visual.camera_model import (
    calibration_effect,
    calibration_jacobian,
)
from feature_matching_ros.odometry.visual.pose_solver import POINT_COLUMNS
from feature_matching_ros.odometry.visual.reprojection import (
    DEPTH_WEIGHT,
    OBSERVATION_COLUMNS,
    UNKNOWN_DEPTH_VARIANCE,
    WEIGHT,
)
from feature_matching_ros.support.kernels import inlined, kernel

# A track's score rises by one for each frame in which it fits the world. It falls to MOVING when it
# does not, and to FIXED_IN_IMAGE if it stood still in the image then.
FIXED_IN_IMAGE, MOVING, NEW, STATIC = -4, -3, 0, 2


class Frame(NamedTuple):
    """A row for each row of the matches."""

    track_ids: np.ndarray
    observations: np.ndarray  # as measured, with the columns of `reprojection`
    points: np.ndarray  # corrected for the calibration, with the columns of `pose_solver`
    scores: np.ndarray
    landmarks: np.ndarray  # indices in the window, or -1
    is_stereo: bool


class Correspondences(NamedTuple):
    """The tracks that a frame shares with an earlier one."""

    rows: np.ndarray
    old_rows: np.ndarray
    before: np.ndarray  # points
    now: np.ndarray
    scores: np.ndarray
    flows: np.ndarray  # how far each has moved in the image
    is_stereo: bool


@kernel
def read_frame(matches: np.ndarray) -> Frame:
    """Values that are no sane measurement get no weight."""
    count = len(matches)
    track_ids, observations = np.empty(count, np.uint32), np.zeros((count, OBSERVATION_COLUMNS))
    for index in range(count):
        row = matches[index]
        track_ids[index] = row["track_id"]
        if abs(row["x"]) + abs(row["y"]) < 100 and 1e-7 < row["sigma"] < 1:
            observations[index, 0], observations[index, 1] = row["x"], row["y"]
            observations[index, WEIGHT] = 1 / row["sigma"] ** 2
            if abs(row["inverse_depth"]) < 100 and 1e-7 < row["inverse_depth_sigma"] < 1:
                observations[index, 2] = row["inverse_depth"]
                observations[index, DEPTH_WEIGHT] = 1 / row["inverse_depth_sigma"] ** 2
    points = np.empty((count, POINT_COLUMNS))
    scores, is_stereo = np.zeros(count, np.int8), count > 0 and matches[0]["baseline"] > 0
    return Frame(track_ids, observations, points, scores, np.full(count, -1), is_stereo)


@kernel
def count_depths(frame: Frame) -> tuple[int, int]:
    """How many inverse depths were measured, and how many of them are not exactly zero."""
    measured = nonzero = 0
    for index in range(len(frame.observations)):
        weight = frame.observations[index, DEPTH_WEIGHT]
        measured += weight > 0
        nonzero += weight * frame.observations[index, 2] ** 2 > 0.1
    return measured, nonzero


@kernel
def correct_points(
    frame: Frame,
    calibration: np.ndarray,
    twists: np.ndarray,
    slot: int,
    baseline_m: float,
    noise: tuple[float, float, float, float],
) -> None:
    """`noise` has a factor and an addend for the image's variance, and then for the depth's."""
    observations, points = frame.observations, frame.points
    for index in range(len(points)):
        x, y, inverse_depth = observations[index, 0], observations[index, 1], observations[index, 2]
        of_x, of_y, of_depth = calibration_jacobian(x, y, inverse_depth, twists, slot, baseline_m)
        points[index, 0] = x - calibration_effect(of_x, calibration)
        points[index, 1] = y - calibration_effect(of_y, calibration)
        points[index, 2], points[index, 4] = 0.0, UNKNOWN_DEPTH_VARIANCE
        points[index, 3] = noise[0] / observations[index, WEIGHT] + noise[1]
        if observations[index, DEPTH_WEIGHT] > 0:
            points[index, 2] = inverse_depth - calibration_effect(of_depth, calibration)
            points[index, 4] = noise[2] / observations[index, DEPTH_WEIGHT] + noise[3]


@kernel
def correspond(old: Frame, new: Frame) -> Correspondences:
    old_rows = find_tracks(old.track_ids, new.track_ids)
    rows, count = np.empty(len(old_rows), np.int64), 0
    is_taken = np.zeros(len(old.track_ids), np.bool_)  # a foreign matcher may repeat an id
    for row in range(len(old_rows)):
        before = old_rows[row]
        if before < 0 or is_taken[before]:
            continue
        if min(new.observations[row, WEIGHT], old.observations[before, WEIGHT]) > 0:
            rows[count], old_rows[count], is_taken[before] = row, before, True
            count += 1
    found = Correspondences(
        rows[:count],
        old_rows[:count],
        np.empty((count, POINT_COLUMNS)),
        np.empty((count, POINT_COLUMNS)),
        np.empty(count, np.int8),
        np.empty(count),
        new.is_stereo,
    )
    for index in range(count):
        row, before = rows[index], old_rows[index]
        for column in range(POINT_COLUMNS):
            found.before[index, column] = old.points[before, column]
            found.now[index, column] = new.points[row, column]
        found.scores[index] = old.scores[before]
        across = new.observations[row, 0] - old.observations[before, 0]
        down = new.observations[row, 1] - old.observations[before, 1]
        found.flows[index] = np.sqrt(across * across + down * down)
    return found


@kernel
def find_tracks(old_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where each track id is among the old ones, or -1."""
    size = 16
    while size < 4 * len(old_ids):
        size *= 2
    table = np.full(size, -1)
    for old in range(len(old_ids)):
        table[_bucket(table, old_ids, old_ids[old])] = old
    rows = np.empty(len(ids), np.int64)
    for index in range(len(ids)):
        rows[index] = table[_bucket(table, old_ids, ids[index])]
    return rows


@inlined
def _bucket(table: np.ndarray, old_ids: np.ndarray, track_id: int) -> int:
    bucket = (int(track_id) * 0x61C88647 >> 12) & (len(table) - 1)  # Fibonacci hashing
    while table[bucket] >= 0 and old_ids[table[bucket]] != track_id:
        bucket = (bucket + 1) & (len(table) - 1)
    return bucket
