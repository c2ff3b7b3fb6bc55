"""The odometry nodes under stress: a camera that is too fast, a long drive, and being killed."""

import time

from benchmarks.timing import SIZES, STREET, print_table, run_parts  # isort: skip

import numpy as np
from ros_harness import Graph

from benchmarks.drives import Footage
from benchmarks.feeding import SETTLING_S, Feed, camera_channels
from feature_matching_ros.simulation import Drive

OVERLOAD = 5
OVERLOAD_FRAMES = 400
SOAK_FRAMES = 20_000


def total_cpu_seconds(graph: Graph) -> float:
    return sum(map(graph.cpu_seconds, graph.processes.running))


def overload() -> None:
    """A fast camera on the simulated street, as PNG, whose decoding makes a frame slow enough."""
    street = Footage.simulated(Drive(OVERLOAD_FRAMES, size=SIZES[1], rate_hz=50))
    with Graph("odometry", statuses=False, quiet=True) as graph:
        feed = Feed(graph, camera_channels(street, compressed=True))
        graph.connect()
        feed.step()
        before = {name: graph.cpu_seconds(name) for name in graph.processes.running}
        for _ in range(OVERLOAD_FRAMES - 1):  # the way there, at the nodes' own pace
            feed.step()
        work_s = [(graph.cpu_seconds(name) - at) / OVERLOAD_FRAMES for name, at in before.items()]
        far_end = feed.answer().pose
        started = time.monotonic()
        feed.play(OVERLOAD_FRAMES - 1, OVERLOAD / max(work_s))
        rate_hz = OVERLOAD_FRAMES / (time.monotonic() - started - SETTLING_S)
        latency_ms, answered = np.percentile(feed.latencies_ms, 95), len(feed.latencies_ms)
        feed.position = 0  # the way back ends at the first frame, whose pose is the origin
        feed.step()
        error_m = np.linalg.norm(feed.answer().pose[:3, 3])
    rows = [
        ["a frame's work in the three nodes, ms", 1000 * sum(work_s)],
        ["frames sent, × what the extractor can take", rate_hz * max(work_s)],
        ["frames that got a pose, %", 100 * answered / OVERLOAD_FRAMES],
        ["latency of 95 % of poses, in frames' work", latency_ms / 1000 / sum(work_s)],
        ["error at the end, % of the way back", 100 * error_m / np.linalg.norm(far_end[:3, 3])],
    ]
    print_table("Overload", ["", ""], rows)


def soak() -> None:
    """On small images, so that it ends in a minute."""
    drive = Drive(60, size=(320, 120))
    with Graph("odometry", statuses=False, quiet=True) as graph:
        feed = Feed(graph, camera_channels(Footage.simulated(drive)))
        graph.connect()
        rows = []
        for frames in (1000, *[(SOAK_FRAMES - 1000) // 4] * 4):
            before = total_cpu_seconds(graph)
            for _ in range(frames):
                feed.step()
            cpu_ms = 1000 * (total_cpu_seconds(graph) - before) / frames
            rows.append(
                [
                    feed.position,
                    cpu_ms,
                    *(f"{graph.resident_mb(name):.1f}" for name in graph.processes.running),
                ]
            )
    names = [f"{name}, MB" for name in graph.processes.running]
    print_table("A long drive", ["frames", "CPU a frame, ms", *names], rows)


def restarts() -> None:
    with Graph("odometry", statuses=False, quiet=True) as graph:
        feed, rows = Feed(graph, camera_channels(Footage.recorded(STREET))), []
        graph.connect()
        for name in graph.processes.running:
            outages_s = []
            for _ in range(3):
                feed.play(20, 20.0)
                graph.processes.running[name].kill()
                killed_at = time.monotonic()
                feed.latencies_ms.clear()
                while not feed.latencies_ms:
                    graph.processes.restart_ended()
                    feed.send()
                    graph.spin(0.05)
                outages_s.append(time.monotonic() - killed_at)
            rows.append([name, min(outages_s), max(outages_s)])
    print_table("From a kill to the next pose", ["node", "least, s", "most, s"], rows)


def main() -> None:
    run_parts(__doc__, overload, soak, restarts)


if __name__ == "__main__":
    main()
