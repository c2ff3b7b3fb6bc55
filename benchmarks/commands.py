"""Times `feature-matching` as a user runs it."""

import json
import resource
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_s: float  # of the command and all the processes that it started
    wall_s: float
    largest_mb: float  # the most that one of them had resident


def run_command(*arguments: object) -> Cost:
    """Through a small process, because Linux counts a parent's memory into its child's peak."""
    line = [sys.executable, "-m", __name__, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"feature-matching {' '.join(line[3:])} failed: {done.stderr}")
    return Cost(*json.loads(done.stdout))


if __name__ == "__main__":
    started = time.monotonic()
    command = [sys.executable, "-m", "feature_matching_ros", *sys.argv[1:]]
    status = subprocess.call(command, stdout=sys.stderr)
    wall_s, usage = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(json.dumps(Cost(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss * 1024 / 1e6)))
    sys.exit(status)
