"""Simulated drives behind or towards another vehicle, with each frame's truth."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.simulation import Drive, Observer, Street, Traffic
from feature_matching_ros.simulation.models import CAR_SIZE_M, TRUCK_SIZE_M
from feature_matching_ros.tracking.extractor import FeatureExtractor
from feature_matching_ros.vehicles import Detections, Ground, VehicleDetector, VehicleTracker
from feature_matching_ros.vehicles import boxes as box

_UNIT_CUBOID = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1))))
_MIN_HEIGHT_PX = 20


class Truth(NamedTuple):
    """Of the vehicles before the camera. The drive's traffic comes last."""

    boxes: np.ndarray
    centres: np.ndarray  # x and y in the base frame
    is_truck: np.ndarray


def approach(
    is_truck: bool, gap_m: float, speed_mps: float = 14.0, seed: int = 0, **options: object
) -> Drive:
    """Towards a stopped vehicle, until its back is 1 m from the camera."""
    ahead_m = gap_m + (TRUCK_SIZE_M if is_truck else CAR_SIZE_M)[0] / 2
    traffic = Traffic(ahead_m, speed_mps=0.0, is_lorry=is_truck)
    street = Street(seed=seed, straight_m=300)
    drive = Drive(1, street, speed_mps=speed_mps, size=(1242, 375), traffic=(traffic,), **options)
    return dataclasses.replace(drive, frames=int((gap_m - 0.999) / speed_mps * drive.rate_hz) + 1)


def truth_at(drive: Drive, stamp: float) -> Truth:
    base_from_vehicles = Observer(drive).base_from_cars(stamp)
    is_truck = np.array(
        [False] * len(drive.street.cars) + [each.is_lorry for each in drive.traffic]
    )
    corners = _UNIT_CUBOID * np.where(is_truck[:, None, None], TRUCK_SIZE_M, CAR_SIZE_M)
    camera_from_vehicles = poses.inverse(drive.base_from_camera) @ base_from_vehicles
    corners = corners @ camera_from_vehicles[:, :3, :3].transpose(0, 2, 1)
    corners += camera_from_vehicles[:, None, :3, 3]
    ahead = corners[..., 2].min(axis=1) > 0.5
    pixels = drive.camera.project(corners[ahead]) + 0.5
    boxes = box.clipped(np.hstack([pixels.min(axis=1), pixels.max(axis=1)]), *drive.size)
    return Truth(boxes, base_from_vehicles[ahead, :2, 3], is_truck[ahead])


def noisy_detections(truth: Truth, random: np.random.Generator, blind_m: float) -> Detections:
    """The vehicles that are mostly in view and not nearer than `blind_m`, with 3 % of noise."""
    x, sizes = truth.centres[:, 0], box.sizes(truth.boxes)
    hidden = (box.shared_areas(truth.boxes, truth.boxes) * (x < x[:, None])).max(axis=1)
    seen = (hidden < 0.4 * box.areas(truth.boxes)) & (sizes.min(axis=1) > _MIN_HEIGHT_PX)
    seen &= x > blind_m
    boxes = truth.boxes[seen] + random.normal(0, 0.03, (seen.sum(), 4)) * np.tile(sizes[seen], 2)
    scores = np.full(len(boxes), 0.9)
    return Detections(boxes, scores, boxes, scores, truth.is_truck[seen].astype(int))


def tracked(
    drive: Drive,
    detector: VehicleDetector | None = None,
    stereo: bool = False,
    blind_m: float = 0.0,
    ground: Ground | None = None,
) -> Iterator[tuple[np.ndarray, Truth]]:
    """Each frame's objects and truth. Without a detector, the true boxes get noise."""
    tracker, extractor = VehicleTracker(), FeatureExtractor(drive.camera)
    ground = ground or Ground(drive.camera, drive.mount[2], drive.base_from_camera)
    random = np.random.default_rng(drive.street.seed)
    for frame in drive:
        truth = truth_at(drive, frame.stamp)
        if not tracker.needs_detections(frame.stamp):
            found = None
        elif detector:
            found = detector.detect(frame.left)
        else:
            found = noisy_detections(truth, random, blind_m)
        keypoints = extractor.extract(frame.left, frame.right) if stereo else None
        yield tracker.follow(frame.left, found, frame.stamp, ground, keypoints), truth
