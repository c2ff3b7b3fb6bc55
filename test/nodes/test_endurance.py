"""What the nodes cost over time. `benchmarks/endurance.py` goes further."""

import time

import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig, is_unknown, street
from ros_harness import header

from feature_matching_ros.ros.messages.pose_topics import TF, Transform

pytestmark = pytest.mark.usefixtures("fresh_nodes")  # a forked one holds every node's code


def test_memory_stays_flat():
    slow_enough_to_reverse = street(21, size=(320, 120), speed_mps=0.5)
    with Rig({"camera_mount": MOUNT}, drive=slow_enough_to_reverse) as rig:
        rig.connect()
        resident_mb = []
        for first, count in ((0, 500), (500, 1500)):
            for sent in range(first, first + count):
                motion = rig.step(abs(sent % 40 - 20), START + sent / 10)
            resident_mb.append([rig.resident_mb(name) for name in rig.processes.running])
    assert not is_unknown(motion.covariance)
    assert np.diff(resident_mb, axis=0).max() < 1.5 and np.max(resident_mb) < 400


def test_idle_nodes_take_next_to_no_cpu_beside_a_busy_tf():
    joints = [Transform("base_link", f"joint_{index}", np.eye(4)) for index in range(20)]
    with Rig() as rig:
        tf = rig.advertise(TF)
        rig.connect()
        rig.step(0)
        before = {name: rig.cpu_seconds(name) for name in rig.processes.running}
        started = time.monotonic()
        for _ in range(300):
            tf.publish(header(1), joints)
            rig.spin(0.01)
        for name, cpu_s in before.items():
            assert rig.cpu_seconds(name) - cpu_s < 0.1 * (time.monotonic() - started)
