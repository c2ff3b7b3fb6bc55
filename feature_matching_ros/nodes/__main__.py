"""`python -m feature_matching_ros.nodes NAME [--ros-args ...]` runs one node."""

import sys

from feature_matching_ros.nodes.main import run
from feature_matching_ros.nodes.wiring import NODES

if len(sys.argv) < 2 or sys.argv[1] not in NODES:
    sys.exit(f"name one of the nodes: {', '.join(NODES)}")
run(NODES[sys.argv[1]], sys.argv[1:])
