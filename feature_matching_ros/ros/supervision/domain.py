"""The middleware's environment: our DDS profile, and a domain that stays on this computer."""

import contextlib
import filecmp
import os
import random
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

from feature_matching_ros.support.errors import InputError

CAMERA_PROFILE = Path(__file__).with_name("fastdds.xml")  # for whoever publishes images
NODE_PROFILE = Path(__file__).with_name("fastdds_nodes.xml")
PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
# Higher domains have their ports among Linux's ephemeral ones; 0 is everybody's default.
_DOMAINS = range(1, 101)
_WAYS_OUT = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTDDS_DEFAULT_PROFILES_FILE")


def prepare_node_environment() -> None:
    """Call before `rclpy.init`. A DDS profile of the user's own is kept."""
    profile = Path(os.environ.get(PROFILE_VARIABLE) or CAMERA_PROFILE)
    if profile.is_file() and filecmp.cmp(profile, CAMERA_PROFILE, shallow=False):
        os.environ[PROFILE_VARIABLE] = str(NODE_PROFILE)
    os.environ["ROS_LOG_DIR"] = _writable_log_folder()


@contextlib.contextmanager
def isolated_domain() -> Iterator[int]:
    """Puts this process, and those that it starts, on an unused domain of this computer only.

    Enter it before `rclpy.init`. It yields the domain's id.
    """
    before = dict(os.environ)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as claim:
        domain = _claim_domain(claim)
        for name in (*_WAYS_OUT, "CYCLONEDDS_URI", "ROS_LOCALHOST_ONLY"):
            os.environ.pop(name, None)
        os.environ.update(local_only(), ROS_DOMAIN_ID=str(domain))
        os.environ.update({PROFILE_VARIABLE: str(CAMERA_PROFILE)})
        os.environ["ROS_LOG_DIR"] = _writable_log_folder()
        try:
            yield domain
        finally:
            os.environ.clear()
            os.environ.update(before)


def local_only() -> dict[str, str]:
    """What keeps discovery on this computer. Jazzy warns of Humble's variable."""
    import rclpy

    is_humble = not Path(rclpy.__file__).with_name("type_description_service.py").exists()
    if is_humble:
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}


def _claim_domain(claim: socket.socket) -> int:
    """Holds a domain's last port, by which other runs of ours see that it is taken."""
    callers = os.environ.get("ROS_DOMAIN_ID")
    for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
        first_port = 7400 + 250 * domain  # from the RTPS specification
        if str(domain) != callers and all(map(_is_free, range(first_port, first_port + 40))):
            with contextlib.suppress(OSError):
                claim.bind(("127.0.0.1", first_port + 249))
                return domain
    raise InputError("no ROS domain from 1 to 100 is free on this computer")


def _is_free(port: int) -> bool:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def _writable_log_folder() -> str:
    """ROS's own choice if it can be written, since `rclpy.init` fails otherwise."""
    home = Path(os.environ.get("ROS_HOME") or "~/.ros")
    folder = os.path.expanduser(os.environ.get("ROS_LOG_DIR") or home / "log")
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else tempfile.mkdtemp(prefix="ros-log-")
