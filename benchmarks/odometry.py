"""The odometry's drift, CPU time and covariance, through `VisualOdometry.track`."""

from benchmarks.timing import DATA, SIZES, STREET, larger_set, print_table, run_parts, yardstick  # isort: skip

import math
import mmap
import statistics
import time
from pathlib import Path

import numpy as np
from synthetic_tracks import MOUNT, Scenario, circling

from benchmarks.drives import SENSORS, Footage, Outcome, share_inside, varied_drives
from feature_matching_ros.geometry.poses import inverse
from feature_matching_ros.odometry import VisualOdometry
from feature_matching_ros.odometry.estimator import PoseEstimator
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.simulation import Drive, SimulatedImu, Street
from feature_matching_ros.tracking.extractor import ExtractorSettings

SUBURB, ROOM = DATA / "drives/suburb", DATA / "bags/rgbd_room"
# Each has its sensor, and the sigmas of its truth's own error in metres and degrees.
MOTION_CAPTURE, KINECT_FUSION, GPS_INS = (0.01, 0.5), (0.02, 1.0), (0.5, 0.3)
REAL_SETS = {
    "drives/street": ("stereo", GPS_INS),
    "drives/turn": ("stereo", GPS_INS),
    "drives/suburb": ("stereo", (1.0, 0.5)),  # its first 1.4 s are interpolated
    "bags/rgbd_room": ("rgbd", KINECT_FUSION),
    "euroc_mh01": ("stereo", MOTION_CAPTURE),
    "kitchen": ("rgbd", KINECT_FUSION),
    "tum_rpy": ("rgbd", MOTION_CAPTURE),
    "rover": ("stereo", None),
}
NO_TRUTH = np.broadcast_to(np.eye(4), (1_000_000, 4, 4))


def read_truth(recording: Path) -> np.ndarray:
    beside = recording.with_suffix(".poses.txt")
    return read_poses(beside if beside.exists() else recording / "poses.txt").poses


def drifts() -> None:
    street, turn = Footage.recorded(STREET), Footage.recorded(DATA / "drives/turn")
    count = len(street.shots)
    room = Footage.recorded(ROOM, read_truth(ROOM))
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
    runs: dict[str, list[Outcome]] = {sensor: [] for sensor in SENSORS}
    for seed in range(5, 9):
        random = np.random.default_rng(seed)
        for drive in varied_drives(frames=60, seed=seed).values():
            footage = Footage.simulated(drive)
            for sensor in SENSORS:
                runs[sensor].append(footage.miscalibrated(random).follow(sensor))
    rows = []
    for sensor, outcomes in runs.items():
        steps = np.concatenate([run.chi_squares for run in outcomes])
        poses = np.concatenate([run.pose_chi_squares for run in outcomes])
        rows.append((sensor, share_inside(steps), share_inside(poses), poses.max()))
    title = f"Inside the 95 % ellipsoid, on {len(outcomes)} drives with usual calibrations"
    print_table(title, ("", "steps", "poses", "largest χ² of a pose"), rows)


def suburb() -> None:
    footage = Footage.recorded(SUBURB, read_truth(SUBURB))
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


def real_sets() -> None:
    rows = []
    for name, (sensor, truth_sigmas) in REAL_SETS.items():
        if not (path := DATA / name if "/" in name else larger_set(name)):
            continue
        run = Footage.recorded(path, read_truth(path) if truth_sigmas else NO_TRUTH).follow(sensor)
        scores = "", "", ""
        if truth_sigmas:
            chi_squares = run.chi_squares_allowing(*truth_sigmas)
            scores = run.ate_m, share_inside(chi_squares), chi_squares.max()
        rows.append((f"`{path.name}`", len(run.estimates), len(run.untracked), *scores))
    header = "", "frames", "not tracked", "ATE, m", "poses inside", "largest χ²"
    print_table("Real recordings, allowing for their truth's error", header, rows)


def hour() -> None:
    """The estimator alone, on a point cloud: rendering an hour of images would take far longer."""
    scenario, imu, random = Scenario(circling(3.0)), SimulatedImu(), np.random.default_rng(0)
    points, estimator = random.uniform((-40, -40, -4), (40, 50, 8), (3000, 3)), PoseEstimator()
    estimator.imu, rows = imu.calibration(MOUNT), []
    for minute in range(60):
        stamps, cpu_s = np.arange(60 * minute, 60 * minute + 60, 1 / scenario.rate_hz), 0.0
        estimator.add_imu(*imu.samples(scenario.motion, 60 * minute, 60 * minute + 59.999))
        for stamp in stamps.tolist():
            matches, start = scenario.matches(points, stamp, random), time.process_time()
            estimate = estimator.update(matches, stamp)
            cpu_s += time.process_time() - start
        if minute in (1, 30, 59):
            truth = inverse(scenario.motion(0) @ MOUNT) @ scenario.motion(stamp) @ MOUNT
            error_m = math.dist(truth[:3, 3], estimate.pose[:3, 3])
            sigma_m = math.sqrt(estimate.covariance[:3, :3].trace())
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            costs = 1000 * cpu_s / len(stamps), pages * mmap.PAGESIZE / 1e6
            rows.append((minute + 1, *costs, error_m, sigma_m))
    header = "minute", "ms a frame", "resident MB", "error, m", "sigma, m"
    print_table("An hour of stereo at 20 Hz with an IMU at 200 Hz", header, rows)


def main() -> None:
    # The hour is first, or its resident memory would include the recordings.
    run_parts(__doc__, hour, drifts, speed, sizes, covariances, suburb, real_sets)


if __name__ == "__main__":
    main()
