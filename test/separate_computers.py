"""`separate_computers.py SCENARIO` makes a small network of namespaces, and drives the nodes in it.

Run it under `unshare --map-root-user --net --mount`, so that its network leads nowhere else.
"""

import contextlib
import json
import os
import subprocess
import sys

from odometry_rig import MOUNT, Rig, street

from feature_matching_ros.ros.supervision.domain import CAMERA_PROFILE, PROFILE_VARIABLE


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
    own_memory = ["sh", "-ec", 'mount -t tmpfs tmpfs /dev/shm; exec "$@"', "sh"]
    return ["nsenter", f"--net=/run/netns/n{number}", "unshare", "--mount", *own_memory, *command]


def apart():
    """Each node has a network address and shared memory of its own."""
    os.environ.pop("ROS_LOCALHOST_ONLY", None)
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET")
    os.environ[PROFILE_VARIABLE] = str(CAMERA_PROFILE)
    rig = Rig({"camera_mount": MOUNT}, drive=street(size=(1242, 375)))
    rig.isolation = contextlib.nullcontext
    for number, (name, command) in enumerate(rig.commands.items(), 2):
        rig.commands[name] = on_its_own_computer(number, command)
    with rig:
        rig.connect()
        rig.drive_through(range(15))
    assert packets_sent() > 1000


def isolated():
    """With our DDS profiles, not one packet leaves the computer, whatever the caller has set."""
    on_its_own_computer(2, [])
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="SUBNET", ROS_STATIC_PEERS="10.9.0.2")
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        rig.drive_through(range(5))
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
    {"apart": apart, "isolated": isolated}[scenario]()


def all_links_are_down():
    return not subprocess.check_output(["ip", "link", "show", "up"])


if __name__ == "__main__":
    main(sys.argv[1])
