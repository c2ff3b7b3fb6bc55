"""SLAM: its error and CPU time on recordings, and how it scales on a long simulated drive."""

from benchmarks.timing import STREET, larger_set, print_table, run_parts, yardstick  # isort: skip

import dataclasses
import gc
import itertools
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from feature_matching_ros.evaluation.trajectory_error import absolute_trajectory_error
from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.localization import OdometryReading
from feature_matching_ros.mapping import Mapper, optimized_poses, slam
from feature_matching_ros.mapping.offline import camera_odometry
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, PoseGraph, RelativePose
from feature_matching_ros.recordings import open_recording, rectified_frames
from feature_matching_ros.recordings.pose_files import read_poses
from feature_matching_ros.simulation import Drive, Street

RECORDINGS = {
    **{f"flights/{name}": f"flights/{name}/poses.txt" for name in ("V2_01", "V1_03", "MH_04")},
    "kitchen": "kitchen.poses.txt",
}
NO_POSE = np.full((4, 4), np.nan)
ODOMETRY_SCALES = np.repeat([1.01, 1.005], 3)  # of the simulated odometry's steps


class TimedMapper(Mapper):
    """Counts its own CPU time, and commits once a second of the drive, as the node does."""

    def __init__(self, path: Path) -> None:
        slam.warm_up()
        gc.freeze()  # as a node does
        super().__init__(path)
        self.cpu_s, self._committed_at = 0.0, -math.inf

    def follow(
        self, reading: OdometryReading, images: RectifiedImages, mount: np.ndarray
    ) -> np.ndarray:
        """The live pose."""
        start = time.process_time()
        self.add_odometry(reading)
        if self.wants_keyframe:
            self.add_keyframe(reading.stamp, images, mount)
        found = self.pose()
        if reading.stamp >= self._committed_at + 1:
            self._committed_at = reading.stamp
            self.commit()
        self.cpu_s += time.process_time() - start
        return found[0] if found else NO_POSE

    def close(self) -> None:
        start = time.process_time()
        super().close()
        self.cpu_s += time.process_time() - start


def recordings() -> None:
    found = {name: larger_set(name) for name in RECORDINGS}
    if not (present := {name: folder for name, folder in found.items() if folder}):
        return
    textbook_ms, rows = yardstick("textbook_odometry", STREET)["cpu_ms_per_frame"], []
    for name, folder in present.items():
        recording, live, readings = open_recording(folder), [], []
        frames = camera_odometry(recording, rectified_frames(recording), None, [])
        with tempfile.TemporaryDirectory() as scratch, TimedMapper(Path(scratch, "map")) as mapper:
            for frame, _, reading, mapper.up in frames:
                live.append(mapper.follow(reading, frame.images, np.eye(4)))
                readings.append(reading)
        odometry = np.array([NO_POSE if each.is_lost else each.odom_from_base for each in readings])
        stamps = np.array([each.stamp for each in readings])
        optimized = optimized_poses(mapper.trajectory(), stamps, odometry)
        truth = read_poses(larger_set(RECORDINGS[name])).poses
        errors = (
            absolute_trajectory_error(np.array(each), truth) for each in (odometry, live, optimized)
        )
        covered, cpu_ms = np.isfinite(live).all(axis=(1, 2)).mean(), 1000 * mapper.cpu_s / len(live)
        rows.append(
            (name, *errors, 100 * covered, mapper.loop_closures, cpu_ms, textbook_ms / cpu_ms)
        )
    header = "recording", "ATE of the odometry, m", "live", "optimised", "% of frames live", "loops"
    header += "mapper, ms a frame", "times less than the textbook odometry"
    print_table("SLAM on recordings", header, rows)


class SimulatedTrip:
    """Joins drives end to start, and gives the mapper an odometry that drifts."""

    def __init__(self, mapper: TimedMapper) -> None:
        self.mapper, self.distance_m = mapper, 0.0
        self._odom_from_base, self._stamp = np.eye(4), 0.0

    def drive(self, drive: Drive) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The base's true pose and its live pose, for each frame."""
        for before, frame in itertools.pairwise(drive):
            step = poses.log(poses.inverse(before.world_from_base) @ frame.world_from_base)
            self._odom_from_base = self._odom_from_base @ poses.exp(step * ODOMETRY_SCALES)
            self._stamp += 1 / drive.rate_hz
            self.distance_m += math.hypot(*step[:3])
            reading = OdometryReading(self._stamp, self._odom_from_base, step * drive.rate_hz)
            images = RectifiedImages(drive.camera, frame.left, frame.right, None, None, np.eye(4))
            yield frame.world_from_base, self.mapper.follow(reading, images, drive.base_from_camera)


def long_drive() -> None:
    """25 blocks with different houses. Each is circled, and a straight road leads to the next."""
    rows, seams_m, wrong_loops, before = [], [], 0, (0.0, 0)
    with tempfile.TemporaryDirectory() as scratch, TimedMapper(Path(scratch, "map")) as mapper:
        trip, graph = SimulatedTrip(mapper), mapper.keyframes
        for block in range(25):
            first_node, first_edge = len(graph.nodes), len(graph.graph.edges)
            lap = list(trip.drive(Drive(street=Street(2 * block), laps=1.15, rate_hz=4)))
            true_end, end = lap[-1]
            true_start, start = min(
                lap[:30], key=lambda each: math.dist(each[0][:3, 3], true_end[:3, 3])
            )
            expected = start @ poses.inverse(true_start) @ true_end
            seams_m.append(math.dist(expected[:3, 3], end[:3, 3]))
            for _ in trip.drive(Drive(78, Street(2 * block + 1, straight_m=160), rate_hz=4)):
                pass
            wrong_loops += sum(
                edge.kind is EdgeKind.LOOP and edge.first < first_node
                for edge in graph.graph.edges[first_edge:]
            )
            gc.collect()  # the block's scene
            if block % 5 == 4:
                cpu_ms = 1000 * (mapper.cpu_s - before[0]) / (len(graph.nodes) - before[1])
                before, file_mb = (
                    (mapper.cpu_s, len(graph.nodes)),
                    mapper.store.path.stat().st_size / 1e6,
                )
                rows.append(
                    (
                        trip.distance_m / 1000,
                        len(graph.nodes),
                        mapper.loop_closures,
                        cpu_ms,
                        _memory_mb(),
                        file_mb,
                    )
                )
    header = "km", "keyframes", "loops", "ms a keyframe", "peak memory, MB", "file, MB"
    print_table("A long drive", header, rows)
    print(f"\nLoops between different blocks: {wrong_loops}. The worst seam: {max(seams_m):.3f} m.")


def ten_laps() -> None:
    sizes_mb, lap = [], Drive(rate_hz=4)
    with tempfile.TemporaryDirectory() as scratch, TimedMapper(Path(scratch, "map")) as mapper:
        trip, start_m = SimulatedTrip(mapper), 0.0
        for count in range(10):  # no two laps have their frames at the same places
            drive = dataclasses.replace(lap, frames=108, speed_mps=7.9, start_m=start_m, seed=count)
            start_m += sum(1 for _ in trip.drive(drive)) * drive.speed_mps / drive.rate_hz
            mapper.commit()
            sizes_mb.append(mapper.store.path.stat().st_size / 1e6)
    rows = [(laps, sizes_mb[laps - 1], sizes_mb[laps - 1] / sizes_mb[0]) for laps in (1, 2, 10)]
    print_table("The same block again and again", ("laps", "file, MB", "times the first"), rows)


def pose_graph() -> None:
    """10,000 keyframes on laps of 2,000, starting from their drifting odometry."""
    rows, lap, sigmas = [], 2000, np.repeat([0.01, 0.001], 3)
    step = poses.exp(np.array([1, 0, 0, 0, 0, 2 * np.pi / lap]))
    for loop_every in (50, 1):
        random, graph = np.random.default_rng(0), PoseGraph()
        graph.add_node(np.eye(4))
        for node in range(1, 10_000):
            odometry, loop = (
                RelativePose(pose @ poses.exp(random.normal(0, sigmas)), np.diag(sigmas**2))
                for pose in (step, np.eye(4))
            )
            graph.add_node(graph.poses[-1] @ odometry.pose)
            graph.add_edge(Edge(node - 1, node, odometry))
            if node >= lap and node % loop_every == 0:
                graph.add_edge(Edge(node - lap, node, loop, EdgeKind.LOOP))
        start = time.process_time()
        graph.optimize(trusted=graph.edges)
        seconds = time.process_time() - start
        gaps = (graph.poses[lap::loop_every] - graph.poses[:-lap:loop_every])[:, :3, 3]
        rows.append((len(gaps), seconds, np.linalg.norm(gaps, axis=1).max()))
    print_table("A graph of 10,000 keyframes", ("loop edges", "s", "largest gap left, m"), rows)


def _memory_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    run_parts(__doc__, long_drive, ten_laps, pose_graph, recordings)


if __name__ == "__main__":
    main()
