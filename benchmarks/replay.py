"""`feature-matching replay` as a user runs it, and what reading and rectifying a frame cost."""

from benchmarks.timing import DATA, SIZES, STREET, cpu_ms, print_table, yardstick  # isort: skip

import json
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.commands import run_command
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.rectification import Rectifier
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.pose_files import read_poses


def real_recordings(folder: Path) -> None:
    run_command(
        "replay", DATA / "bags/distorted_stereo", "--out", folder
    )  # also compiles the kernels
    truth = DATA / "bags/distorted_stereo.poses.txt"
    score = yardstick("score_trajectory", folder / "poses.txt", truth, "--lengths", 10, 20)
    run_command("replay", DATA / "bags/standstill", "--out", folder, "--nodes", "odometry")
    moved_m = np.linalg.norm(read_poses(folder / "poses.txt").poses[:, :3, 3], axis=1).max()
    rows = [
        ["distorted_stereo, drift in %", score["translation_percent"]],
        ["standstill, farthest from the start in mm", 1000 * moved_m],
    ]
    print_table("Bags, with no option", ["", "result"], rows)

    driven_s, rows, texts = np.loadtxt(STREET / "times.txt")[-1], [], set()
    for nodes in ("odometry,vehicles", "odometry"):
        run = run_command("replay", STREET, "--out", folder, "--nodes", nodes)
        playing_s = json.loads((folder / "summary.json").read_text())["seconds"]
        texts.add((folder / "poses.txt").read_text())
        rows.append([nodes, run.wall_s, driven_s / run.wall_s, run.wall_s - playing_s, run.cpu_s])
    header = ["nodes", "seconds", "x real time", "of which start and report, s", "CPU, s"]
    print_table("The street, start-up included", header, rows)
    print(f"\nBoth runs gave {'the same' if len(texts) == 1 else 'DIFFERENT'} poses.")


def reading() -> None:
    rows = []
    for name in ("drives/street", "bags/distorted_stereo", "bags/standstill", "bags/rgbd_room"):
        recording, started = open_recording(DATA / name), time.process_time()
        count = sum(1 for _ in recording.frames())
        rows.append([name, 1000 * (time.process_time() - started) / count])
    print_table("Reading and decoding", ["recording", "CPU a frame, ms"], rows)


def rectifying() -> None:
    photo = read_image(STREET / "image_0/000000.jpg")
    rows = [[size, _rectifying_ms(cv2.resize(photo, size))] for size in SIZES]
    print_table("Rectifying", ["size", "CPU an image, ms"], rows)


def _rectifying_ms(image: np.ndarray) -> float:
    height, width = image.shape
    k = [[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]]
    rectifier = Rectifier(Calibration.from_matrices(width, height, k=k, d=[-0.3, 0.1, 0, 0]))
    return cpu_ms(lambda: rectifier.rectify(image))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        real_recordings(Path(folder))
    reading()
    rectifying()


if __name__ == "__main__":
    main()
