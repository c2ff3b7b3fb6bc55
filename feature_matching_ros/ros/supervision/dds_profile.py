"""Our Fast DDS profile: the shipped `fastdds.xml`, adapted to the process that loads it."""

import filecmp
import hashlib
import importlib.metadata
import os
from pathlib import Path
from xml.dom import minidom

from feature_matching_ros.support.files import written_whole
from feature_matching_ros.support.kernel_cache import cache_root

SHIPPED_PROFILE = Path(__file__).with_name("fastdds.xml")
NODE_SEGMENT_BYTES = 8 * 2**20  # a segment is resident memory, and our nodes send little
_FAST_DDS_2_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_FAST_DDS_3_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_KILTED_RCLPY = 9  # the first distribution with Fast DDS 3
# A lost fragment is noticed at the next heartbeat, by default 3 s later. The shipped file cannot
# say this, because Fast DDS 2 and 3 each reject a file that has the other's name for the period.
_PROMPT_REPAIR = """\
<data_writer profile_name="prompt_repair" is_default_profile="true">
  <times><{period}><sec>0</sec><nanosec>100000000</nanosec></{period}></times>
</data_writer>"""
# Fast DDS 3 ignores a new publisher until it has fetched that one's type. It misses a reply that
# comes before it has filed its request, and never asks again. ROS matches types by their names.
_NO_TYPE_LOOKUP = """\
<propertiesPolicy><properties><property>
  <name>fastdds.type_propagation</name><value>disabled</value>
</property></properties></propertiesPolicy>"""


def use_profile(publishes_images: bool = False) -> None:
    """Call before `rclpy.init`. A profile of the user's own is kept."""
    variables = _FAST_DDS_2_VARIABLE, _FAST_DDS_3_VARIABLE
    if not all(_is_ours(Path(given)) for name in variables if (given := os.environ.get(name))):
        return
    has_fast_dds_3 = rclpy_version() >= _KILTED_RCLPY
    text = _adapted(publishes_images, has_fast_dds_3).encode()
    path = cache_root() / f"fastdds-{hashlib.sha256(text).hexdigest()[:16]}.xml"
    if not path.is_file() or path.read_bytes() != text:
        with written_whole(path) as partial:
            partial.write_bytes(text)
    for name in variables:
        os.environ.pop(name, None)
    os.environ[_FAST_DDS_3_VARIABLE if has_fast_dds_3 else _FAST_DDS_2_VARIABLE] = str(path)


def rclpy_version() -> int:
    """The major version: 3 in Humble, 7 in Jazzy, 9 in Kilted. This does not import rclpy."""
    return int(importlib.metadata.version("rclpy").partition(".")[0])


def _is_ours(path: Path) -> bool:
    if path.match("feature_matching_ros*/fastdds-*.xml"):
        return True
    return path.is_file() and filecmp.cmp(path, SHIPPED_PROFILE, shallow=False)


def _adapted(publishes_images: bool, has_fast_dds_3: bool) -> str:
    document = minidom.parse(str(SHIPPED_PROFILE))
    (profiles,), (rtps,), (transports,), (segment_size,) = map(
        document.getElementsByTagName, ("profiles", "rtps", "userTransports", "segment_size")
    )
    if not publishes_images:
        segment_size.childNodes[:] = [document.createTextNode(str(NODE_SEGMENT_BYTES))]
    # Under Docker, peers that choose shared memory cannot reach ours, so users turn it off.
    if os.environ.get("FASTDDS_BUILTIN_TRANSPORTS", "").startswith("UDP"):
        rtps.removeChild(transports)
    period = "heartbeat_period" if has_fast_dds_3 else "heartbeatPeriod"
    for parent, text in (profiles, _PROMPT_REPAIR.format(period=period)), (rtps, _NO_TYPE_LOOKUP):
        parent.appendChild(minidom.parseString(text).getElementsByTagName("*")[0])
    return document.toxml()
