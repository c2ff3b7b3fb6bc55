"""`separate_computers.py SCENARIO` makes a small network of namespaces, and drives the nodes in it.

Run it under `unshare --map-root-user --net --mount`, so that its network leads nowhere else.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from odometry_rig import MOUNT, Rig, street

from feature_matching_ros.ros.supervision.dds_profile import use_profile
from feature_matching_ros.simulation import Drive, write_kitti

OWN_SHARED_MEMORY = [
    "unshare",
    "--mount",
    "sh",
    "-ec",
    'mount -t tmpfs tmpfs /dev/shm; exec "$@"',
    "sh",
]
PEER = "10.9.0.2"  # a namespace that this script makes
PROFILE_WITH_A_PEER = f"""
<profiles><participant profile_name="client" is_default_profile="true"><rtps><builtin>
  <initialPeersList><locator><udpv4><address>{PEER}</address></udpv4></locator></initialPeersList>
</builtin></rtps></participant></profiles>
"""


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def on_its_own_computer(number, command):
    shell(f"""
        ip netns add n{number}
        ip link add v{number} type veth peer name eth0 netns n{number}
        ip link set v{number} master switch up
        ip -n n{number} address add 10.9.0.{number}/24 dev eth0
        ip -n n{number} link set eth0 up
        ip -n n{number} link set lo up
        # Fast DDS never uses a link that starts to run after it has.
        until ip -n n{number} link show eth0 | grep -q "state UP"; do sleep 0.05; done
        until ip link show switch | grep -q "state UP"; do sleep 0.05; done
    """)
    return ["nsenter", f"--net=/run/netns/n{number}", *OWN_SHARED_MEMORY, *command]


def discover_on_the_subnet():
    os.environ.pop("ROS_LOCALHOST_ONLY", None)
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET")


def apart():
    """Each node has a network address and shared memory of its own."""
    discover_on_the_subnet()
    use_profile(publishes_images=True)
    rig = Rig({"camera_mount": MOUNT}, drive=street(size=(1242, 375)))
    rig.isolation = contextlib.nullcontext
    for number, (name, command) in enumerate(rig.commands.items(), 2):
        rig.commands[name] = on_its_own_computer(number, command)
    with rig:
        rig.connect()
        rig.drive_through(range(15))
    assert packets_sent() > 1000


def container():
    """As under Docker with the host's network: the nodes have shared memory of their own."""
    discover_on_the_subnet()  # for LOCALHOST, rmw_fastrtps adds shared memory in any case
    use_profile(publishes_images=True)
    rig = Rig({"camera_mount": MOUNT})
    rig.isolation = contextlib.nullcontext
    for name, command in rig.commands.items():
        rig.commands[name] = [
            *OWN_SHARED_MEMORY,
            "env",
            "FASTDDS_BUILTIN_TRANSPORTS=UDPv4",
            *command,
        ]
    with rig:
        rig.connect()
        rig.drive_through(range(5))


def isolated():
    """Not one packet of `replay` leaves the computer, whatever the caller has set."""
    on_its_own_computer(2, [])
    with tempfile.TemporaryDirectory() as folder:
        write_kitti(Drive(4, size=(424, 240)), Path(folder, "drive"))
        Path(folder, "DEFAULT_FASTRTPS_PROFILES.xml").write_text(PROFILE_WITH_A_PEER)
        Path(folder, "DEFAULT_FASTDDS_PROFILES.xml").write_text(PROFILE_WITH_A_PEER)
        Path(folder, "server.json").write_text(json.dumps({"ROS_DISCOVERY_SERVER": PEER}))
        ways_out = {
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
            "ROS_STATIC_PEERS": PEER,
            "ROS_DISCOVERY_SERVER": PEER,
            "ROS2_EASY_MODE": PEER,
            "FASTDDS_ENVIRONMENT_FILE": f"{folder}/server.json",
            "FASTRTPS_DEFAULT_PROFILES_FILE": f"{folder}/DEFAULT_FASTRTPS_PROFILES.xml",
            "RMW_IMPLEMENTATION": "rmw_zenoh_cpp",
        }
        replay = [sys.executable, "-m", "feature_matching_ros", "replay", "drive", "--out", "out"]
        subprocess.run(
            [*replay, "--nodes", "odometry"], cwd=folder, env=os.environ | ways_out, check=True
        )
        assert len(Path(folder, "out/trajectory.tum").read_text().splitlines()) >= 4
    assert packets_sent() == 0


def packets_sent():
    listing = subprocess.check_output(["ip", "-json", "-statistics", "link", "show", "switch"])
    return json.loads(listing)[0]["stats64"]["tx"]["packets"]


def main(scenario):
    assert all_links_are_down(), "this needs a network of its own"
    shell("""
        mount -t tmpfs tmpfs /run
        mount -t tmpfs tmpfs /dev/shm
        ip link set lo up
        ip link add switch type bridge mcast_snooping 0
        ip link set switch addrgenmode none
        ip address add 10.9.0.1/24 dev switch
        ip link set switch up
    """)
    {"apart": apart, "container": container, "isolated": isolated}[scenario]()


def all_links_are_down():
    return not subprocess.check_output(["ip", "link", "show", "up"])


if __name__ == "__main__":
    main(sys.argv[1])
