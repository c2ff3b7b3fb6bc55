"""The live nodes, fed by another process: CPU a frame, latency, drops, memory and start-up."""

import dataclasses
import tempfile
import time
from typing import Any

from benchmarks.timing import DATA, STREET, print_table, run_parts, yardstick  # isort: skip

import numpy as np
from ros_harness import Graph
from std_srvs.srv import Trigger

from benchmarks.commands import run_command
from benchmarks.drives import Footage
from benchmarks.feeding import PERIOD_S, Channel, Feed, Inertial, camera_channels
from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.motion import ImuSamples
from feature_matching_ros.simulation import Drive, Traffic
from feature_matching_ros.simulation.sensors import SimulatedImu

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
    largest_mb: float  # the resident memory of any one process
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


@dataclasses.dataclass(frozen=True)
class Sensors:
    """What is played to the nodes, and the parameters that describe it."""

    channels: list[Channel]
    frames: int
    parameters: dict[str, Any]
    imu: Inertial | None = None
    period_s: float = PERIOD_S

    @classmethod
    def street(cls) -> "Sensors":
        return cls(camera_channels(Footage.recorded(STREET)), FRAMES, {"camera_mount": KITTI_MOUNT})

    @classmethod
    def suburb(cls) -> "Sensors":
        footage = Footage.recorded(SUBURB)
        parameters = {"camera_mount": KITTI_MOUNT, "calibration": str(SUBURB)}
        frames = len(footage.shots) - SETTLING_FRAMES
        return cls(camera_channels(footage), frames, parameters, Inertial.of(SUBURB))

    @classmethod
    def simulated(cls, drive: Drive) -> "Sensors":
        """With an IMU at 200 Hz."""
        imu, period_s = SimulatedImu(), 1 / drive.rate_hz
        stamps, *vectors = imu.samples(drive.world_from_base, 0, (len(drive) + 1) * period_s)
        samples = ImuSamples(np.rint(1e9 * stamps).astype(np.int64), *vectors)
        inertial = Inertial([round(1e9 * frame.stamp) for frame in drive], samples, None)
        parameters = {"camera_mount": list(drive.mount), "imu_mount": list(imu.mount)}
        channels = camera_channels(Footage.simulated(drive))
        return cls(channels, len(drive) - SETTLING_FRAMES, parameters, inertial, period_s)


def measure(nodes: str, rate_hz: float, composed: bool, sensors: Sensors, **parameters: Any) -> Run:
    frames, parameters = sensors.frames, parameters | sensors.parameters
    with Graph(nodes, parameters, statuses=False, quiet=True, composed=composed) as graph:
        feed = Feed(graph, sensors.channels, imu=sensors.imu, period_s=sensors.period_s)
        names = list(graph.processes.running)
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
            max(map(graph.resident_mb, names)),
            100 * float((cpu_seconds() - after).sum()) / IDLE_S,
            {name: int(reports[f"/{name}"].values["dropped"]) for name in graph.processes.nodes},
        )


def print_runs(title: str, runs: list[Run]) -> None:
    print_table(title, (*HEADER, "dropped"), map(Run.row, runs))
    processes = [item for run in runs if len(run.cpu_ms) > 1 for item in run.cpu_ms.items()]
    print_table("Of the separate processes", ("node", "CPU a frame, ms"), processes)


def odometry() -> None:
    street = Sensors.street()
    runs = [measure("odometry", 20.0, composed, street) for composed in (True, False)]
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


def imu() -> None:
    """The least of three runs each, taken in turns, as the difference is small."""
    inertial, rows = Sensors.simulated(Drive(205, size=(752, 480), rate_hz=20)), []
    both = dataclasses.replace(inertial, imu=None), inertial
    for composed in (True, False):
        runs = [[measure("odometry", 20.0, composed, each) for each in both] for _ in range(3)]
        without_ms, with_ms = np.min([[run.total_cpu_ms for run in pair] for pair in runs], axis=0)
        last = runs[-1][1]
        rows.append((last.name, without_ms, with_ms, with_ms - without_ms, last.largest_mb))
    header = "nodes", "CPU a frame, ms", "with the IMU", "added", "largest process, resident MB"
    print_table("A 200 Hz IMU, with a simulated pair of 752x480", header, rows)


def slam() -> None:
    """The stamps decide how often the detector runs and a keyframe is made, not the playing."""
    traffic = Traffic(14), Traffic(30, is_lorry=True)
    drive = Drive(205, size=(1242, 375), rate_hz=20, traffic=traffic)
    recordings = {"suburb, recorded at 10 Hz": Sensors.suburb()}
    recordings["a simulated street, recorded at 20 Hz"] = Sensors.simulated(drive)
    for name, sensors in recordings.items():
        runs = []
        for rate_hz, composed in ((20.0, True), (60.0, True), (20.0, False)):
            with tempfile.TemporaryDirectory() as folder:
                nodes = "odometry,mapping,vehicles"
                runs.append(measure(nodes, rate_hz, composed, sensors, map=f"{folder}/new.map"))
        print_runs(f"Odometry with an IMU, mapping and vehicles on {name}", runs)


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
        nodes, street = "odometry,vehicles,localization", Sensors.street()
        runs = [
            measure(nodes, 30.0, composed, street, map=street_map) for composed in (True, False)
        ]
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
    run_parts(__doc__, odometry, imu, slam, loop_closure, localization, start_up)


if __name__ == "__main__":
    main()
