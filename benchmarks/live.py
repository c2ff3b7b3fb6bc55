"""The live nodes, fed by another process: CPU a frame, latency, drops, memory and start-up."""

import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import print_table, yardstick  # isort: skip

import numpy as np

from benchmarks.feeding import STREET, Feed, Footage, Graph, run_parts
from feature_matching_ros.nodes import wiring
from feature_matching_ros.simulation import Drive

FRAMES = 300
SIZES = (320, 240), (1242, 375), (1920, 1080)


@dataclasses.dataclass(frozen=True)
class Run:
    cpu_ms: dict[str, float]  # a frame, by node
    idle_percent: dict[str, float]  # of a core
    resident_mb: dict[str, float]
    dropped: dict[str, str]
    latency_ms: float  # that 95 % of the poses keep
    unanswered: int

    @property
    def total_cpu_ms(self) -> float:
        return sum(self.cpu_ms.values())


def measure(nodes: str, footage: Footage, frames: int, rate_hz: float, **parameters: Any) -> Run:
    with Graph(nodes, parameters, statuses=False, quiet=True) as graph:
        feed, names = Feed(graph, footage), list(graph.processes.running)
        graph.connect()

        def cpu_seconds() -> np.ndarray:
            return np.array([graph.cpu_seconds(name) for name in names])

        feed.play(5, 5.0)
        before = cpu_seconds()
        feed.play(frames, rate_hz)
        after = cpu_seconds()
        graph.spin(2.0)
        return Run(
            dict(zip(names, 1000 * (after - before) / frames, strict=True)),
            dict(zip(names, 100 * (cpu_seconds() - after) / 2.0, strict=True)),
            {name: graph.resident_mb(name, "VmHWM") for name in names},
            {name: graph.readiness.reports[f"/{name}"].values["dropped"] for name in names},
            float(np.percentile(feed.latencies_ms, 95)),
            frames - len(feed.latencies_ms),
        )


def print_nodes(title: str, run: Run) -> None:
    columns = run.cpu_ms, run.idle_percent, run.resident_mb, run.dropped
    rows = [[name, *(column[name] for column in columns)] for name in run.cpu_ms]
    print_table(
        title, ["node", "CPU a frame, ms", "idle CPU, %", "most memory, MB", "dropped"], rows
    )


def odometry() -> None:
    run = measure("odometry", Footage.street(FRAMES), FRAMES, 20.0)
    baseline_ms = yardstick("textbook_odometry", STREET, "--frames", 150)["cpu_ms_per_frame"]
    print_nodes("Odometry on street, at 20 Hz", run)
    rows = [
        ["CPU a frame, all nodes", run.total_cpu_ms, run.total_cpu_ms / baseline_ms],
        ["latency of 95 % of poses", run.latency_ms, run.latency_ms / baseline_ms],
        ["the baseline's CPU a frame", baseline_ms, 1.0],
    ]
    print_table(
        f"{run.unanswered} of {FRAMES} frames got no pose", ["", "ms", "of the baseline"], rows
    )


def together() -> None:
    with tempfile.TemporaryDirectory() as folder:
        street_map = Path(folder) / "street.map"
        command = [sys.executable, "-m", "feature_matching_ros", "map", STREET, "--out", street_map]
        subprocess.run(command, check=True, capture_output=True)
        nodes = "odometry,vehicles,localization"
        run = measure(nodes, Footage.street(FRAMES), FRAMES, 30.0, map=str(street_map))
    print_nodes(f"Odometry, vehicles and localisation at 30 Hz: {run.total_cpu_ms:.1f} ms", run)


def sizes() -> None:
    rows = []
    for size in SIZES:
        drive = Drive(20, size=size, rate_hz=20)
        footage = Footage(drive.camera, [(frame.left, frame.right) for frame in drive])
        run = measure("odometry,vehicles", footage, 80, 20.0)
        vehicles_ms = run.cpu_ms["vehicle_detector"]
        dropped = run.unanswered + int(run.dropped["vehicle_detector"])
        figures = run.total_cpu_ms - vehicles_ms, vehicles_ms, run.latency_ms
        rows.append(["{}×{}".format(*size), *figures, max(run.resident_mb.values()), dropped])
    header = ["image", "odometry, ms", "vehicles, ms", "latency, ms", "most memory, MB", "dropped"]
    print_table("The simulated street at 20 Hz: CPU a frame", header, rows)


def start_up() -> None:
    rows = []
    for node in wiring.select("odometry,vehicles"):
        started = time.monotonic()
        with Graph(node.name, quiet=True) as graph:
            graph.connect()
            rows.append([node.name, time.monotonic() - started, graph.cpu_seconds(node.name)])
    print_table("Start-up with cached kernels", ["node", "until heard, s", "CPU, s"], rows)


def main() -> None:
    run_parts(__doc__, odometry, together, sizes, start_up)


if __name__ == "__main__":
    main()
