"""Matches each frame's keypoints to those of the frame before, into tracks."""

import contextlib
import dataclasses
import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from feature_matching_ros.matching.matcher import match
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.kernels import kernel
from feature_matching_ros.support.lanes import load, store
from feature_matching_ros.support.settings import Settings, setting
from feature_matching_ros.tracking.flow import search_boxes
from feature_matching_ros.tracking.guided_search import match_in_boxes
from feature_matching_ros.tracking.gyro import predict_pixels
from feature_matching_ros.tracking.keypoints import DESCRIPTOR_BYTES, KEYPOINT, MAX_KEYPOINTS
from feature_matching_ros.tracking.samples import SampleBuffer
from feature_matching_ros.tracking.subpixel import TEMPLATE, continue_tracks

MATCH = np.dtype(
    [
        ("track_id", "u4"),
        ("age", "u4"),  # how many frames the track was seen in before this one
        ("u", "f4"),
        ("v", "f4"),
        ("previous_u", "f4"),  # NaN on a track's first row
        ("previous_v", "f4"),
        ("x", "f4"),  # these six as in KEYPOINT
        ("y", "f4"),
        ("inverse_depth", "f4"),
        ("sigma", "f4"),
        ("inverse_depth_sigma", "f4"),
        ("baseline", "f4"),
    ]
)

_GUIDES = 150
_GUIDE_RATIO = 0.8
_MARGIN_PX = 5.0
TOO_FEW_KEYPOINTS = 20
BRIDGE_S = 1.0
_ABSURD = 1e5
_GYRO_MARGIN_S = 0.025
_PARALLAX_REACH = 0.15  # radians, around where the gyro predicts a keypoint
_MAX_ANGULAR_VELOCITY = 40.0  # rad/s: the widest range of a gyro


@dataclasses.dataclass(frozen=True)
class TrackerSettings(Settings):
    max_distance: int = setting(
        80, "The most bits, of 256, in which matched descriptors may differ.", limits=(0, 255)
    )
    ratio: float = setting(
        0.9, "A match's distance must be under this share of the next best.", limits=(0.1, 1.0)
    )


class _Frame(NamedTuple):
    stamp: float
    pixels: np.ndarray
    descriptors: np.ndarray
    matches: np.ndarray
    templates: np.ndarray


class Tracker:
    """Gives a `MATCH` row for each keypoint, from the top of the image down."""

    def __init__(self, settings: TrackerSettings | None = None) -> None:
        self.settings = settings or TrackerSettings()
        # A restarted matcher must not reuse the ids that an estimator still knows.
        self._next_id = secrets.randbits(32)
        self._gyro = SampleBuffer("gyro", (_MAX_ANGULAR_VELOCITY,) * 3)
        self.reset()

    def add_gyro(self, stamp: ArrayLike, angular_velocity: ArrayLike) -> None:
        """One sample or n of them: seconds on the images' clock, and rad/s in the optical frame."""
        with contextlib.suppress(InputError):  # the estimator names bad samples
            self._gyro.add(stamp, (angular_velocity, 3))

    def reset(self) -> None:
        self._gyro.clear()
        self._old = _empty_frame(0.0, 0)

    def follow(self, keypoints: np.ndarray, stamp: float) -> np.ndarray:
        if keypoints.dtype != KEYPOINT or len(keypoints) > MAX_KEYPOINTS:
            raise InputError(f"keypoints must be at most {MAX_KEYPOINTS} rows of KEYPOINT")
        keypoints = np.require(keypoints, requirements=["C", "A", "W"])
        old, new = self._old, _empty_frame(float(stamp), len(keypoints))
        is_sane, is_sorted = _unpack(keypoints, new.pixels, new.descriptors)
        if not is_sane:
            raise InputError("a keypoint's position or scale is not finite, or is absurd")
        if not is_sorted:
            keypoints = keypoints[np.argsort(keypoints["v"], kind="stable")]
            _unpack(keypoints, new.pixels, new.descriptors)
        if (
            new.pixels.tobytes() == old.pixels.tobytes()
            and (new.descriptors == old.descriptors).all()
        ):
            return self._repeat(stamp)
        partners = self._partners(keypoints, new)
        self._next_id = continue_tracks(
            keypoints,
            partners,
            old.matches,
            old.templates,
            self._next_id,
            new.matches,
            new.templates,
        )
        # A blank frame or two, as under a wiper, should not end every track.
        if len(keypoints) >= TOO_FEW_KEYPOINTS or not 0 <= stamp - old.stamp < BRIDGE_S:
            self._old = new
        return new.matches.view(np.uint8).copy().view(MATCH)  # field by field is 20 times slower

    def _repeat(self, stamp: float) -> np.ndarray:
        """The same image again. Aligning would move its tracks a little, and hide that."""
        self._old = self._old._replace(stamp=float(stamp))
        matches = self._old.matches
        matches["age"] += 1
        matches["previous_u"], matches["previous_v"] = matches["u"], matches["v"]
        return matches.copy()

    def _partners(self, keypoints: np.ndarray, new: _Frame) -> np.ndarray:
        """Strong corners are sought everywhere, and then guide the search for the rest."""
        old, settings = self._old, self.settings
        strong = _strongest_of_each_run(keypoints, max(_GUIDES, len(keypoints) // 20))
        ratio = min(_GUIDE_RATIO, settings.ratio)
        sure = match(new.descriptors.take(strong, 0), old.descriptors, "hamming", ratio)
        rows, before = strong[sure.query], old.pixels.take(sure.train, 0)
        pixels, reach_px = self._derotated(keypoints, new, rows, before)
        here = pixels.take(rows, 0)
        guides = np.concatenate([here, before - here], axis=1)
        margin_px = _MARGIN_PX * float(keypoints["patch_step"][0]) if len(keypoints) else 0.0
        return match_in_boxes(
            new.descriptors.view(np.uint64),
            search_boxes(pixels, guides, margin_px, reach_px),
            old.descriptors.view(np.uint64),
            old.pixels,
            settings.max_distance,
            settings.ratio,
        )

    def _derotated(
        self, keypoints: np.ndarray, new: _Frame, rows: np.ndarray, before: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The pixels as the gyro predicts them, and how far to search where no match guides.

        The gyro is ignored if it takes the sure matches' `rows` further from where they were.
        """
        start, predicted = self._old.stamp, np.empty_like(new.pixels)
        if len(self._gyro.rows) and len(keypoints):
            samples = self._gyro.between(start - _GYRO_MARGIN_S, new.stamp + 1e-6)
            if predict_pixels(samples, start, new.stamp, keypoints, predicted):
                gains = np.abs(new.pixels[rows] - before) - np.abs(predicted[rows] - before)
                if 2 * np.count_nonzero(gains.sum(axis=1) > -_MARGIN_PX) >= len(rows):
                    return predicted, _PARALLAX_REACH * float(keypoints["fx"][0])
        return new.pixels, np.inf


def warm_up() -> None:
    """Compiles or loads every kernel."""
    keypoints = np.zeros(TOO_FEW_KEYPOINTS, KEYPOINT)
    keypoints["fx"] = keypoints["fy"] = keypoints["patch_step"] = 1
    tracker = Tracker()
    tracker.add_gyro(0.0, (0.0, 0.0, 0.0))
    tracker.follow(keypoints, 0.0)
    tracker.follow(keypoints, 0.01)


def _empty_frame(stamp: float, count: int) -> _Frame:
    return _Frame(
        stamp,
        np.empty((count, 2), np.float32),
        np.empty((count, DESCRIPTOR_BYTES), np.uint8),
        np.empty(count, MATCH),
        np.empty(count, TEMPLATE),
    )


@kernel
def _unpack(
    keypoints: np.ndarray, pixels: np.ndarray, descriptors: np.ndarray
) -> tuple[bool, bool]:
    """Returns whether the rows are sane, and whether they run from the top down."""
    is_sane, is_sorted = True, True
    for index in range(len(keypoints)):
        row = keypoints[index]
        pixels[index, 0], pixels[index, 1] = row["u"], row["v"]
        store(descriptors, index * DESCRIPTOR_BYTES, load(row["descriptor"], 0, DESCRIPTOR_BYTES))
        is_sane &= abs(row["u"]) + abs(row["v"]) + abs(row["x"]) + abs(row["y"]) < _ABSURD
        is_sane &= row["fx"] > 0 and row["fy"] > 0 and 0 < row["patch_step"] < _ABSURD
        is_sorted &= index == 0 or pixels[index - 1, 1] <= row["v"]
    return is_sane, is_sorted


@kernel
def _strongest_of_each_run(keypoints: np.ndarray, runs: int) -> np.ndarray:
    """Which spreads them down the image, where the strongest of all would crowd together."""
    runs = min(runs, len(keypoints))
    chosen = np.empty(runs, np.int64)
    for run in range(runs):
        best = first = run * len(keypoints) // runs
        for index in range(first, (run + 1) * len(keypoints) // runs):
            best = index if keypoints[index]["strength"] > keypoints[best]["strength"] else best
        chosen[run] = best
    return chosen
