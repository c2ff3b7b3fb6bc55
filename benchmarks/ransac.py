"""Each RANSAC model against OpenCV and PoseLib, on the same pairs and by the same rules."""

from benchmarks.timing import cpu_ms, print_table  # isort: skip

import sys
import time
from collections.abc import Callable

import cv2
import numpy as np
import poselib

from benchmarks.ransac_problems import CAMERA, NAMES, SIZE, Problem, problem
from feature_matching_ros.geometry import poses
from feature_matching_ros.ransac import ransac

THRESHOLD_PX, CONFIDENCE, MAX_ITERATIONS = 3.0, 0.99, 10_000
SEEDS = {200: 41, 2_000: 21, 20_000: 5}
# At 80 %, samples of five and seven need more iterations than any of the three is allowed here.
SHARES = {"Fundamental": (0.5, 0.6), "Essential": (0.5, 0.7)}
LENS = {
    "model": "PINHOLE",
    "width": SIZE[0],
    "height": SIZE[1],
    "params": [CAMERA.fx, CAMERA.fy, CAMERA.cx, CAMERA.cy],
}
OPTIONS = {
    "max_reproj_error": THRESHOLD_PX,
    "max_epipolar_error": THRESHOLD_PX,
    "success_prob": CONFIDENCE,
    "min_iterations": 0,
    "max_iterations": MAX_ITERATIONS,
    "dyn_num_trials_mult": 1.0,
}
Solver = Callable[[np.ndarray, np.ndarray], np.ndarray]


def squared_up(found: np.ndarray) -> np.ndarray:
    """A peer's translation, or matrix without its last row, as we give it. This is not timed."""
    if found.shape == (2,):
        found = np.column_stack([np.eye(2), found])
    if found.shape in ((2, 3), (3, 4)):
        return np.vstack([found, np.eye(found.shape[1])[-1]])
    return found


def usac_pose(points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    settings = cv2.UsacParams()
    settings.threshold, settings.confidence = THRESHOLD_PX, CONFIDENCE
    settings.maxIterations = MAX_ITERATIONS
    *_, rotation, translation, _ = cv2.solvePnPRansac(
        points, pixels, CAMERA.matrix, None, params=settings
    )
    return poses.pose_from(cv2.Rodrigues(rotation)[0], translation.ravel())


def poselib_essential(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    pose = poselib.estimate_relative_pose(source, target, LENS, LENS, OPTIONS)[0]
    return poses.skew(pose.t) @ pose.R


RULES = {
    "ransacReprojThreshold": THRESHOLD_PX,
    "maxIters": MAX_ITERATIONS,
    "confidence": CONFIDENCE,
}
USAC = {"method": cv2.USAC_FAST, **RULES}
OPENCV: dict[str, Solver] = {  # USAC_FAST where it is offered, and plain RANSAC elsewhere
    "Translation": lambda a, b: cv2.estimateTranslation2D(a, b, **RULES)[0],
    "Similarity": lambda a, b: cv2.estimateAffinePartial2D(a, b, **RULES)[0],
    "Affine": lambda a, b: cv2.estimateAffine2D(a, b, **USAC)[0],
    "Homography": lambda a, b: cv2.findHomography(a, b, **USAC)[0],
    "Fundamental": lambda a, b: cv2.findFundamentalMat(a, b, **USAC)[0],
    "Essential": lambda a, b: cv2.findEssentialMat(
        a, b, CAMERA.matrix, cv2.USAC_FAST, CONFIDENCE, THRESHOLD_PX, MAX_ITERATIONS
    )[0],
    "AbsolutePose": usac_pose,
    "Rigid": lambda a, b: cv2.estimateAffine3D(a, b, None, None, THRESHOLD_PX, CONFIDENCE)[1],
}
POSELIB: dict[str, Solver] = {
    "Homography": lambda a, b: poselib.estimate_homography(a, b, OPTIONS)[0],
    "Fundamental": lambda a, b: poselib.estimate_fundamental(a, b, OPTIONS)[0],
    "Essential": poselib_essential,
    "AbsolutePose": lambda a, b: poselib.estimate_absolute_pose(b, a, LENS, OPTIONS)[0].Rt,
}


def measured(solve: Solver, problems: list[Problem]) -> tuple[float, float]:
    """The mean time in milliseconds, and the median error."""
    times, errors = [], []
    for each in problems:
        start = time.process_time()
        found = solve(each.source, each.target)
        times.append(1000 * (time.process_time() - start))
        errors.append(each.error(squared_up(np.array(found))))
        if times[-1] < 1:
            times[-1] = cpu_ms(lambda each=each: solve(each.source, each.target), seconds=0)
    return float(np.mean(times)), float(np.median(errors))


def row(name: str, count: int, share: float) -> list[object]:
    problems = [problem(name, count, share, seed) for seed in range(SEEDS[count])]

    def ours(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        model = problems[0].model
        return ransac(model, source, target, THRESHOLD_PX, max_iterations=MAX_ITERATIONS).parameters

    ours(problems[0].source, problems[0].target)
    milliseconds, error = measured(ours, problems)
    cells: list[object] = [name, count, f"{share:.0%}", milliseconds, error]
    for peer in (OPENCV, POSELIB):
        found = measured(peer[name], problems) if name in peer else None
        cells += [found[0] / milliseconds, found[1]] if found else ["–", "–"]
    return cells


def main(names: tuple[str, ...] = NAMES) -> None:
    header = [
        "model",
        "pairs",
        "outliers",
        "ms",
        "error",
        "× OpenCV",
        "its error",
        "× PoseLib",
        "its error",
    ]
    rows = [
        row(name, count, share)
        for name in names
        for count in SEEDS
        for share in SHARES.get(name, (0.5, 0.8))
    ]
    print_table("RANSAC, with errors in pixels from the truth", header, rows)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or NAMES)
