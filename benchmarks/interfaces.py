"""Every feature through every interface that it has, at three sizes and ten times the load."""

from benchmarks.timing import SIZES, cell_text, print_table  # isort: skip

import argparse
import contextlib
import dataclasses
import functools
import io
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ros_harness import Graph

from benchmarks.commands import run_command
from benchmarks.feeding import Feed
from benchmarks.jobs import maps, motion, vehicles, viewing
from benchmarks.jobs.common import Job, Nodes
from benchmarks.jobs.workloads import Workload
from feature_matching_ros.cli.main import COMMANDS
from feature_matching_ros.nodes import wiring
from feature_matching_ros.ros.node.status import status_topic

SEED = 4711  # no test and no other benchmark uses it
SETTLING_FRAMES = 3
IMAGES = [{"size": size} for size in SIZES]
USUAL, FRAMES, PHOTOS = {}, {"frames": 10}, {"photos": 10}
LARGE = 2560, 1440  # smaller images have no room for so many keypoints or vehicles
KEYPOINTS, VEHICLES = {"size": LARGE, "keypoints": 10}, {"size": LARGE, "objects": 10}
ODOMETRY_CASES = [*IMAGES, KEYPOINTS, FRAMES]
FEATURES: dict[str, tuple[Callable[[Workload], Job], list[dict]]] = {
    "stereo odometry": (functools.partial(motion.odometry, "stereo"), ODOMETRY_CASES),
    "RGB-D odometry": (functools.partial(motion.odometry, "rgbd"), ODOMETRY_CASES),
    "mono odometry": (functools.partial(motion.odometry, "mono"), ODOMETRY_CASES),
    "stereo with an IMU": (functools.partial(motion.inertial_odometry, "stereo"), ODOMETRY_CASES),
    "mono with an IMU": (functools.partial(motion.inertial_odometry, "mono"), ODOMETRY_CASES),
    "stereo with wheels": (motion.wheel_odometry, ODOMETRY_CASES),
    "two photos": (motion.two_photos, [*IMAGES, KEYPOINTS]),
    "image motion": (motion.image_motion, [*IMAGES, KEYPOINTS, FRAMES]),
    "vehicles in stills": (vehicles.vehicles_in_stills, [*IMAGES, VEHICLES, FRAMES]),
    "vehicle tracking": (vehicles.vehicle_tracking, [*IMAGES, VEHICLES, FRAMES]),
    "training": (vehicles.training, [*IMAGES, FRAMES]),
    "SLAM": (maps.slam, [*IMAGES, FRAMES]),
    "map of a drive": (maps.map_of_a_drive, [*IMAGES, FRAMES]),
    "map of photos": (maps.map_of_photos, [*IMAGES, PHOTOS]),
    "localisation": (maps.localisation, [*IMAGES, PHOTOS, FRAMES]),
    "navigation filter": (maps.navigation, [USUAL, FRAMES]),
    "separate scenes": (vehicles.separate_scenes, [USUAL, {"objects": 10}, FRAMES]),
    "two vehicles": (vehicles.two_vehicles, [USUAL, {"objects": 10}, FRAMES]),
    "visualizer": (viewing.visualizer, [*IMAGES, KEYPOINTS, FRAMES]),
    "video": (viewing.video, [*IMAGES, FRAMES]),
}
HEADER = (
    "feature",
    "input",
    "work",
    "found in each",
    "Python, ms",
    "topics, ms",
    "their latency, ms",
    "composed, ms",
    "their latency, ms",
)
COMMAND_HEADER = "command's CPU, s", "on the clock, s", "largest process, MB"


def through_python(job: Job) -> list[object]:
    start = time.process_time()
    found = list(job.python())
    cpu_ms = 1000 * (time.process_time() - start) / job.count
    return [f"{cell_text(statistics.fmean(found))} {job.findings}", cpu_ms]


def through_topics(nodes: Nodes, count: int, composed: bool) -> list[object]:
    """Each frame is sent once the one before is answered, so that none is dropped."""
    names = [node.name for node in wiring.select(nodes.names)]
    if composed and (len(names) == 1 or nodes.only_last_counts):
        return ["", ""]
    if "mapper" in names:  # it would extend the last run's map
        Path(nodes.parameters["map"]).unlink(missing_ok=True)
    last = nodes.last or names[-1]
    with Graph(
        nodes.names, nodes.parameters, statuses=False, quiet=True, composed=composed
    ) as graph:
        feed = Feed(graph, nodes.channels(), status_topic(f"{last}/status"), nodes.imu)
        for topic in nodes.outputs:
            graph.node.create_subscription(topic.message_type, topic.name, len, 10, raw=True)
        graph.connect()
        counted = [last] if nodes.only_last_counts else graph.processes.running
        latencies_ms, cpu_s = [], []
        for _ in range(count):
            latencies_ms.append(feed.step())
            cpu_s.append(sum(map(graph.cpu_seconds, counted)))
        if cause := feed.answer()[0].values["cause"]:
            raise RuntimeError(f"{last} could not use the last frame: {cause}")
    cpu_ms = 1000 * (cpu_s[-1] - cpu_s[SETTLING_FRAMES - 1]) / (count - SETTLING_FRAMES)
    return [cpu_ms, statistics.median(latencies_ms[SETTLING_FRAMES:])]


def measure(job: Job, is_first: bool) -> list[object]:
    if is_first:
        through_python(job)  # loads the kernels
    return [
        f"{job.count} {job.items}",
        *through_python(job),
        *(through_topics(job.nodes, job.count, composed=False) if job.nodes else [""] * 2),
        *(through_topics(job.nodes, job.count, composed=True) if job.nodes else [""] * 2),
        *(run_command(*job.command) if job.command else [""] * 3),
    ]


def feature_rows(
    names: Sequence[str], usual: Workload, only_usual: bool, failed: list[str]
) -> Iterator[list[object]]:
    for name in names:
        job_of, cases = FEATURES[name]
        cases = [USUAL] if only_usual else cases
        for case in cases:
            words = [
                cell_text(value) if key == "size" else f"10× {key}" for key, value in case.items()
            ]
            try:
                with contextlib.redirect_stderr(io.StringIO()):  # progress bars
                    cells = measure(job_of(dataclasses.replace(usual, **case)), case is cases[0])
            except Exception:  # one broken row should not cost the rest of a long run
                traceback.print_exc()
                failed.append(name)
                continue
            yield [name if case is cases[0] else "", ", ".join(words) or "usual", *cells]


def command_rows(scratch: Path) -> Iterator[list[object]]:
    yield ["`--help`", *run_command("--help")]
    costs = {name: run_command(name, "--help") for name in COMMANDS}
    slowest = max(costs, key=lambda name: costs[name].wall_s)
    yield [f"`{slowest} --help`, the slowest command's", *costs[slowest]]
    yield ["`demo`", *run_command("demo", "--out", scratch / "demo")]


def main() -> None:
    known = [*FEATURES, "commands"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=known, default=known, metavar="FEATURE")
    parser.add_argument("--usual", action="store_true", help="only the usual size and load")
    parser.add_argument("--seed", type=int, default=SEED, help="of the simulated street")
    arguments, failed = parser.parse_args(), []
    run_command("compile")  # so that no row pays for it
    with tempfile.TemporaryDirectory() as folder:
        if names := [name for name in arguments.only if name in FEATURES]:
            rows = feature_rows(
                names, Workload(Path(folder), arguments.seed), arguments.usual, failed
            )
            print_table(
                "Every feature: ms are CPU for each frame, photo or scene of the work",
                HEADER + COMMAND_HEADER,
                rows,
            )
        if "commands" in arguments.only:
            print_table("Other commands", ("", *COMMAND_HEADER), command_rows(Path(folder)))
    if failed:
        sys.exit(f"Rows failed of: {', '.join(dict.fromkeys(failed))}")


if __name__ == "__main__":
    main()
