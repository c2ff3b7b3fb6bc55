"""The odometry nodes under stress: a camera that is too fast, a long drive, and being killed."""

import argparse
import time

from benchmarks.timing import print_table  # isort: skip


from benchmarks.feeding import Feed, Footage, Graph
from feature_matching_ros.simulation import Drive

OVERLOAD = 5
SOAK_FRAMES = 20_000


def total_cpu_seconds(graph: Graph) -> float:
    return sum(map(graph.cpu_seconds, graph.processes.running))


def soak() -> None:
    """On small images, so that it ends in a minute."""
    drive = Drive(60, size=(320, 120))
    with Graph("odometry", statuses=False, quiet=True) as graph:
        feed = Feed(graph, Footage(drive.camera, [(each.left, each.right) for each in drive]))
        graph.connect()
        rows = []
        for frames in (1000, *[(SOAK_FRAMES - 1000) // 4] * 4):
            before = total_cpu_seconds(graph)
            for _ in range(frames):
                feed.step()
            cpu_ms = 1000 * (total_cpu_seconds(graph) - before) / frames
            rows.append(
                [
                    feed.sent,
                    cpu_ms,
                    *(f"{graph.resident_mb(name):.1f}" for name in graph.processes.running),
                ]
            )
    names = [f"{name}, MB" for name in graph.processes.running]
    print_table("A long drive", ["frames", "CPU a frame, ms", *names], rows)


def restarts() -> None:
    with Graph("odometry", statuses=False, quiet=True) as graph:
        feed, rows = Feed(graph, Footage.street(50)), []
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
    parts = {part.__name__: part for part in (soak, restarts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
