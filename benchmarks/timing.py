"""What every benchmark shares. Import it first: it holds the libraries to one thread."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from feature_matching_ros.support.threads import use_one_thread

use_one_thread()

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"
STREET = DATA / "drives" / "street"
SIZES = (320, 240), (1242, 375), (1920, 1080)


def larger_set(name: str) -> Path | None:
    """A recording that is too large for the shared data. Says so if it is not there."""
    folder = os.environ.get("FEATURE_MATCHING_DATA")
    if folder and (path := Path(folder, name)).exists():
        return path
    print(f"\n{name} is skipped: it is not in the folder that FEATURE_MATCHING_DATA names.")
    return None


def cpu_ms(work: Callable[[], object], seconds: float = 0.3) -> float:
    """The median CPU time of a call, over all threads, after one call to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * sorted(times)[len(times) // 2]


def yardstick(name: str, *arguments: object) -> dict[str, Any]:
    """Runs one of the scorers or baselines that come with the data."""
    command = [sys.executable, str(SHARED / "yardsticks" / f"{name}.py"), *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    print(f"\n## {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(cell_text, row)) + " |", flush=True)


def cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3g}" if abs(cell) < 100 else f"{cell:,.0f}"
    return "{}×{}".format(*cell) if isinstance(cell, tuple) else str(cell)


def run_parts(description: str | None, *parts: Callable[[], None]) -> None:
    """Runs all of a benchmark's parts, or the one that `--only` names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=[part.__name__ for part in parts])
    only = parser.parse_args().only
    for part in parts:
        if only in (None, part.__name__):
            part()
