"""What every benchmark shares. Import it first: it holds the libraries to one thread."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from feature_matching_ros.support.threads import use_one_thread

use_one_thread()

SHARED = Path(__file__).parents[2] / "shared"
DATA = SHARED / "data"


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


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
