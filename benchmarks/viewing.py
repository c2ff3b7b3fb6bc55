"""What it costs to render the street and to write a report."""

import tempfile
from pathlib import Path

from benchmarks.timing import SIZES, cpu_ms, print_table  # isort: skip

import numpy as np

from feature_matching_ros.evaluation.report import write_report
from feature_matching_ros.evaluation.results import FrameResult, NodeStatus, Results
from feature_matching_ros.geometry.poses import pose_from
from feature_matching_ros.simulation import Drive

NODES = ["feature_extractor", "feature_matcher", "pose_estimator"]


def rendering_costs(size: tuple[int, int]) -> list[object]:
    grey, colour = Drive(size=size), Drive(size=size, colour=True)
    return [size, cpu_ms(lambda: grey[20].left), cpu_ms(lambda: colour[20].left)]


def report_costs(count: int, path: Path) -> list[object]:
    random, results = np.random.default_rng(0), Results("circle", "stereo", NODES)
    for number in range(count):
        frame = FrameResult(number, str(number), number * 10**8, tracked=True)
        frame.pose = pose_from(np.eye(3), (np.cos(number / 100), 0, np.sin(number / 100)))
        frame.speed_mps, frame.position_sigma_m = random.random(2)
        frame.statuses = {node: NodeStatus("ok", "", random.random(), {}) for node in NODES}
        results.frames.append(frame)
    return [count, round(cpu_ms(lambda: write_report(results, path))), path.stat().st_size // 1000]


def main() -> None:
    print_table("Rendering the street, ms", ["size", "grey", "colour"], map(rendering_costs, SIZES))
    with tempfile.TemporaryDirectory() as folder:
        rows = [report_costs(count, Path(folder) / "report.html") for count in (400, 4000, 40_000)]
    print_table("The report, without its frames", ["frames", "ms", "kB"], rows)


if __name__ == "__main__":
    main()
