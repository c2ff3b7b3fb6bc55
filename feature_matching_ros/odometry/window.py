"""The last few keyframes' sightings of each track, and the landmarks that they add up to."""

import dataclasses
from typing import NamedTuple

import numpy as np

from feature_matching_ros.odometry.landmarks import (
    LANDMARK_ROWS,
    RUN,
    SIGHTING_ROWS,
    UNMEASURED,
    compared,
    moved,
    narrowed,
    padded,
    sighting_at,
)
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import store, where

_TRACK_WANDER = 0.5  # the share of a sighting's variance that stays in its track for good
# Depths from parallax alone share their steps' errors. Taken at their word, they would pass those
# on to every later step.
TRIANGULATION_SIGMA = 0.05


class Links(NamedTuple):
    """The tracks that a frame shares with the last keyframe, a column each."""

    rows: np.ndarray  # of the frame's matches
    standing: np.ndarray
    is_measured: np.ndarray  # whether a sensor gave its depth in the keyframe
    landmarks: np.ndarray
    seen: np.ndarray


@dataclasses.dataclass(frozen=True)
class Window:
    """Its columns are the newest keyframe's matches, and its landmarks are in that frame."""

    track_ids: np.ndarray
    standing: np.ndarray  # as in `consensus`
    sightings: np.ndarray  # keyframes x SIGHTING_ROWS x columns, oldest first
    steps: np.ndarray  # each keyframe from the one before it; the first is not used
    landmarks: np.ndarray

    @classmethod
    def of(
        cls, track_ids: np.ndarray, standing: np.ndarray, sightings: np.ndarray, steps: np.ndarray
    ) -> "Window":
        return cls(track_ids, standing, sightings, steps, _fuse(sightings, steps))

    def advanced(
        self,
        track_ids: np.ndarray,
        standing: np.ndarray,
        seen: np.ndarray,
        continued: np.ndarray,
        current_from_keyframe: np.ndarray,
        length: int,
    ) -> "Window":
        """With a new keyframe. `continued` has each track's old column, or -1 to start afresh."""
        first = max(len(self.steps) + 1 - length, 0)
        sightings = _carry(self.sightings[first:], continued, seen)
        steps = np.concatenate([self.steps[first:], current_from_keyframe[None]])
        return Window.of(track_ids, standing, sightings, steps)

    def newest(self) -> "Window":
        """The last keyframe alone."""
        return Window.of(self.track_ids, self.standing, self.sightings[-1:], self.steps[-1:])

    def links(self, columns: np.ndarray, seen: np.ndarray) -> Links:
        """`columns` has this window's column of each row of a frame's matches, or -1."""
        return _gather(columns, self.standing, self.sightings[-1], self.landmarks, seen)

    def scaled(self, factor: float) -> "Window":
        """The same scene, this many times larger: for one camera, which measures no depth."""
        steps = self.steps.copy()
        steps[:, :3, 3] *= factor
        return Window.of(self.track_ids, self.standing, self.sightings, steps)


def read_sightings(matches: np.ndarray, depth_offset: float) -> np.ndarray:
    """Rows that are no sane measurement become unmeasured."""
    seen = np.zeros((SIGHTING_ROWS, padded(len(matches))))
    seen[3:] = UNMEASURED
    _read(matches, depth_offset, seen)
    return seen


@kernel
def _read(matches: np.ndarray, depth_offset: float, seen: np.ndarray) -> None:
    for index in range(len(matches)):
        row = matches[index]
        if abs(row["x"]) + abs(row["y"]) < 100 and 1e-7 < row["sigma"] < 1:
            seen[0, index], seen[1, index], seen[3, index] = row["x"], row["y"], row["sigma"] ** 2
            if abs(row["inverse_depth"]) < 100 and 1e-7 < row["inverse_depth_sigma"] < 1:
                seen[2, index] = row["inverse_depth"] + depth_offset
                seen[4, index] = row["inverse_depth_sigma"] ** 2


@kernel
def link(old_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where each track id is among the old ones, or -1."""
    size = 16
    while size < 4 * len(old_ids):
        size *= 2
    table = np.full(size, -1, np.int32)
    for old in range(len(old_ids)):
        table[_slot(table, old_ids, old_ids[old])] = old
    columns = np.empty(len(ids), np.int64)
    for index in range(len(ids)):
        columns[index] = table[_slot(table, old_ids, ids[index])]
    return columns


@kernel
def _slot(table: np.ndarray, old_ids: np.ndarray, track_id: int) -> int:
    slot = (int(track_id) * 0x61C88647 >> 12) & (len(table) - 1)  # Fibonacci hashing
    while table[slot] >= 0 and old_ids[table[slot]] != track_id:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _gather(
    columns: np.ndarray,
    standing: np.ndarray,
    last_seen: np.ndarray,
    landmarks: np.ndarray,
    seen: np.ndarray,
) -> Links:
    rows, count = np.empty(len(columns), np.int64), 0
    for row in range(len(columns)):
        rows[count] = row
        count += columns[row] >= 0 and max(seen[3, row], landmarks[3, columns[row]]) < 1
    size = padded(count)
    links = Links(
        rows[:count],
        np.empty(count, np.int8),
        np.empty(count, np.bool_),
        np.zeros((LANDMARK_ROWS, size)),
        np.zeros((SIGHTING_ROWS, size)),
    )
    for index in range(count):
        row = rows[index]
        links.standing[index] = standing[columns[row]]
        links.is_measured[index] = last_seen[4, columns[row]] < 1
        for number in range(LANDMARK_ROWS):
            links.landmarks[number, index] = landmarks[number, columns[row]]
        for number in range(SIGHTING_ROWS):
            links.seen[number, index] = seen[number, row]
    return links


@kernel
def _carry(sightings: np.ndarray, continued: np.ndarray, seen: np.ndarray) -> np.ndarray:
    frames, columns = len(sightings), seen.shape[1]
    carried = np.empty((frames + 1, SIGHTING_ROWS, columns))
    for row in range(SIGHTING_ROWS):
        for frame in range(frames):
            source, target = sightings[frame, row], carried[frame, row]
            for column in range(columns):
                old = continued[column] if column < len(continued) else -1
                target[column] = source[old] if old >= 0 else UNMEASURED * (row >= 3)
        for column in range(columns):
            carried[frames, row, column] = seen[row, column]
    return carried


@kernel
def _fuse(sightings: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Filters each track from its oldest sighting to its newest."""
    columns = sightings.shape[2]
    landmarks = np.empty((LANDMARK_ROWS, columns))
    for column in range(0, columns, RUN):
        mean, noise = sighting_at(sightings, 0, column)
        zero = noise[0] * 0.0
        covariance = noise[0], zero, zero, noise[1], zero, noise[2]
        for frame in range(1, len(steps)):
            was_seen = noise[0] < UNMEASURED
            mean, (xx, xy, xz, yy, yz, zz), _ = moved(mean, covariance, steps[frame])
            seen, noise = sighting_at(sightings, frame * SIGHTING_ROWS, column)
            wander = noise[0] * _TRACK_WANDER
            covariance = xx + wander, xy, xz, yy + wander, yz, zz
            _, weight, (x, y, z) = compared(mean, covariance, seen, noise)
            xx, xy, xz, yy, yz, zz = narrowed(covariance, weight, noise)
            mean = (
                where(was_seen, x, seen[0]),
                where(was_seen, y, seen[1]),
                where(was_seen, z, seen[2]),
            )
            covariance = (
                where(was_seen, xx, noise[0]),
                where(was_seen, xy, 0.0),
                where(was_seen, xz, 0.0),
                where(was_seen, yy, noise[1]),
                where(was_seen, yz, 0.0),
                where(was_seen, zz, noise[2]),
            )
        shared = where(noise[2] < UNMEASURED, 0.0, mean[2] * TRIANGULATION_SIGMA)
        for row, values in enumerate(mean + covariance):
            store(landmarks, row * columns + column, values)
        store(landmarks, (LANDMARK_ROWS - 1) * columns + column, covariance[5] + shared * shared)
    return landmarks
