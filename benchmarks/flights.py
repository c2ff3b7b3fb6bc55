"""Visual-inertial odometry on the rendered EuRoC flights, from raw images."""

from benchmarks.timing import STREET, larger_set, print_table, yardstick  # isort: skip

import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.drives import Outcome, share_inside
from feature_matching_ros.geometry import remap
from feature_matching_ros.odometry import VisualOdometry
from feature_matching_ros.recordings.pose_files import read_poses

FLIGHTS = "V2_01", "V1_03", "MH_04"
BLACKOUT_S = 30, 32
# Each has the number of cameras, whether the IMU is used, and whether there is a blackout.
SETUPS = {
    "stereo + IMU": (2, True, False),
    "the same, 2 s dark": (2, True, True),
    "one camera + IMU": (1, True, False),
    "stereo": (2, False, False),
}


class Flight:
    """Decoded, so that only the odometry is timed."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.truth = folder / "mav0", read_poses(folder / "poses.txt").poses
        sides = [sorted((self.folder / name / "data").iterdir()) for name in ("cam0", "cam1")]
        self.stamps = [int(file.stem) / 1e9 for file in sides[0]]
        self.images = [
            [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in pair]
            for pair in zip(*sides, strict=True)
        ]
        imu = np.loadtxt(self.folder / "imu0/data.csv", delimiter=",")
        imu[:, 0] /= 1e9
        self.imu = np.split(imu, imu[:, 0].searchsorted(self.stamps, "right"))[:-1]

    def follow(self, cameras: int, with_imu: bool, is_dark: bool) -> tuple[Outcome, np.ndarray]:
        """Also gives each frame's CPU time in ms."""
        odometry, estimates, times_ms = VisualOdometry.from_calibration(self.folder), [], []
        for stamp, images, imu in zip(self.stamps, self.images, self.imu, strict=True):
            if is_dark and BLACKOUT_S[0] <= stamp - self.stamps[0] < BLACKOUT_S[1]:
                images = [np.zeros_like(image) for image in images]
            start = time.process_time()
            if with_imu:
                odometry.add_imu(imu[:, 0], imu[:, 1:4], imu[:, 4:])
            estimates.append(odometry.track(*images[:cameras], stamp=stamp))
            times_ms.append(1000 * (time.process_time() - start))
        truth = np.linalg.inv(self.truth[0]) @ self.truth
        return Outcome(estimates, truth, float(np.mean(times_ms))), np.array(times_ms)


def main() -> None:
    folders = [folder for name in FLIGHTS if (folder := larger_set(f"flights/{name}"))]
    if not folders:
        return
    remap.warm_up()
    baseline_ms, rows = yardstick("textbook_odometry", STREET)["cpu_ms_per_frame"], []
    for folder in folders:
        flight = Flight(folder)
        if not rows:
            flight.follow(*SETUPS["stereo + IMU"])  # loads the kernels
        for name, setup in SETUPS.items():
            run, times_ms = flight.follow(*setup)
            accuracy = run.ate_m, len(run.estimates) - len(run.with_pose)
            inside = share_inside(run.chi_squares), share_inside(run.pose_chi_squares)
            speed = run.cpu_ms, float(np.percentile(times_ms, 99)), baseline_ms / run.cpu_ms
            rows.append((name, folder.name, *accuracy, *inside, *speed))
        del flight  # it holds a gigabyte
    header = "", "flight", "ATE, m", "no pose", "steps inside", "poses inside"
    header += "ms", "99th percentile", f"times faster than the textbook's {baseline_ms:.0f} ms"
    print_table("Flights", header, sorted(rows, key=lambda row: list(SETUPS).index(row[0])))


if __name__ == "__main__":
    main()
