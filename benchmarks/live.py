"""The live nodes, fed by another process: CPU a frame, latency, drops, memory and start-up."""

import dataclasses
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.timing import STREET, print_table, run_parts, yardstick  # isort: skip

import numpy as np
from ros_harness import Graph

from benchmarks.commands import run_command
from benchmarks.drives import Footage
from benchmarks.feeding import Feed, camera_channels
from feature_matching_ros.nodes import wiring

FRAMES = 300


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


def measure(nodes: str, rate_hz: float, **parameters: Any) -> Run:
    channels = camera_channels(Footage.recorded(STREET))
    with Graph(nodes, parameters, statuses=False, quiet=True) as graph:
        feed, names = Feed(graph, channels), list(graph.processes.running)
        graph.connect()

        def cpu_seconds() -> np.ndarray:
            return np.array([graph.cpu_seconds(name) for name in names])

        feed.play(5, 5.0)
        before = cpu_seconds()
        feed.play(FRAMES, rate_hz)
        after = cpu_seconds()
        graph.spin(2.0)
        return Run(
            dict(zip(names, 1000 * (after - before) / FRAMES, strict=True)),
            dict(zip(names, 100 * (cpu_seconds() - after) / 2.0, strict=True)),
            {name: graph.resident_mb(name, "VmHWM") for name in names},
            {name: graph.readiness.reports[f"/{name}"].values["dropped"] for name in names},
            float(np.percentile(feed.latencies_ms, 95)),
            FRAMES - len(feed.latencies_ms),
        )


def print_nodes(title: str, run: Run) -> None:
    columns = run.cpu_ms, run.idle_percent, run.resident_mb, run.dropped
    rows = [[name, *(column[name] for column in columns)] for name in run.cpu_ms]
    print_table(
        title, ["node", "CPU a frame, ms", "idle CPU, %", "most memory, MB", "dropped"], rows
    )


def odometry() -> None:
    run = measure("odometry", 20.0)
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
        run_command("map", STREET, "--out", street_map)
        nodes = "odometry,vehicles,localization"
        run = measure(nodes, 30.0, map=str(street_map))
    print_nodes(f"Odometry, vehicles and localisation at 30 Hz: {run.total_cpu_ms:.1f} ms", run)


def start_up() -> None:
    rows = []
    for node in wiring.select("odometry,vehicles"):
        started = time.monotonic()
        with Graph(node.name, quiet=True) as graph:
            graph.connect()
            rows.append([node.name, time.monotonic() - started, graph.cpu_seconds(node.name)])
    print_table("Start-up with cached kernels", ["node", "until heard, s", "CPU, s"], rows)


def main() -> None:
    run_parts(__doc__, odometry, together, start_up)


if __name__ == "__main__":
    main()
