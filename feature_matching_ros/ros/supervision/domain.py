"""The middleware's environment: for live nodes, and for a run that stays on this computer."""

import contextlib
import os
import random
import re
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

from feature_matching_ros.ros.supervision.dds_profile import (
    rclpy_version,
    use_profile,
)
from feature_matching_ros.support.errors import InputError

# Higher domains have their ports among Linux's ephemeral ones; 0 is everybody's default.
_DOMAINS = range(1, 101)
_HUMBLE_RCLPY = 3
# These middlewares need no router, and obey ROS's setting for staying on one computer.
_LOCAL_MIDDLEWARES = ("rmw_fastrtps_cpp", "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp")
_MIDDLEWARE_SETTING = re.compile(r"ROS2?_|RMW_|FASTDDS_|FASTRTPS_|CYCLONEDDS_|ZENOH_|NDDS_")
# An isolated run keeps these of the caller's settings, and no others.
_ALLOWED_SETTINGS = (
    "ROS_DISTRO",
    "ROS_HOME",
    "ROS_LOG_DIR",
    "ROS_PYTHON_CHECK_FIELDS",
    "ROS_PYTHON_VERSION",
    "ROS_VERSION",
    "RMW_IMPLEMENTATION",  # only one of `_LOCAL_MIDDLEWARES`
)


def prepare_node_environment() -> None:
    """Call before `rclpy.init`."""
    use_profile()
    os.environ["ROS_LOG_DIR"] = _writable_log_folder()


def choose_local_middleware() -> None:
    """Falls back to ROS's default middleware. Call it before importing rclpy, which loads one."""
    if os.environ.get("RMW_IMPLEMENTATION") not in _LOCAL_MIDDLEWARES:
        os.environ.pop("RMW_IMPLEMENTATION", None)


@contextlib.contextmanager
def isolated_domain() -> Iterator[int]:
    """Puts this process, and those that it starts, on an unused domain of this computer only.

    Enter it before `rclpy.init`. It yields the domain's id.
    """
    before = dict(os.environ)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as claim:
        try:
            domain = _claim_domain(claim)
            _isolate(domain)
            yield domain
        finally:
            os.environ.clear()
            os.environ.update(before)


def _isolate(domain: int) -> None:
    for name in list(os.environ):
        if _MIDDLEWARE_SETTING.match(name) and name not in _ALLOWED_SETTINGS:
            del os.environ[name]
    choose_local_middleware()
    if rclpy_version() == _HUMBLE_RCLPY:  # Jazzy warns of Humble's variable
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    else:
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["SKIP_DEFAULT_XML_FILE"] = "1"  # Fast DDS would read one in the working folder
    os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_LOG_DIR=_writable_log_folder())
    use_profile(publishes_images=True)

    from rclpy.utilities import get_rmw_implementation_identifier

    if (middleware := get_rmw_implementation_identifier()) not in _LOCAL_MIDDLEWARES:
        raise InputError(
            f"{middleware} could carry this run's topics to a real vehicle: set "
            "RMW_IMPLEMENTATION to rmw_fastrtps_cpp or rmw_cyclonedds_cpp"
        )
    os.environ["RMW_IMPLEMENTATION"] = middleware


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
