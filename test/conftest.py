import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from feature_matching_ros.support.threads import use_one_thread

use_one_thread()
# For the helper modules and the benchmarks: Humble's pytest has no `pythonpath` option.
sys.path[:0] = map(str, Path(__file__).parents[:2])

SHARED = Path(__file__).parents[2] / "shared"
_POPEN = "feature_matching_ros.ros.supervision.processes.Popen"


def pytest_addoption(parser):
    parser.addoption("--composed", action="store_true", help="compose the nodes of each Graph")


@pytest.fixture(autouse=True)
def _composed_if_asked(request, monkeypatch):
    is_exempt = request.node.get_closest_marker("separate_processes")
    if request.config.getoption("--composed") and not is_exempt:
        monkeypatch.setattr("ros_harness.Graph.composed", True)


@pytest.fixture(scope="session", autouse=True)
def _forked_nodes():
    import forked_nodes

    with mock.patch(_POPEN, forked_nodes.popen):
        yield


@pytest.fixture
def fresh_nodes(monkeypatch):
    """Each node starts in a new interpreter, as it does for users."""
    monkeypatch.setattr(_POPEN, subprocess.Popen)


@pytest.fixture(params=["separate", "composed"])
def both_ways(request, monkeypatch):
    monkeypatch.setattr("ros_harness.Graph.composed", request.param == "composed")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        reason = "the real recordings are not in ../shared/data"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return SHARED / "data"
