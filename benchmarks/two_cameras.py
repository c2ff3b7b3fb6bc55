"""The whole chain on a real drive: camera, detector, tracker, matcher.

The second vehicle is the right camera of the same drive, some frames earlier: it sees the same
parked cars from further back, through a tracker of its own.
"""

import math

import numpy as np

from benchmarks.timing import STREET, print_table
from feature_matching_ros.correspondence.sightings import Sighting
from feature_matching_ros.correspondence.streams import ObjectStreams
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, inverse, pose_from, transform
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.recordings.rectified import rectified_frames
from feature_matching_ros.vehicles import VehicleDetector
from feature_matching_ros.vehicles.ground import Ground
from feature_matching_ros.vehicles.tracking import VehicleTracker

CAMERA_HEIGHT_M = 1.65
WRONG_POSE_M = 3.0  # over half the distance from one parked car to the next


def observe() -> tuple[list[Sighting], list[Sighting], float]:
    """What each camera reports, and how far to the right the second is."""
    detector, trackers = VehicleDetector(), (VehicleTracker(), VehicleTracker())
    sightings: tuple[list[Sighting], list[Sighting]] = [], []
    for frame in rectified_frames(open_recording(STREET)):
        ground = Ground(frame.images.camera, CAMERA_HEIGHT_M)
        images = frame.images.image, frame.images.right
        for image, tracker, reports in zip(images, trackers, sightings, strict=True):
            objects = tracker.follow(image, detector.detect(image), frame.stamp, ground)
            reports.append(Sighting.of(frame.stamp, objects))
    return *sightings, ground.camera.baseline_m


def follow(first: list[Sighting], second: list[Sighting], baseline_m: float, lag: int) -> list:
    world_from_first = read_poses(STREET / "poses.txt").poses @ inverse(BODY_FROM_OPTICAL)
    world_from_second = world_from_first @ pose_from(np.eye(3), (0, -baseline_m, 0))
    streams = ObjectStreams()
    gaps_m, errors_m, fits, answered = [], [], [], 0
    for index in range(lag, len(first)):
        ours, theirs = first[index], second[index - lag]
        streams.hear(Sighting.of(ours.stamp, theirs.rows))
        answer = streams.see(ours)
        truth = inverse(world_from_first[index]) @ world_from_second[index - lag]
        gaps_m.append(math.hypot(*truth[:2, 3]))
        answered += len(answer.pairs) > 0
        fits += [_fits(pair, ours, theirs, truth) for pair in answer.pairs]
        if answer.base_from_peer is not None:
            errors_m.append(math.hypot(*(answer.base_from_peer - truth)[:2, 3]))
    return [
        float(np.median(gaps_m)),
        f"{answered} of {len(gaps_m)}",
        f"{sum(fits)} of {len(fits)}",
        float(np.median(errors_m)) if errors_m else "",
        f"{sum(error_m > WRONG_POSE_M for error_m in errors_m)} of {len(errors_m)}",
    ]


def _fits(pair: np.void, ours: Sighting, theirs: Sighting, truth: np.ndarray) -> bool:
    """The drive has no labels: a pair is right if, at the true pose, no other car fits better."""
    row = ours.rows["track_id"].tolist().index(pair["track_id"])
    offsets = (transform(truth, theirs.view.positions) - ours.view.positions[row])[:, :2, None]
    rotation = truth[:2, :2]
    covariances = ours.view.covariances[row] + rotation @ theirs.view.covariances @ rotation.T
    squares = (offsets * np.linalg.solve(covariances, offsets)).sum(axis=(1, 2))
    return theirs.rows["track_id"][squares.argmin()] == pair["peer_track_id"] and squares.min() < 12


def main() -> None:
    first, second, baseline_m = observe()
    cars = float(np.mean([len(each.rows) for each in first]))
    print_table(
        f"Two cameras on drives/street, each reporting {cars:.1f} cars a frame",
        ["gap, m", "frames with pairs", "right pairs", "median pose error, m", "poses 3 m out"],
        [follow(first, second, baseline_m, lag) for lag in (4, 8, 12, 20)],
    )


if __name__ == "__main__":
    main()
