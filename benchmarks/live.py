"""The live nodes, fed by another process: CPU a frame, latency, drops, memory and start-up."""

import dataclasses
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import DATA, STREET, print_table, run_parts, yardstick  # isort: skip

import numpy as np
from ros_harness import Graph
from std_srvs.srv import Trigger

from benchmarks.commands import run_command
from benchmarks.drives import Footage
from benchmarks.feeding import Feed, Inertial, camera_channels
from feature_matching_ros.nodes import wiring
from feature_matching_ros.simulation import Drive

FRAMES = 300
SETTLING_FRAMES = 5
IDLE_S = 2.0
SUBURB = DATA / "drives" / "suburb"  # with the car's IMU
KITTI_MOUNT = [0.0, 0.0, 1.65, 0.0, 0.0, 0.0]
HEADER = "nodes", "CPU a frame, ms", "median latency, ms", "95 %, ms", "private MB", "idle CPU, %"


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    cpu_ms: dict[str, float]  # a frame, by process
    latencies_ms: list[float]  # of the odometry
    private_mb: float
    idle_percent: float  # of a core
    dropped: dict[str, int]  # by node

    @property
    def total_cpu_ms(self) -> float:
        return sum(self.cpu_ms.values())

    def row(self) -> list[object]:
        """As `HEADER`, and then the drops."""
        drops = ", ".join(f"{name} {count}" for name, count in self.dropped.items() if count)
        latencies_ms = np.percentile(self.latencies_ms, (50, 95)).tolist()
        costs = self.private_mb, self.idle_percent
        return [self.name, self.total_cpu_ms, *latencies_ms, *costs, drops or "none"]


def measure(
    nodes: str, rate_hz: float, composed: bool, drive: Path = STREET, **parameters: Any
) -> Run:
    footage, imu = Footage.recorded(drive), Inertial.of(drive) if drive == SUBURB else None
    frames = len(footage.shots) - SETTLING_FRAMES if imu else FRAMES
    parameters |= {"camera_mount": KITTI_MOUNT} | ({"calibration": str(drive)} if imu else {})
    with Graph(nodes, parameters, statuses=False, quiet=True, composed=composed) as graph:
        feed, names = Feed(graph, camera_channels(footage), imu=imu), list(graph.processes.running)
        graph.connect()

        def cpu_seconds() -> np.ndarray:
            return np.array([graph.cpu_seconds(name) for name in names])

        feed.play(SETTLING_FRAMES, 5.0)
        before = cpu_seconds()
        feed.play(frames, rate_hz)
        after, private_mb = cpu_seconds(), sum(map(graph.private_mb, names))
        graph.spin(IDLE_S)
        reports = graph.readiness.reports
        return Run(
            f"{'composed' if composed else 'separate'}, {rate_hz:g} Hz",
            dict(zip(names, (1000 * (after - before) / frames).tolist(), strict=True)),
            feed.latencies_ms,
            private_mb,
            100 * float((cpu_seconds() - after).sum()) / IDLE_S,
            {name: int(reports[f"/{name}"].values["dropped"]) for name in graph.processes.nodes},
        )


def print_runs(title: str, runs: list[Run]) -> None:
    print_table(title, (*HEADER, "dropped"), map(Run.row, runs))
    processes = [item for run in runs if len(run.cpu_ms) > 1 for item in run.cpu_ms.items()]
    print_table("Of the separate processes", ("node", "CPU a frame, ms"), processes)


def odometry() -> None:
    runs = [measure("odometry", 20.0, composed) for composed in (True, False)]
    baseline_ms = yardstick("textbook_odometry", STREET, "--frames", 150)["cpu_ms_per_frame"]
    print_runs("Stereo odometry on street", runs)
    print_table(
        f"Times as fast as OpenCV's ORB and PnP without ROS ({baseline_ms:.1f} ms)",
        ("nodes", "CPU", "median latency"),
        (
            (run.name, baseline_ms / run.total_cpu_ms, baseline_ms / np.median(run.latencies_ms))
            for run in runs
        ),
    )


def slam() -> None:
    runs = []
    for rate_hz, composed in ((20.0, True), (60.0, True), (20.0, False)):
        with tempfile.TemporaryDirectory() as folder:
            nodes = "odometry,mapping,vehicles"
            runs.append(measure(nodes, rate_hz, composed, SUBURB, map=f"{folder}/new.map"))
    print_runs("Odometry with an IMU, mapping and vehicles on suburb", runs)


def loop_closure() -> None:
    drive, rows = Drive(laps=1.2), []
    channels = camera_channels(Footage.simulated(drive))
    for composed in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            parameters = {"map": f"{folder}/new.map", "camera_mount": list(drive.mount)}
            with Graph(
                "odometry,mapping", parameters, statuses=False, quiet=True, composed=composed
            ) as graph:
                feed = Feed(graph, channels)
                graph.connect()
                feed.play(SETTLING_FRAMES, 5.0)
                feed.play(frames := len(drive) - SETTLING_FRAMES, 30.0)
                graph.spin(IDLE_S)
                saved = graph.call("mapper/save", Trigger).message.partition(": ")[2]
        counts = saved, frames, len(feed.latencies_ms)
        rows.append(("composed" if composed else "separate", *counts, max(feed.latencies_ms)))
    header = "nodes", "the mapper's summary", "frames sent", "poses received", "worst latency, ms"
    print_table("Odometry and mapping round a simulated block at 30 Hz", header, rows)


def localization() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_command("map", STREET, "--out", street_map := f"{folder}/street.map")
        nodes = "odometry,vehicles,localization"
        runs = [measure(nodes, 30.0, composed, map=street_map) for composed in (True, False)]
    print_runs("Odometry, vehicles and localisation on street", runs)


def start_up() -> None:
    rows = []
    for node in wiring.select("odometry,vehicles"):
        started = time.monotonic()
        with Graph(node.name, quiet=True) as graph:
            graph.connect()
            rows.append([node.name, time.monotonic() - started, graph.cpu_seconds(node.name)])
    print_table("Start-up with cached kernels", ["node", "until connected, s", "CPU, s"], rows)


def main() -> None:
    run_parts(__doc__, odometry, slam, loop_closure, localization, start_up)


if __name__ == "__main__":
    main()
