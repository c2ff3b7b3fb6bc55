"""What it costs to render the street, to draw a frame's findings and to write a report."""

import functools
import tempfile
from pathlib import Path

from benchmarks.timing import cpu_ms, print_table  # isort: skip

import numpy as np

from feature_matching_ros.drawing.overlay import Findings, annotate
from feature_matching_ros.geometry.poses import pose_from
from feature_matching_ros.matching.tracks import MATCH
from feature_matching_ros.replay.report import write_report
from feature_matching_ros.replay.results import Answer, FrameResult, Results
from feature_matching_ros.simulation import Drive, Observer

SIZES = ((320, 240), (640, 240), (1242, 375), (1920, 1080))
TRACKS = (600, 6000)
NODES = ["feature_extractor", "feature_matcher", "pose_estimator"]


def findings(drive: Drive, count: int) -> Findings:
    """Tracks that flow outwards, as when driving ahead."""
    matches, middle = np.zeros(count, MATCH), np.divide(drive.size, 2)
    pixels = np.random.default_rng(0).uniform(0, drive.size, (count, 2))
    matches["track_id"] = np.arange(count)
    matches["u"], matches["v"] = pixels.T
    matches["previous_u"], matches["previous_v"] = (middle + 0.94 * (pixels - middle)).T
    objects, _ = Observer(drive).see(0.0)
    return Findings(matches, matches["track_id"][count // 10 :], objects, state="tracking")


def picture_costs(size: tuple[int, int]) -> list[object]:
    grey, colour = Drive(size=size), Drive(size=size, colour=True)
    drawings = [functools.partial(annotate, colour[0].left, findings(colour, n)) for n in TRACKS]
    work = [lambda: grey[20].left, lambda: colour[20].left, *drawings]
    return [f"{size[0]}×{size[1]}", *map(cpu_ms, work)]


def report_costs(count: int, path: Path) -> list[object]:
    random, results = np.random.default_rng(0), Results("circle", "stereo", NODES)
    for number in range(count):
        frame = FrameResult(number, str(number), number * 10**8, tracked=True)
        frame.pose = pose_from(np.eye(3), (np.cos(number / 100), 0, np.sin(number / 100)))
        frame.speed_mps, frame.position_sigma_m = random.random(2)
        frame.answers = {node: Answer("ok", "", random.random(), {}) for node in NODES}
        results.frames.append(frame)
    return [count, round(cpu_ms(lambda: write_report(results, path))), path.stat().st_size // 1000]


def main() -> None:
    header = ["size", "render grey", "render colour", *(f"draw {n} tracks" for n in TRACKS)]
    print_table("A picture, ms", header, [picture_costs(size) for size in SIZES])
    with tempfile.TemporaryDirectory() as folder:
        rows = [report_costs(count, Path(folder) / "report.html") for count in (400, 4000, 40_000)]
    print_table("The report, without its frames", ["frames", "ms", "kB"], rows)


if __name__ == "__main__":
    main()
