"""The odometry nodes under stress: a camera that is too fast, a long drive, and being killed."""

import time

from benchmarks.timing import SIZES, print_table, run_parts  # isort: skip

import numpy as np
from ros_harness import Graph

from benchmarks.drives import Footage
from benchmarks.feeding import SETTLING_S, Feed, camera_channels
from feature_matching_ros.geometry.poses import BODY_FROM_OPTICAL, inverse
from feature_matching_ros.simulation import Drive

OVERLOAD = 5
PACED_FRAMES = 50
OVERLOAD_FRAMES = 400
SOAK_FRAMES = 20_000
SLOW_DRIVE = Drive(200, size=(320, 120), speed_mps=0.5)  # so that it can reverse at once


def total_cpu_seconds(graph: Graph) -> float:
    return sum(map(graph.cpu_seconds, graph.processes.running))


def overload() -> None:
    """A fast camera on the simulated street, as PNG, whose decoding makes a frame slow enough."""
    drive = Drive(PACED_FRAMES + OVERLOAD_FRAMES + 1, size=SIZES[1], rate_hz=50)
    channels = camera_channels(Footage.simulated(drive), compressed=True)
    with Graph("odometry", statuses=False, quiet=True) as graph:
        feed = Feed(graph, channels, period_s=1 / drive.rate_hz)
        graph.connect()
        feed.step()
        before = {name: graph.cpu_seconds(name) for name in graph.processes.running}
        for _ in range(PACED_FRAMES - 1):  # at the nodes' own pace, to measure their work
            feed.step()
        work_s = [(graph.cpu_seconds(name) - at) / PACED_FRAMES for name, at in before.items()]
        started = time.monotonic()
        feed.play(OVERLOAD_FRAMES, OVERLOAD / max(work_s))
        rate_hz = OVERLOAD_FRAMES / (time.monotonic() - started - SETTLING_S)
        latency_ms, answered = np.percentile(feed.latencies_ms, 95), len(feed.latencies_ms)
        feed.step()
        position = feed.answer().pose[:3, 3]  # of the camera's body frame
    truth = BODY_FROM_OPTICAL[:3, :3] @ (inverse(drive.poses[0]) @ drive.poses[-1])[:3, 3]
    error = np.linalg.norm(position - truth) / np.linalg.norm(truth)
    rows = [
        ["a frame's work in the three nodes, ms", 1000 * sum(work_s)],
        ["frames sent, × what the extractor can take", rate_hz * max(work_s)],
        ["frames that got a pose, %", 100 * answered / OVERLOAD_FRAMES],
        ["latency of 95 % of poses, in frames' work", latency_ms / 1000 / sum(work_s)],
        ["error at the end, % of the distance", 100 * error],
    ]
    print_table("Overload", ["", ""], rows)


def soak() -> None:
    """On small images, so that it ends in a minute."""
    with Graph("odometry", statuses=False, quiet=True) as graph:
        feed = Feed(graph, camera_channels(Footage.simulated(SLOW_DRIVE)))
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
        feed, rows = Feed(graph, camera_channels(Footage.simulated(SLOW_DRIVE))), []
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
