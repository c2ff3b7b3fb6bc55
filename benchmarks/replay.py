"""`feature-matching replay` as a user runs it, and what reading and rectifying a frame cost."""

from benchmarks.timing import DATA, cpu_ms, print_table, yardstick  # isort: skip

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.rectification import Rectifier
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.simulation import Drive, write_kitti

STREET = DATA / "drives/street"
SIZES = (320, 240), (1242, 375), (1920, 1080)


class Run(NamedTuple):
    frames: int
    seconds: float  # on the clock, from the command's start to its end
    playing_s: float
    cpu_s: float  # of the command and all its nodes
    largest_mb: float  # the most that one process had resident


def replay(recording: Path, folder: Path, *options: str) -> Run:
    command = [sys.executable, "-m", "feature_matching_ros", "replay", str(recording), *options]
    started = time.monotonic()
    process = subprocess.Popen(
        [*command, "--out", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - started
    if status:
        raise SystemExit(f"this failed: {' '.join(command)}")
    summary = json.loads((folder / "summary.json").read_text())
    cpu_s = usage.ru_utime + usage.ru_stime
    return Run(summary["frames"], seconds, summary["seconds"], cpu_s, usage.ru_maxrss / 1024)


def real_recordings(folder: Path) -> None:
    replay(DATA / "bags/distorted_stereo", folder)  # also compiles the kernels
    truth = DATA / "bags/distorted_stereo.poses.txt"
    score = yardstick("score_trajectory", folder / "poses.txt", truth, "--lengths", 10, 20)
    replay(DATA / "bags/standstill", folder, "--nodes", "odometry")
    moved_m = np.linalg.norm(read_poses(folder / "poses.txt").poses[:, :3, 3], axis=1).max()
    rows = [
        ["distorted_stereo, drift in %", score["translation_percent"]],
        ["standstill, farthest from the start in mm", 1000 * moved_m],
    ]
    print_table("Bags, with no option", ["", "result"], rows)

    driven_s, rows, texts = np.loadtxt(STREET / "times.txt")[-1], [], set()
    for nodes in ("odometry,vehicles", "odometry"):
        run = replay(STREET, folder, "--nodes", nodes)
        texts.add((folder / "poses.txt").read_text())
        rows.append(
            [nodes, run.seconds, driven_s / run.seconds, run.seconds - run.playing_s, run.cpu_s]
        )
    header = ["nodes", "seconds", "x real time", "of which start and report, s", "CPU, s"]
    print_table("The street, start-up included", header, rows)
    print(f"\nBoth runs gave {'the same' if len(texts) == 1 else 'DIFFERENT'} poses.")


def sizes_and_lengths(folder: Path) -> None:
    rows = []
    for size, frames in ((SIZES[0], 100), (SIZES[0], 1000), (SIZES[1], 60), (SIZES[2], 30)):
        drive = folder / f"{size[0]}-{frames}"
        write_kitti(Drive(frames, size=size), drive)
        run = replay(drive, folder, "--nodes", "odometry")
        rows.append(["{}x{}".format(*size), frames, frames / run.playing_s, run.largest_mb])
    header = ["size", "frames", "frames a second", "largest process, MB"]
    print_table("Odometry on the simulated street, from files", header, rows)


def reading() -> None:
    rows = []
    for name in ("drives/street", "bags/distorted_stereo", "bags/standstill", "bags/rgbd_room"):
        recording, started = open_recording(DATA / name), time.process_time()
        count = sum(1 for _ in recording.frames())
        rows.append([name, 1000 * (time.process_time() - started) / count])
    print_table("Reading and decoding", ["recording", "CPU a frame, ms"], rows)


def rectifying() -> None:
    photo = read_image(STREET / "image_0/000000.jpg")
    rows = [["{}x{}".format(*size), _rectifying_ms(cv2.resize(photo, size))] for size in SIZES]
    print_table("Rectifying", ["size", "CPU an image, ms"], rows)


def _rectifying_ms(image: np.ndarray) -> float:
    height, width = image.shape
    k = [[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]]
    rectifier = Rectifier(Calibration.from_matrices(width, height, k=k, d=[-0.3, 0.1, 0, 0]))
    return cpu_ms(lambda: rectifier.rectify(image))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        real_recordings(Path(folder))
        sizes_and_lengths(Path(folder))
    reading()
    rectifying()


if __name__ == "__main__":
    main()
