"""Map fixes: on the real recordings, and in maps of many photos."""

from benchmarks.timing import DATA, STREET, print_table, yardstick  # isort: skip

import argparse
import gc
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.localization.building import build_map
from feature_matching_ros.localization.localizer import Localizer, warm_up
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.recordings.opening import open_recording
from feature_matching_ros.recordings.rectified import rectified_frames

TILES, FLIGHT = DATA / "terrain/tiles", DATA / "terrain/flight"


def load(folder: Path, side: str = "image") -> tuple[list[np.ndarray], Camera, np.ndarray]:
    recording = open_recording(folder)
    frames = [frame.images for frame in rectified_frames(recording)]
    return [getattr(frame, side) for frame in frames], frames[0].camera, recording.truth


def follow(photo_map, images, camera, truth, period_s):
    """Each frame's error, NaN without a fix, and its CPU time in ms."""
    warm_up(photo_map)
    gc.freeze()  # as a node does: a full collection over Numba's objects takes several frames
    localizer, errors, times = Localizer(photo_map), [], []
    for index, (image, pose) in enumerate(zip(images, truth, strict=True)):
        start = time.process_time()
        fix = localizer.locate(image, camera, index * period_s)
        times.append(1000 * (time.process_time() - start))
        errors.append(np.linalg.norm((fix.map_from_camera - pose)[:3, 3]) if fix else np.nan)
    return np.array(errors), np.array(times)


def scored(name, near_m, errors, times):
    fixed = f"{100 * np.mean(errors <= near_m):.1f} %"
    return name, near_m, fixed, int(np.sum(errors > 5)), float(np.nanmedian(errors)), times.mean()


def recordings(scratch: Path) -> None:
    build_map([TILES], scratch / "terrain.map")
    terrain, (images, camera, truth) = PhotoMap(scratch / "terrain.map"), load(FLIGHT)
    rows = [scored("flight", 1.0, *follow(terrain, images, camera, truth, 0.5))]
    rows += [scored("flight, each frame lost", 1.0, *follow(terrain, images, camera, truth, 0))]
    fixes = scratch / "fixes.csv"
    milliseconds = yardstick("textbook_localizer", TILES, FLIGHT, fixes)["cpu_ms_per_frame"]
    score = yardstick("score_fixes", fixes, FLIGHT / "poses.txt", "--near", 1)
    found = f"{100 * score['recall']:.1f} %", score["false_fixes"], score["median_error_m"]
    rows.append(("flight, SIFT + FLANN + solvePnPRansac", 1.0, *found, milliseconds))

    build_map([STREET], scratch / "street.map", STREET / "poses.txt")
    street, (images, camera, truth) = PhotoMap(scratch / "street.map"), load(STREET, "right")
    truth = truth @ poses.pose_from(np.eye(3), (camera.baseline_m, 0, 0))
    for exposure in (2.5, 0.3):
        exposed = [cv2.convertScaleAbs(image, alpha=exposure) for image in images]
        result = follow(street, exposed, camera, truth, 0.1)
        rows.append(scored(f"street, right camera at {exposure}x", 0.25, *result))
    header = "input", "near, m", "fixed near", "false", "median error, m", "CPU ms a frame"
    print_table("Fixes", header, rows)
    print(f"\nOn the flight, {milliseconds / rows[0][-1]:.1f}x less CPU than the textbook's.")


def write_decoys(folder: Path, count: int, side: int) -> None:
    """Mirrored, rotated and scaled cuts of the real photos: the same fields, but no true match."""
    folder.mkdir()
    random = np.random.default_rng(0)
    tiles = [cv2.flip(cv2.imread(str(path), 0), 1) for path in sorted(TILES.glob("*.jpg"))]
    for index in range(count):
        warp = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), random.uniform(0.7, 1.4))
        warp[:, 2] = side / 2 - warp[:, :2] @ random.uniform(300, 1000, 2)
        cut = cv2.warpAffine(tiles[index % len(tiles)], warp, (side, side))
        cv2.imwrite(str(folder / f"{index}.jpg"), cut)
        east, north = 0.14 * side * np.array(divmod(index, 100))
        np.savetxt(folder / f"{index}.jgw", [0.14, 0, 0, -0.14, 500 + east, north])


def use_map(path: Path) -> None:
    """In a process of its own, so that the memory is the localizer's."""
    images, camera, truth = load(FLIGHT)
    start = time.process_time()
    photo_map = PhotoMap(path)
    opening_ms = 1000 * (time.process_time() - start)
    errors, searching = follow(photo_map, images, camera, truth, 0)
    tracking = follow(photo_map, images, camera, truth, 0.5)[1]
    peak_mb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    found = f"{100 * np.mean(errors <= 1):.0f} %"
    times = np.median(searching), searching.max(), np.median(tracking)
    print(json.dumps([opening_ms, found, *times, peak_mb]))


def large_maps(scratch: Path, counts: list[int], side: int) -> None:
    build_map([TILES], scratch / "terrain.map")  # so that no row pays for compiling
    warm_up(PhotoMap(scratch / "terrain.map"))
    rows = []
    for count in counts:
        decoys, path = scratch / f"decoys_{count}", scratch / f"{count}.map"
        write_decoys(decoys, count - 4, side)
        start = time.process_time()
        build_map([TILES, decoys], path)
        building_ms = 1000 * (time.process_time() - start) / count
        command = [sys.executable, "-m", "benchmarks.localization", "--use", str(path)]
        used = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        rows.append((count, building_ms, path.stat().st_size // 10**6, *used))
    header = "photos", "build, ms a photo", "file, MB", "open, ms", "found from nothing"
    header += "search, ms", "slowest search, ms", "tracking, ms", "memory, MB"
    print_table(f"The flight's four photos among others of {side}x{side}", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs="+", help="time only maps of these sizes")
    parser.add_argument("--side", type=int, default=400, help="of the added photos, in pixels")
    parser.add_argument("--use", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.use:
        return use_map(arguments.use)
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.photos:
            recordings(Path(scratch))
        large_maps(Path(scratch), arguments.photos or [100, 1000], arguments.side)


if __name__ == "__main__":
    main()
