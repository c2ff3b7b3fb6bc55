"""Splits off a validation set, keeping near-duplicates together, and scores a model on it."""

from collections.abc import Iterable

import cv2
import numpy as np
from sklearn.cluster import KMeans

from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.detector import VehicleDetector
from feature_matching_ros.vehicles.training.crops import CropFolder
from feature_matching_ros.vehicles.training.examples import Crops, Frame

SCENES = 20
MIN_HEIGHT_PX = 25
RECALL_POINTS = 40


def split_crops(folders: Iterable[CropFolder], share: float) -> tuple[Crops, Crops]:
    """Holds back the end of each folder, as neighbours are often frames of one video."""
    kept, held = Crops(), Crops()
    for is_vehicle, crops in folders:
        end = len(crops) - int(share * len(crops))
        (kept.vehicles if is_vehicle else kept.others).extend(crops[:end])
        (held.vehicles if is_vehicle else held.others).extend(crops[end:])
    return kept, held


def split_frames(frames: list[Frame], share: float, seed: int) -> tuple[list[Frame], list[Frame]]:
    """Holds back whole scenes, found by k-means on thumbnails: names may be in any order."""
    if share * len(frames) < 1:
        return frames, []
    small = [cv2.resize(frame.grey, (16, 6), interpolation=cv2.INTER_AREA) for frame in frames]
    thumbnails = np.reshape(small, (len(frames), -1)).astype(float)
    count = min(SCENES, len(np.unique(thumbnails, axis=0)))
    scenes = KMeans(count, n_init=1, random_state=seed).fit_predict(thumbnails)
    is_held = np.zeros(len(frames), bool)
    for scene in np.random.default_rng(seed).permutation(count):
        if (more := is_held | (scenes == scene)).mean() <= share:
            is_held = more
    kept, held = ([frames[at] for at in np.flatnonzero(side)] for side in (~is_held, is_held))
    return kept, held


def average_precision(detector: VehicleDetector, frames: list[Frame], min_overlap: float) -> float:
    """At 40 recall points, for vehicles from 25 px. NaN if the frames hold none."""
    results = [result for frame in frames for result in _matches(detector, frame, min_overlap)]
    count = sum(int(_counts(frame.vehicles).sum()) for frame in frames)
    if not count:
        return np.nan
    found = np.cumsum([hit for _, hit in sorted(results, reverse=True)])
    precision = found / np.arange(1, len(found) + 1)
    needed = count * np.arange(1, RECALL_POINTS + 1) / RECALL_POINTS
    return float(np.mean([precision[found >= least].max(initial=0) for least in needed]))


def _counts(boxes: np.ndarray) -> np.ndarray:
    return box.sizes(boxes)[:, 1] >= MIN_HEIGHT_PX


def _matches(
    detector: VehicleDetector, frame: Frame, min_overlap: float
) -> list[tuple[float, bool]]:
    """The score of each detection that counts, and whether it was the first on a vehicle."""
    found = detector.detect(frame.grey)
    found = found.only(_counts(found.boxes))
    labelled = np.vstack([frame.vehicles, frame.ignored])
    counts = np.append(_counts(frame.vehicles), np.zeros(len(frame.ignored), bool))
    is_free, results = np.ones(len(labelled), bool), []
    for score, overlaps in zip(found.scores, box.overlaps(found.boxes, labelled), strict=True):
        matches = is_free & (overlaps >= min_overlap)
        if not matches.any():
            results.append((score, False))
            continue
        best = np.argmax(matches * (overlaps + counts))
        is_free[best] = False
        results += [(score, True)] * int(counts[best])
    return results
