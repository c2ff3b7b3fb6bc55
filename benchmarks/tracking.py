"""The vehicle tracker: range, time to collision, id switches and CPU time."""

from benchmarks.timing import DATA, print_table, run_parts  # isort: skip

import collections
import csv
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.approaches import Truth, approach, tracked
from feature_matching_ros.geometry import Camera
from feature_matching_ros.simulation.models import CAR_SIZE_M, TRUCK_SIZE_M
from feature_matching_ros.vehicles import Ground, VehicleDetector, VehicleTracker
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.objects import boxes_of

VEHICLES = DATA / "vehicles"
KITTI_HEIGHT_M = 1.65
KITTI_CAMERA = Camera(721.538, 721.538, 609.559, 172.854)
CHI_SQUARED_95 = 5.99
SEEDS = range(201, 211)  # of streets that were not used to choose the defaults
HEADER = ["vehicles", "count", "with a position", "median error", "inside the 95 % ellipse"]


def labels_by_image(path: Path) -> dict[str, list[dict[str, str]]]:
    labels = collections.defaultdict(list)
    with path.open() as file:
        for row in csv.DictReader(file):
            if row["label"] in ("Car", "Van", "Truck"):
                labels[row["image"]].append(row)
    return labels


def columns(rows: list[dict[str, str]], *names: str) -> np.ndarray:
    return np.reshape([[float(row[name]) for name in names] for row in rows], (-1, len(names)))


def matches(truth: np.ndarray, boxes: np.ndarray) -> list[tuple[int, int]]:
    """The boxes that are each other's best, at an IoU of 0.5."""
    if not (overlaps := box.overlaps(truth, boxes)).size:
        return []
    return [
        (true, found)
        for true, found in enumerate(overlaps.argmax(axis=1))
        if overlaps[true, found] >= 0.5 and overlaps[:, found].argmax() == true
    ]


def errors_of(centre: np.ndarray, covariance: np.ndarray, truth: np.ndarray) -> list[float]:
    """The relative error in range, and the chi-squared of the position."""
    if np.isnan(error := centre[:2] - truth).any():
        return [np.nan, np.nan]
    relative = abs(np.hypot(*centre[:2]) / np.hypot(*truth) - 1)
    return [relative, error @ np.linalg.solve(covariance, error)]


def errors_of_row(row: np.void, truth: np.ndarray) -> list[float]:
    xx, xy, yy = row[["covariance_xx", "covariance_xy", "covariance_yy"]].tolist()
    return errors_of(np.array([row["x"], row["y"]]), np.array([[xx, xy], [xy, yy]]), truth)


def summaries(errors: dict[str, list[list[float]]]) -> list[list[object]]:
    rows: list[list[object]] = []
    for name, values in sorted(errors.items()):
        relative, chi_squared = np.array(values).T
        known = np.isfinite(relative)
        shares = known.mean(), np.nanmedian(relative), np.mean(chi_squared[known] < CHI_SQUARED_95)
        rows.append([name, len(values), *(f"{100 * share:.1f} %" for share in shares)])
    return rows


def stills() -> None:
    detector, errors = VehicleDetector(), collections.defaultdict(list)
    for name, rows in labels_by_image(VEHICLES / "road/test_3d.csv").items():
        image = cv2.imread(str(VEHICLES / f"road/test/{name}.jpg"))
        ground = Ground(Camera(*columns(rows, "focal", "focal", "cx", "cy")[0]), KITTI_HEIGHT_M)
        found = detector.detect(image)
        found = found.only(found.scores >= 0.5)
        centres, covariances = ground.locate(
            found.boxes, image.shape[1::-1], found.truck_probabilities
        )
        truths = columns(rows, "ahead_m", "left_m")
        for true, at in matches(columns(rows, "left", "top", "right", "bottom"), found.boxes):
            error = errors_of(centres[at], covariances[at], truths[true])
            errors[rows[true]["label"]].append(error)
            if rows[true]["label"] == "Car" and np.hypot(*truths[true]) < 10:
                errors["Car, within 10 m"].append(error)
    print_table("Range from one KITTI image", HEADER, summaries(errors))


def drive() -> None:
    detector, tracker = VehicleDetector(), VehicleTracker()
    ground, labels = Ground(KITTI_CAMERA, KITTI_HEIGHT_M), labels_by_image(VEHICLES / "drive.csv")
    errors, ids, times = collections.defaultdict(list), collections.defaultdict(list), []
    for index, path in enumerate(sorted((VEHICLES / "drive/image_0").iterdir())):
        image, rows = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), labels[path.stem]
        found, start = detector.detect(image), time.process_time()
        objects = tracker.follow(image, found, index / 10, ground)
        times.append(time.process_time() - start)
        for true, at in matches(columns(rows, "left", "top", "right", "bottom"), boxes_of(objects)):
            ids[rows[true]["track_id"]].append(objects["track_id"][at])
            truth = columns(rows, "ahead_m", "left_m")[true]
            errors[rows[true]["label"]].append(errors_of_row(objects[at], truth))
    print_table("Range along a KITTI drive", HEADER, summaries(errors))
    switches = sum(np.count_nonzero(np.diff(each)) for each in ids.values())
    figures = [len(ids), switches, 1000 * float(np.median(times))]
    print_table("Its tracks", ["vehicles", "id switches", "tracker, ms a frame"], [figures])


def approach_row(frames: Iterable[tuple[np.ndarray, Truth]], half_length_m: float) -> list[float]:
    """The least gap at which the first id was reported, and the worst relative error in TTC."""
    first_id, least_gap_m, worst = None, np.nan, 0.0
    for objects, truth in frames:
        if (gap_m := truth.centres[-1, 0] - half_length_m) > 3 * 14:
            continue
        overlaps = box.overlaps(truth.boxes[-1:], boxes_of(objects))[0]
        if first_id is None and overlaps.max(initial=0) > 0.3:
            first_id = objects["track_id"][overlaps.argmax()]
        if len(rows := objects[objects["track_id"] == first_id]):
            least_gap_m = gap_m
        worst = np.max(
            [worst, abs(rows["time_to_collision"][0] * 14 / gap_m - 1) if len(rows) else np.nan]
        )
    return [least_gap_m, worst]


def simulation() -> None:
    detector, errors, rows = VehicleDetector(), collections.defaultdict(list), []
    for is_truck, sensor in ((a, b) for a in (False, True) for b in ("one camera", "pair")):
        for seed in SEEDS:
            frames = list(tracked(approach(is_truck, 57, seed=seed), detector, sensor == "pair"))
            for objects, truth in frames:
                for true, at in matches(truth.boxes, boxes_of(objects)):
                    if sensor != "pair" or np.hypot(*truth.centres[true]) < 30:
                        name = f"{'truck' if truth.is_truck[true] else 'car'}, {sensor}"
                        errors[name].append(errors_of_row(objects[at], truth.centres[true]))
            if sensor != "pair":
                half_length_m = (TRUCK_SIZE_M if is_truck else CAR_SIZE_M)[0] / 2
                rows.append(["truck" if is_truck else "car", *approach_row(frames, half_length_m)])
    print_table("Range in simulation; with a pair, within 30 m", HEADER, summaries(errors))
    header = ["stopped vehicle", "tracked until, m", "worst error in the time to collision"]
    print_table("Approaches at 14 m/s, from 3 s before the collision", header, rows)


def main() -> None:
    run_parts(__doc__, stills, drive, simulation)


if __name__ == "__main__":
    main()
