"""The odometry's drift, CPU time and covariance, through `VisualOdometry.track`."""

from benchmarks.timing import DATA, SIZES, STREET, print_table, yardstick  # isort: skip

import dataclasses
import statistics
import time

import numpy as np

from benchmarks.drives import CHI_SQUARE_95, SENSORS, Footage, Outcome, varied_drives
from feature_matching_ros.geometry.poses import pose_from
from feature_matching_ros.odometry import VisualOdometry
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.simulation import Drive, Street
from feature_matching_ros.tracking.extractor import ExtractorSettings


def drifts(street: Footage, turn: Footage) -> None:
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


def speed(street: Footage) -> None:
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


def covariances(street: Footage, turn: Footage) -> None:
    rows, pooled = [], {sensor: [] for sensor in SENSORS}
    for name, drive in varied_drives(frames=120, seed=5).items():
        footage, cells = Footage.simulated(drive), []
        for sensor in SENSORS:
            run = footage.follow(sensor)
            pooled[sensor] += run.chi_squares.tolist()
            cells.append(f"{_inside(run.chi_squares)}, {100 * (run.scale - 1):+.1f} %")
        rows.append((name, *cells))
    rows.append(("all", *(_inside(np.array(pooled[sensor])) for sensor in SENSORS)))
    print_table("Steps inside their 95 % ellipsoid, and scale error", ("drive", *SENSORS), rows)
    rows = [_on_a_real_drive("`street`", street), _on_a_real_drive("`turn`", turn)]
    inside = "inside, by GPS/INS", "by the right camera"
    header = ("drive", "usual step's sigma, mm", "°", *inside, "last pose's χ²")
    print_table("Steps on real drives", header, rows)


def _on_a_real_drive(name: str, footage: Footage) -> tuple[object, ...]:
    run = footage.follow()
    sigmas = np.median(np.sqrt([each.step_covariance.diagonal() for each in run.estimates]), axis=0)
    millimetres = ", ".join(f"{1000 * sigma:.1f}" for sigma in sigmas[:3])
    degrees = ", ".join(f"{sigma:.4f}" for sigma in np.degrees(sigmas[3:]))
    # Both cameras' steps have errors, so their difference has twice the variance.
    by_right = Outcome(run.estimates, _from_the_right_camera(footage), 0.0).chi_squares / 2
    end = run.end_error @ np.linalg.solve(run.estimates[-1].covariance, run.end_error)
    return name, millimetres, degrees, _inside(run.chi_squares), _inside(by_right), float(end)


def _from_the_right_camera(footage: Footage) -> np.ndarray:
    """The left camera's poses, by tracking in the right one. In a mirror, that is the left."""
    camera, width = footage.camera, footage.shots[0].left.shape[1]
    shots = [s._replace(left=s.right[:, ::-1], right=s.left[:, ::-1]) for s in footage.shots]
    mirrored = Footage(dataclasses.replace(camera, cx=width - 1 - camera.cx), shots, 0.0)
    mirror = pose_from(np.diag([-1, 1, 1]), (camera.baseline_m, 0, 0))
    return mirror @ mirrored.follow().poses @ mirror


def _inside(chi_squares: np.ndarray) -> str:
    return f"{100 * np.mean(chi_squares < CHI_SQUARE_95):.0f} %"


def main() -> None:
    street, turn = (Footage.recorded(DATA / "drives" / name) for name in ("street", "turn"))
    drifts(street, turn)
    speed(street)
    sizes()
    covariances(street, turn)


if __name__ == "__main__":
    main()
