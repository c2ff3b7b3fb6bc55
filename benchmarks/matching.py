"""Matching against faiss and OpenCV, and the k-d tree against brute force."""

from benchmarks.timing import DATA, cpu_ms, print_table  # isort: skip

import time
from collections.abc import Callable
from functools import partial

import cv2
import faiss
import numpy as np

from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.matching import match

SIZES = (200, 2_000, 20_000)
# A peer's time is linear in the queries, so the slow ones get this many and are scaled up.
MOST_QUERIES_FOR_OPENCV = 1_000
KINDS = (  # distance, type, width, OpenCV's norm
    ("hamming", np.uint8, 32, cv2.NORM_HAMMING),
    ("ssd", np.float32, 128, cv2.NORM_L2SQR),
    ("sad", np.float32, 128, cv2.NORM_L1),
    ("ssd", np.uint8, 128, cv2.NORM_L2SQR),
    ("sad", np.uint8, 128, cv2.NORM_L1),
)


def once_ms(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def by_faiss(query: np.ndarray, train: np.ndarray, distance: str) -> object:
    if distance == "hamming":
        return faiss.knn_hamming(query, train, 2)
    return faiss.knn(query.astype(np.float32, copy=False), train.astype(np.float32, copy=False), 2)


def brute_force_rows() -> list[list[object]]:
    random, rows = np.random.default_rng(0), []
    for distance, dtype, width, norm in KINDS:
        for size in SIZES:
            timed = once_ms if size == SIZES[-1] else partial(cpu_ms, seconds=0.1)
            query, train = random.uniform(0, 256, (2, size, width)).astype(dtype)
            ours = timed(partial(match, query, train, distance))
            few = query[:MOST_QUERIES_FOR_OPENCV]
            opencv = timed(partial(cv2.BFMatcher(norm).knnMatch, few, train, 2)) * size / len(few)
            row = [f"{distance}, {width} × {dtype.__name__}", size, ours, opencv / ours, "–"]
            if distance != "sad":
                row[-1] = timed(partial(by_faiss, query, train, distance)) / ours
            rows.append(row)
    return rows


def street_descriptors(detector: cv2.Feature2D, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the left and the right images of the same moments, so that most have a true match."""
    sides: tuple[list[np.ndarray], ...] = ([], [])
    for path in sorted((DATA / "drives/street/image_0").iterdir())[::5]:
        for side, found in enumerate(sides):
            image = read_image(path.parents[1] / f"image_{side}" / path.name)
            found.append(detector.detectAndCompute(image, None)[1])
        if min(sum(map(len, found)) for found in sides) >= count:
            break
    return np.concatenate(sides[0]), np.concatenate(sides[1])


def tree_rows() -> list[list[object]]:
    rows, sizes = [], (2_000, 5_000, 10_000, 20_000, 50_000, 100_000)
    for name, detector, distance, ratio in (
        ("SIFT", cv2.SIFT_create(), "ssd", 0.64),
        ("ORB", cv2.ORB_create(3000), "hamming", 0.8),
    ):
        query, train = street_descriptors(detector, sizes[-1])
        match(query[:1000], train[:1000], distance, search="kd_tree")
        for size in sizes:
            few = query[: size : 1 + size // 5_000]
            search = partial(match, train=train[:size], distance=distance)
            exact_ms = once_ms(partial(search, few)) * size / len(few)
            tree_ms = once_ms(partial(search, query[:size], search="kd_tree"))
            exact, found = search(few, ratio=None), search(few, ratio=None, search="kd_tree")
            same = found.distance == exact.distance
            recalls = same.mean(), same[search(few, ratio=ratio).query].mean()
            rows.append([name, size, tree_ms, exact_ms / tree_ms, *map(float, recalls)])
    return rows


def main() -> None:
    header = ["descriptors", "rows on each side", "ms", "× OpenCV", "× faiss"]
    print_table("Brute force, two nearest", header, brute_force_rows())
    header = ["feature", "rows", "ms", "× brute force", "recall", "recall after the ratio test"]
    print_table("The k-d tree, built and searched", header, tree_rows())


if __name__ == "__main__":
    main()
