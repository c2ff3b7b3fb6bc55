"""The odometry's drift, CPU time and covariance, through `VisualOdometry.track`."""

from benchmarks.timing import DATA, SIZES, STREET, larger_set, print_table, run_parts, yardstick  # isort: skip

import statistics
import time

import numpy as np

from benchmarks.drives import SENSORS, Footage, Outcome, share_inside, varied_drives
from feature_matching_ros.odometry import VisualOdometry
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.simulation import Drive, Street
from feature_matching_ros.tracking.extractor import ExtractorSettings

SUBURB = DATA / "drives/suburb"
LARGER_SETS = {
    "euroc_mh01": ("stereo", "euroc_mh01/poses.txt"),
    "kitchen": ("rgbd", "kitchen.poses.txt"),
    "tum_rpy": ("rgbd", "tum_rpy.poses.txt"),
    "rover": ("stereo", None),
}
NO_TRUTH = np.broadcast_to(np.eye(4), (1_000_000, 4, 4))


def drifts() -> None:
    street, turn = Footage.recorded(STREET), Footage.recorded(DATA / "drives/turn")
    count = len(street.shots)
    room = Footage.recorded(
        DATA / "bags/rgbd_room", read_poses(DATA / "bags/rgbd_room.poses.txt").poses
    )
    runs = {
        "`street`": (street.follow(), (100, 200)),
        "`street`, backwards": (street.cut(reversed(range(count))).follow(), (100, 200)),
        "`street`, every second frame": (street.cut(range(0, count, 2)).follow(), (100, 200)),
        "`street`, every fifth frame": (street.cut(range(0, count, 5)).follow(), (100, 200)),
        "`street`, the worst of 12 starts": (_worst_start(street), (100, 200)),
        "`street`, one camera": (street.follow("mono"), (100, 200)),
        "`turn` (only its true rotation is usable)": (turn.follow(), (25,)),
        "`rgbd_room`": (room.follow("rgbd"), (0.5, 1)),
        "simulated street": (Footage.simulated(Drive()).follow(), (100, 200)),
    }
    rows = [
        (name, ", ".join(map(str, lengths)), *run.drift(lengths)[:2], len(run.untracked))
        for name, (run, lengths) in runs.items()
    ]
    print_table("Drift", ("drive", "over metres", "%", "°/100 m", "frames not tracked"), rows)


def _worst_start(street: Footage) -> Outcome:
    runs = (street.cut(range(first, len(street.shots))).follow() for first in range(1, 200, 17))
    return max(runs, key=lambda run: (len(run.untracked), run.drift().translation_percent))


def speed() -> None:
    street = Footage.recorded(STREET)
    baseline_ms = yardstick("textbook_odometry", STREET)["cpu_ms_per_frame"]
    rows: list[tuple[str, float, float]] = [("OpenCV: ORB, brute force, PnP", baseline_ms, 1.0)]
    for sensor in ("stereo", "mono"):
        cpu_ms = statistics.median(street.follow(sensor).cpu_ms for _ in range(3))
        rows.append((f"ours, {sensor}", cpu_ms, baseline_ms / cpu_ms))
    print_table("CPU a frame on `street`", ("", "ms", "times faster"), rows)


def sizes() -> None:
    rows = []
    usual = ExtractorSettings.max_keypoints
    for size, wanted in (*((size, usual) for size in SIZES), (SIZES[-1], 10 * usual)):
        drive = Drive(25, Street(seed=7), size=size)
        odometry = VisualOdometry(drive.camera, extractor=ExtractorSettings(max_keypoints=wanted))
        stages_ms, counts = [], []
        for frame in drive:
            images, clock = (frame.left, frame.right), [time.process_time()]
            keypoints = odometry.extractor.extract(*images)
            clock.append(time.process_time())
            matches = odometry.tracker.follow(keypoints, frame.stamp)
            clock.append(time.process_time())
            odometry.estimator.update(matches, frame.stamp)
            stages_ms.append(1000 * np.diff([*clock, time.process_time()]))
            counts.append(len(keypoints))
        medians = np.median(stages_ms, axis=0).tolist()
        rows.append((size, int(np.median(counts)), *medians, sum(medians)))
    header = ("stereo pair", "keypoints", "extract", "match", "estimate", "all")
    print_table("CPU a frame by size, ms", header, rows)


def covariances() -> None:
    rows = []
    for name, drive in varied_drives(frames=120, seed=5).items():
        footage = Footage.simulated(drive)
        runs = (footage.follow(sensor) for sensor in SENSORS)
        cells = (
            f"{share_inside(run.chi_squares)}, {share_inside(run.pose_chi_squares)}, "
            f"{100 * (run.scale - 1):+.1f} %"
            for run in runs
        )
        rows.append((name, *cells))
    title = "Steps and poses inside their 95 % ellipsoid, and scale error"
    print_table(title, ("drive", *SENSORS), rows)


def suburb() -> None:
    footage = Footage.recorded(SUBURB, read_poses(SUBURB / "poses.txt").poses)
    runs = {
        (sensor, use_imu): footage.follow(sensor, use_imu=use_imu)
        for sensor in ("stereo", "mono")
        for use_imu in (False, True)
    }
    rows = [(*key, *run.drift((50, 100))[:2], run.ate_m) for key, run in runs.items()]
    print_table("`suburb`", ("camera", "IMU", "%", "°/100 m", "ATE, m"), rows)
    end, starts_s = runs["stereo", True].poses[-1, :3, 3], range(1, 19, 2)
    ends = (footage.blanked(start_s, 2).follow().poses[-1, :3, 3] for start_s in starts_s)
    rows = [("the end moves by, m", *(float(np.linalg.norm(each - end)) for each in ends))]
    print_table("`suburb` with 2 s of black images", ("from second", *map(str, starts_s)), rows)


def larger_sets() -> None:
    rows = []
    for name, (sensor, truth_file) in LARGER_SETS.items():
        if path := larger_set(name):
            truth = read_poses(path.parent / truth_file).poses if truth_file else NO_TRUTH
            run = Footage.recorded(path, truth).follow(sensor)
            scores = (run.ate_m, share_inside(run.pose_chi_squares)) if truth_file else ("", "")
            rows.append((f"`{name}`", len(run.estimates), len(run.untracked), *scores))
    print_table("Larger sets", ("", "frames", "not tracked", "ATE, m", "poses inside"), rows)


def main() -> None:
    run_parts(__doc__, drifts, speed, sizes, covariances, suburb, larger_sets)


if __name__ == "__main__":
    main()
