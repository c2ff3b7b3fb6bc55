"""Random faults in random stretches of the recordings: is any pose confidently wrong?"""

from benchmarks.timing import DATA, larger_set, print_table  # isort: skip

import collections
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.drives import CHI_SQUARE_5_SIGMA, Footage, Outcome, Shot
from benchmarks.flights import FLIGHTS
from benchmarks.odometry import REAL_SETS, read_truth
from feature_matching_ros.support.errors import InputError

TRIALS, FRAMES = 100, 100  # for each recording, and in each trial
RECORDINGS = {
    **{f"flights/{name}": ("stereo", (0.005, 0.05)) for name in FLIGHTS},
    **{name: REAL_SETS[name] for name in ("drives/street", "drives/suburb", "kitchen", "tum_rpy")},
}
Random = np.random.Generator
Fault = Callable[[list[Shot], Random], list[Shot]]  # from the clean shots of its stretch


def _with_images(shots: list[Shot], change: Callable[[np.ndarray], np.ndarray]) -> list[Shot]:
    return [
        shot._replace(
            left=change(shot.left), right=None if shot.right is None else change(shot.right)
        )
        for shot in shots
    ]


def _covered(shots: list[Shot], left: np.ndarray, right: np.ndarray, grey: int) -> list[Shot]:
    return [
        shot._replace(
            left=np.where(left, np.uint8(grey), shot.left),
            right=None if shot.right is None else np.where(right, np.uint8(grey), shot.right),
        )
        for shot in shots
    ]


def clean(shots: list[Shot], _: Random) -> list[Shot]:
    return shots


def black(shots: list[Shot], _: Random) -> list[Shot]:
    return _with_images(shots, np.zeros_like)


def frozen(shots: list[Shot], _: Random) -> list[Shot]:
    first = shots[0]
    return [s._replace(left=first.left, right=first.right, depth_m=first.depth_m) for s in shots]


def defocused(shots: list[Shot], random: Random) -> list[Shot]:
    sigma_px = random.uniform(2, 6)
    return _with_images(shots, lambda image: cv2.GaussianBlur(image, (0, 0), sigma_px))


def dim(shots: list[Shot], random: Random) -> list[Shot]:
    gain, noise = random.uniform(0.08, 0.3), random.uniform(1, 4)

    def darken(image: np.ndarray) -> np.ndarray:
        noisy = gain * image + noise * random.standard_normal(image.shape, np.float32)
        return np.clip(noisy, 0, 255).astype(np.uint8)

    return _with_images(shots, darken)


def one_strip(shots: list[Shot], random: Random) -> list[Shot]:
    """All but some rows or columns are covered."""
    axis, share = random.integers(2), random.uniform(0.15, 0.35)
    size = shots[0].left.shape[axis]
    offsets = np.arange(size) / size - random.uniform(0, 1 - share)
    is_open = np.expand_dims((offsets >= 0) & (offsets < share), 1 - axis)
    in_right = np.roll(is_open, -size // 8, 1)  # the cover is near
    return _covered(shots, ~is_open, ~in_right, 90)


def dropped(shots: list[Shot], random: Random) -> list[Shot]:
    """The IMU's samples still arrive."""
    kept, samples = [], ()
    for shot in shots:
        samples += shot.imu
        if shot is shots[-1] or random.random() < 0.25:
            kept.append(shot._replace(imu=samples))
            samples = ()
    return kept


def no_imu(shots: list[Shot], _: Random) -> list[Shot]:
    return [shot._replace(imu=()) for shot in shots]


def dirt(shots: list[Shot], random: Random) -> list[Shot]:
    """Sharp specks on the glass, at other places in each camera."""
    shape = shots[0].left.shape[:2]
    specks = [cv2.GaussianBlur(random.standard_normal(shape), (0, 0), 4) for _ in range(2)]
    left, right = (each > random.uniform(1.0, 1.8) * each.std() for each in specks)
    return _covered(shots, left, right, 30)


FAULTS: tuple[Fault, ...] = clean, black, frozen, defocused, dim, one_strip, dropped, no_imu, dirt


class Trial(NamedTuple):
    footage: Footage
    sensor: str
    settings: dict[str, object]
    fault: str
    first: int  # of the recording's frames
    faulty: slice  # of the trial's

    def run(self) -> Outcome:
        return self.footage.follow(self.sensor, **self.settings)


def draw_trial(footage: Footage, sensor: str, is_car: bool, seed: int) -> Trial:
    random = np.random.default_rng(seed)
    first = int(random.integers(max(len(footage.shots) - FRAMES, 1)))
    shots, fault = footage.shots[first : first + FRAMES], FAULTS[seed % len(FAULTS)]
    start = max(int(random.integers(len(shots) // 2)), 2)  # the first image is the origin
    faulty = slice(start, start + int(random.integers(4, 40)))
    settings: dict[str, object] = {"use_imu": bool(footage.imu) and random.random() < 0.7}
    if (is_car or settings["use_imu"]) and random.random() < 0.4:
        sensor = "mono"
    if not is_car:
        settings["camera_height"] = 0.0
    shots[faulty] = fault(shots[faulty], random)
    footage = dataclasses.replace(footage, shots=shots)
    return Trial(footage, sensor, settings, fault.__name__, first, faulty)


def _results() -> Iterator[tuple[str, str, float, float]]:
    """Each trial's fault and sensor, its largest χ², and the share of its frames with a pose."""
    for number, (name, (sensor, truth_sigmas)) in enumerate(RECORDINGS.items()):
        is_car = name.startswith("drives/")
        if path := DATA / name if is_car else larger_set(name):
            footage = Footage.recorded(path, read_truth(path))
            for seed in range(number * TRIALS, (number + 1) * TRIALS):
                trial = draw_trial(footage, sensor, is_car, seed)
                try:
                    run = trial.run()
                except InputError:  # dirt can make a pair look unrectified
                    yield trial.fault, trial.sensor, 0.0, 0.0
                    continue
                largest = run.chi_squares_allowing(*truth_sigmas).max(initial=0.0)
                yield trial.fault, trial.sensor, largest, len(run.with_pose) / len(run.estimates)


def main() -> None:
    groups = collections.defaultdict(list)
    for fault, sensor, *scores in _results():
        groups[fault, "one camera" if sensor == "mono" else "with depth"].append(scores)
    rows = []
    for key, scores in sorted(groups.items()):
        largest, with_pose = np.transpose(scores)
        wrong = int(np.count_nonzero(largest > CHI_SQUARE_5_SIGMA))
        rows.append((*key, len(scores), wrong, largest.max(), 100 * with_pose.mean()))
    header = "fault", "", "trials", "beyond 5 sigma", "largest χ²", "frames with a pose, %"
    print_table("Random faults", header, rows)


if __name__ == "__main__":
    main()
