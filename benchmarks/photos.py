"""Homographies between the Oxford photos: each feature of ours, against OpenCV's with MAGSAC."""

from benchmarks.timing import DATA, SIZES, cpu_ms, print_table  # isort: skip

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from feature_matching_ros.features.kinds import KINDS
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.matching.image_motion import ImageMotionEstimator, ImageMotionSettings
from feature_matching_ros.matching.photos import relate_photos
from feature_matching_ros.matching.relating import MatchSettings

CLOSE_PX = 5.0


def photo_pairs(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for scene, number in itertools.product(("graf", "boat", "leuven"), range(2, 7)):
        first, other = (read_image(folder / scene / f"img{each}.jpg") for each in (1, number))
        yield first, other, np.loadtxt(folder / scene / f"H1to{number}p")


def corner_error_px(image: np.ndarray, found: np.ndarray | None, truth: np.ndarray) -> float:
    """The mean over the image's four corners."""
    if found is None:
        return np.inf
    corners = np.array([list(itertools.product((0, image.shape[1]), (0, image.shape[0])))], float)
    gaps = cv2.perspectiveTransform(corners, found) - cv2.perspectiveTransform(corners, truth)
    return float(np.linalg.norm(gaps, axis=2).mean())


def by_us(feature: str, first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    return relate_photos(first, second, settings=MatchSettings(feature)).fit.parameters


def by_opencv(detector: cv2.Feature2D, first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    (here, query), (there, train) = (detector.detectAndCompute(x, None) for x in (first, second))
    nearest = cv2.BFMatcher(detector.defaultNorm()).knnMatch(query, train, 2)
    kept = [best for best, next_best in nearest if best.distance < 0.8 * next_best.distance]
    source = np.array([here[pair.queryIdx].pt for pair in kept])
    target = np.array([there[pair.trainIdx].pt for pair in kept])
    return cv2.findHomography(source, target, cv2.USAC_MAGSAC, 3.0)[0]


def row(name: str, solve: Callable[..., np.ndarray | None]) -> list[object]:
    errors, times = [], []
    for first, second, truth in photo_pairs(DATA / "photos"):
        start = time.process_time()
        errors.append(corner_error_px(first, solve(first, second), truth))
        times.append(1000 * (time.process_time() - start))
    close = sum(error <= CLOSE_PX for error in errors)
    return [name, close, float(np.median(times)), " ".join(f"{error:.1f}" for error in errors)]


def motion_row(feature: str) -> list[object]:
    """Of an overhead photo and a warped copy of it."""
    ground = read_image(min((DATA / "terrain/tiles").glob("*.jpg")))
    truth = np.array([[1.02, 0.03, -4], [-0.02, 1.01, 8], [2e-5, -2e-5, 1]])
    cells: list[object] = [feature]
    for size in SIZES:
        first = cv2.resize(ground, size, interpolation=cv2.INTER_AREA)
        frames = itertools.cycle([first, cv2.warpPerspective(first, truth, size)])
        estimator = ImageMotionEstimator(ImageMotionSettings(feature))
        estimator.follow(next(frames))
        error = corner_error_px(first, estimator.follow(next(frames)).fit.parameters, truth)
        milliseconds = cpu_ms(lambda e=estimator, f=frames: e.follow(next(f)), seconds=0.1)
        cells.append(f"{milliseconds:.1f} ms, {error:.2f} px")
    return cells


def main() -> None:
    rows = [row(feature, partial(by_us, feature)) for feature in KINDS]
    rows.append(row("OpenCV's ORB", partial(by_opencv, cv2.ORB_create(2000))))
    rows.append(row("OpenCV's SIFT", partial(by_opencv, cv2.SIFT_create())))
    header = ["feature", "of 15 within 5 px", "median ms", "errors in px: graf, boat, leuven"]
    print_table("Homographies between photos", header, rows)
    header = ["feature", *SIZES]
    print_table("Image motion: time a frame, and error", header, list(map(motion_row, KINDS)))


if __name__ == "__main__":
    main()
