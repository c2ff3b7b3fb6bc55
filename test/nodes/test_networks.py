"""The nodes across a network, and an isolated run that must not use one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

OWN_NETWORK = ["unshare", "--map-root-user", "--net", "--mount"]
SCRIPT = Path(__file__).parents[1] / "separate_computers.py"


@pytest.fixture(autouse=True)
def _needs_namespaces():
    if not shutil.which("ip") or subprocess.run([*OWN_NETWORK, "true"]).returncode:
        pytest.skip("network namespaces cannot be made here")


@pytest.mark.parametrize("scenario", ["apart", "container", "isolated"])
def test_scenario(scenario):
    subprocess.run([*OWN_NETWORK, sys.executable, SCRIPT, scenario], check=True)
