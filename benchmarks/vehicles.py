"""The vehicle detector's accuracy, and its speed beside other HOG detectors."""

from benchmarks.timing import (  # isort: skip
    DATA,
    SHARED,
    STREET,
    cpu_ms,
    larger_set,
    print_table,
    run_parts,
    yardstick,
)

import contextlib
import functools
import importlib.util
import io
import re
import runpy
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from feature_matching_ros.cli.main import main as command
from feature_matching_ros.imaging.images import read_image, to_grey
from feature_matching_ros.recordings.folders import image_files
from feature_matching_ros.vehicles import DetectorSettings, VehicleDetector
from feature_matching_ros.vehicles.hog import hog
from feature_matching_ros.vehicles.training.crops import read_crops
from feature_matching_ros.vehicles.training.holding_back import split_crops

VEHICLES = DATA / "vehicles"
VALIDATION_RIDE = re.compile(r"[^,]*0-")  # left out of the shipped model's training
Scanner = Callable[[np.ndarray], object]


def scorer(images: list[Path], truth: Path, scratch: Path) -> Callable[..., dict[str, float]]:
    """Runs `detect`, and returns the function that scores its result."""
    with contextlib.redirect_stdout(io.StringIO()):
        command(["detect", *map(str, images), "--out", str(scratch), "--no-annotated"])
    return functools.partial(yardstick, "score_detections", scratch / "detections.csv", truth)


def dashcam_rows(images: list[Path], truth: Path, scratch: Path) -> Iterator[list[object]]:
    score = scorer(images, truth, scratch)
    for time_of_day in ("", "day", "night"):
        chosen, confident = ("--prefix", time_of_day), ("--min-score", 0.5)
        recalls = (score(*chosen, *confident, "--level", each) for each in ("lead", "trucks"))
        yield [
            time_of_day or "all",
            score(*chosen)["average_precision"],
            *(f"{recall['recall']:.2f} of {recall['cars']}" for recall in recalls),
            score(*chosen, *confident)["false_per_frame"],
        ]


def dashcams() -> None:
    header = ["frames", "AP", "recall: lead", "recall: trucks", "false boxes a frame"]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        rows = dashcam_rows([VEHICLES / "bdd/test"], VEHICLES / "bdd/test.csv", scratch)
        print_table("BDD100K test rides", header, rows)
        if not (rides := larger_set("bdd_train")):
            return
        columns, *lines = rides.with_suffix(".csv").read_text().splitlines(keepends=True)
        (truth := scratch / "truth.csv").write_text(
            columns + "".join(filter(VALIDATION_RIDE.match, lines))
        )
        images = [file for file in image_files(rides) if VALIDATION_RIDE.match(file.name)]
        print_table("BDD100K validation rides", header, dashcam_rows(images, truth, scratch))


def kitti() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        score = scorer([VEHICLES / "road/test"], VEHICLES / "road/test.csv", Path(scratch))
        rows = [[iou, score("--iou", iou)["average_precision"]] for iou in (0.5, 0.7)]
    print_table("KITTI test drives, moderate cars", ["IoU", "AP"], rows)


def crop_accuracy() -> float:
    """Of one linear classifier, on the last fifth of each folder."""
    (kept, kept_truth), (held, held_truth) = (
        (
            np.array([_features(crop) for crop in crops.vehicles + crops.others], np.float32),
            np.repeat([True, False], [len(crops.vehicles), len(crops.others)]),
        )
        for crops in split_crops(read_crops(VEHICLES / "crops.zip"), 0.2)
    )
    scaler = StandardScaler(copy=False, with_std=False).fit(kept)
    classifier = LogisticRegression(C=0.01).fit(scaler.transform(kept), kept_truth)
    return float(classifier.score(scaler.transform(held), held_truth))


def _features(crop: np.ndarray) -> np.ndarray:
    """The HOG at three octaves, each with a border as a level of the detector's pyramid has."""
    levels = (cv2.resize(crop, (px, px), interpolation=cv2.INTER_AREA) for px in (64, 32, 16))
    padded = (cv2.copyMakeBorder(level, 4, 8, 4, 8, cv2.BORDER_REPLICATE) for level in levels)
    return np.hstack([hog(level)[:, 1:-1, 1:-1].ravel() for level in padded]) / np.float32(32)


def peers(frame: np.ndarray) -> Iterator[tuple[str, int, Scanner]]:
    """Each with the smallest height that it looks for. Their weights hardly change their time."""
    textbook = runpy.run_path(str(SHARED / "yardsticks/textbook_detector.py"))
    weights = np.random.default_rng(0).normal(0, 0.01, 1765).astype(np.float32)
    weights[-1] = -5

    def course(image: np.ndarray) -> object:
        return textbook["heat_boxes"](textbook["hot_windows"](image, weights, 0.42), image.shape)

    yield "scikit-image HOG and a heatmap, on a band of road", 48, course
    if descriptor := getattr(cv2, "HOGDescriptor", None):  # OpenCV 5 has dropped it
        scanner = descriptor((64, 64), (16, 16), (8, 8), (8, 8), 9)
        scanner.setSVMDetector(weights)
        yield "OpenCV", 64, lambda image: scanner.detectMultiScale(to_grey(image), scale=1.26)
    if importlib.util.find_spec("dlib"):
        dlib = importlib.import_module("dlib")
        options = dlib.simple_object_detector_training_options()
        options.detection_window_size, options.num_threads, options.upsample_limit = 64 * 64, 1, 0
        car = [[dlib.rectangle(100, 100, 180, 180)]]
        trained = dlib.train_simple_object_detector([to_grey(frame)], car, options)
        yield "dlib, one template", 64, lambda image: trained(to_grey(image), 0)


def frame_ms(scanner: Scanner, frames: list[np.ndarray]) -> float:
    return cpu_ms(lambda: [scanner(frame) for frame in frames]) / len(frames)


def other_detectors() -> None:
    frames = [
        read_image(file, cv2.IMREAD_COLOR) for file in image_files(VEHICLES / "road/test")[::20]
    ]
    ours, rows = VehicleDetector(), []
    for name, height_px, peer in peers(frames[0]):
        held = VehicleDetector(DetectorSettings(min_vehicle_height_px=height_px))
        theirs, whole, alike = (frame_ms(each, frames) for each in (peer, ours.detect, held.detect))
        rows.append([name, height_px, theirs, whole, theirs / whole, alike, theirs / alike])
    header = ["peer", "from px", "its ms", "ours from 24 px", "ratio", "ours, held alike", "ratio"]
    print_table("CPU time of a 1242x375 colour frame", header, rows)


def sizes() -> None:
    """The yardstick runs before each size, so that both meet the same load on the machine."""
    files = image_files(VEHICLES / "bdd/test")[::10]
    originals, rows = [read_image(file, cv2.IMREAD_COLOR) for file in files], []
    for size in (320, 240), (640, 480), (960, 540), (1280, 720), (1920, 1080):
        unit_ms = yardstick("textbook_odometry", STREET, "--frames", 40)["cpu_ms_per_frame"]
        ms = frame_ms(VehicleDetector().detect, [cv2.resize(each, size) for each in originals])
        rows.append([size, ms, unit_ms, unit_ms / ms])
    print_table("CPU time of a colour frame", ["size", "ms", "ORB and PnP, ms", "ratio"], rows)


def crops() -> None:
    print_table("Held-back crops", ["classifier", "% right"], [["linear", 100 * crop_accuracy()]])


def main() -> None:
    run_parts(__doc__, sizes, other_detectors, dashcams, kitti, crops)


if __name__ == "__main__":
    main()
