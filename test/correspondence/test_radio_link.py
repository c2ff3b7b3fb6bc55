"""Two moving vehicles, each in its own network namespace, over a link that fails."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import radio_link
from simulated_vehicle import RECORDED, STATUS
from two_vehicles import Tally, observers

from feature_matching_ros.ros.messages.topics import seconds

PATIENCE_S = 400  # the kernels may have to be compiled, twice at once
FRAMES = 50


@pytest.fixture
def link(tmp_path):
    if not (shutil.which("ip") and shutil.which("unshare")):
        pytest.skip("needs ip and unshare, from iproute2 and util-linux")
    trial = "ip link add name one type veth peer name two && mount -t tmpfs tmpfs /dev/shm"
    probe = subprocess.run([*radio_link.SANDBOX, "sh", "-c", trial], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"no right to make namespaces and veth pairs: {probe.stderr.strip()}")
    # Discovery may leave localhost here, as the namespaces lead only to each other.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ROS_", "FAST"))}
    command = [*radio_link.SANDBOX, sys.executable, radio_link.__file__, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        yield Link(process, tmp_path)


class Link:
    def __init__(self, process, folder):
        self._process, self._folder = process, folder
        self._heard = {"a": [], "b": []}

    def heard(self, vehicle, topic, start, end=np.inf):
        path, heard = self._folder / f"{vehicle}.jsonl", self._heard[vehicle]
        for line in path.read_text().split("\n")[len(heard) : -1] if path.exists() else ():
            name, message = json.loads(line)
            header, value = RECORDED[name].decode(bytes.fromhex(message))
            heard.append((name, seconds(header), value))
        return [(at, value) for name, at, value in heard if name == topic and start <= at < end]

    def lose(self, share):
        print(share, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def run(self, loss, states):
        """Until both vehicles have had enough frames in these states. Returns what crossed."""
        before, deadline = self.lose(loss), time.monotonic() + PATIENCE_S
        for vehicle in "ab":
            while (
                sum(
                    reports[0].values["state"] in states
                    for _, reports in self.heard(vehicle, STATUS.name, before["seconds"])
                )
                < FRAMES
            ):
                assert self._process.poll() is None
                assert time.monotonic() < deadline, f"{vehicle} is not {states} at {loss=}"
                time.sleep(0.5)
        after = self.lose(loss)
        span = {"span": (before["seconds"], after["seconds"])}
        return {key: after[key] - before[key] for key in after} | span

    def tally(self, vehicle, span):
        tally = Tally(*observers()[:: 1 if vehicle == "a" else -1])
        for at, pairs in self.heard(vehicle, "correspondences", *span):
            tally.add_pairs(at, pairs)
        for at, pose in self.heard(vehicle, "peer_pose", *span):
            tally.add_pose(at, pose.pose, pose.covariance)
        for at, rows in self.heard(vehicle, "unseen_objects", *span):
            tally.add_unseen(at, rows)
        return tally


def test_two_vehicles_agree_with_the_truth_over_a_failing_link(link):
    paired = ("matched", "carried")
    phases = {"clean": link.run(0, paired), "lossy": link.run(0.2, paired)}
    cut = link.run(1, ("no_peer",))
    phases["restored"] = link.run(0, paired)

    assert 0.08 < phases["lossy"]["lost"] / phases["lossy"]["packets"] < 0.35
    for vehicle in "ab":
        while_cut = cut["span"][0] + 1.5, cut["span"][1] - 0.5
        answers = link.heard(vehicle, "correspondences", *while_cut)
        assert answers
        assert not any(len(pairs) for _, pairs in answers)
        assert not link.heard(vehicle, "peer_pose", *while_cut)
    for name, phase in phases.items():
        rate = phase["bytes"] / phase["seconds"]
        assert phase["objects"] > 0
        assert phase["pairs"] == phase["status"] == 0
        assert rate < 100_000
        for vehicle in "ab":
            tally = link.tally(vehicle, phase["span"])
            error_m = np.median(tally.pose_errors_m)
            print(
                f"{name}, {vehicle}: {tally.right} of {tally.answered} pairs right, recall "
                f"{tally.recall:.2f}, pose error {error_m:.2f} m, {rate / 1000:.0f} kB/s"
            )
            assert tally.answered > FRAMES
            assert tally.precision > 0.95
            assert error_m < 1.5
            assert np.median(tally.pose_squares) < 5
            assert np.median(tally.unseen_squares) < 8
