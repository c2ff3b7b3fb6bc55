"""Two vehicles in network namespaces of their own, joined by a link that can lose packets.

    vehicle a ──veth── this process, which passes frames on ──veth── vehicle b

Run it under `SANDBOX`. Nothing then reaches the computer's own network, and everything ends with
it. It relays by itself, since not every kernel has netem. Each line on its input is the share of
packets to lose from then on, and is answered with what has crossed so far.
"""

import json
import random
import select
import socket
import subprocess
import sys
import time
from pathlib import Path

SANDBOX = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
LIFETIME_S = 600
# A table's messages hold its field names, and a status its keys.
MARKS = {"objects": b"appearance_sigma", "pairs": b"peer_track_id", "status": b"milliseconds"}
_PLAYER = Path(__file__).with_name("simulated_vehicle.py")
_SOL_PACKET, _PACKET_VNET_HDR, _ETH_P_ALL = 263, 15, 3  # from linux/if_packet.h and if_ether.h
# With its own /dev/shm, as on a computer of its own. It waits until it has been given its radio,
# and until that runs, which may take a second: Fast DDS never uses a link that comes up later.
_VEHICLE = """mount -t tmpfs tmpfs /dev/shm && echo && read address && ip link set lo up &&
ip address add $address dev radio && ip link set radio up &&
until ip link show radio | grep -q "state UP"; do sleep 0.05; done && exec "$@" >&2"""


def start_vehicle(name, peer, address, folder, zero):
    player = [sys.executable, _PLAYER, name, peer, folder, zero]
    command = ["unshare", "--net", "--mount", "sh", "-c", _VEHICLE, "sh", *player]
    vehicle = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    vehicle.stdout.readline()
    pair = f"link add name air_{name} up type veth peer name radio netns {vehicle.pid}"
    subprocess.run(["ip", *pair.split()], check=True)
    print(address, file=vehicle.stdin, flush=True)
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    end.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)  # keeps the checksums that veth leaves undone
    end.bind((f"air_{name}", _ETH_P_ALL))
    return end


def main(folder):
    zero = str(time.time())
    a = start_vehicle("a", "b", "192.0.2.1/24", folder, zero)
    b = start_vehicle("b", "a", "192.0.2.2/24", folder, zero)
    counts = dict.fromkeys(("bytes", "packets", "lost", *MARKS), 0)
    loss, chance, deadline = 0.0, random.Random(0), time.monotonic() + LIFETIME_S
    while time.monotonic() < deadline:
        for source in select.select([a, b, sys.stdin], [], [], 1)[0]:
            if source is sys.stdin:
                if not (line := source.readline()):
                    return
                loss = float(line)
                print(json.dumps(counts | {"seconds": time.time() - float(zero)}), flush=True)
                continue
            frame = source.recv(2**17)
            counts["bytes"] += len(frame)
            counts["packets"] += 1
            for name, mark in MARKS.items():
                counts[name] += mark in frame
            if chance.random() < loss:
                counts["lost"] += 1
            else:
                (b if source is a else a).send(frame)


if __name__ == "__main__":
    main(sys.argv[1])
