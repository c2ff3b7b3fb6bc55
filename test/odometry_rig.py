"""The three odometry nodes on the simulated street, stepped a frame at a time."""

import functools
import itertools

import numpy as np
from ros_harness import Graph

from feature_matching_ros.geometry.poses import inverse, log
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY
from feature_matching_ros.simulation import Drive

START = 100.0  # the first frame's stamp
MOUNT = [1.0, 0.0, 1.65, 0.0, 0.0, 0.0]


@functools.cache
def street(frames=40, mount=tuple(MOUNT), **options):
    """The drive, and its frames, which keep their images once rendered."""
    drive = Drive(frames, mount=mount, **options)
    return drive, list(drive)


def true_motion(first, last):
    return inverse(first.world_from_base) @ last.world_from_base


def assert_near(pose, truth, share=0.02, radians=0.01):
    error = log(inverse(truth) @ pose)
    assert np.linalg.norm(error[:3]) < 0.01 + share * np.linalg.norm(truth[:3, 3]), (pose, truth)
    assert np.linalg.norm(error[3:]) < radians, (pose, truth)


def is_unknown(covariance):
    return bool((np.diag(covariance) >= 1e6).all())


class Rig(Graph):
    """Not yet connected when it is entered, so that a test can add topics."""

    def __init__(self, parameters=None, remappings=None, drive=None, **camera_options):
        super().__init__("odometry", parameters, remappings)
        self.drive, self.frames = drive or street()
        self._camera_options = camera_options
        # After a gap that makes the nodes start afresh, as no vehicle stops dead.
        self._later_stamps, self._sent = itertools.count(START + 10, 0.1), 0

    def __enter__(self):
        super().__enter__()
        self.driver = self.camera(self.drive.camera, **self._camera_options)
        self.odometry = self.record(ODOMETRY)
        return self

    def send(self, index, stamp=None, dark=False, **options):
        """Returns the frame's stamp. What was heard before is forgotten."""
        for heard in (self.odometry, *self.statuses.values()):
            heard.clear()
        frame, self._sent = self.frames[index], self._sent + 1
        stamp = START + frame.stamp if stamp is None else stamp
        images = [np.zeros_like(frame.left)] * 2 if dark else (frame.left, frame.right)
        self.driver.send(stamp, *images, **options)
        return stamp

    def step(self, index, stamp=None, **options):
        """Sends a frame, and returns its `OdometrySample`."""
        return self.at(self.odometry, self.send(index, stamp, **options))

    def values(self, index):
        """Those of the estimator's status for the latest frame."""
        return self.status("pose_estimator", START + self.frames[index].stamp).values

    def diagnostic_values(self):
        """The estimator's, once it has had every frame that was sent."""
        reports = self.readiness.reports
        self.wait(lambda: reports["/pose_estimator"].values["frames"] == str(self._sent))
        return reports["/pose_estimator"].values

    def drive_through(self, indices, shift_s=0.0, **options):
        """Checks the motion from the first of these frames to the last, and returns all."""
        frames = [self.frames[index] for index in indices]
        motions = [self.step(f.index, START + f.stamp + shift_s, **options) for f in frames]
        assert_near(inverse(motions[0].pose) @ motions[-1].pose, true_motion(frames[0], frames[-1]))
        return motions

    def epoch(self, stamp, node="pose_estimator"):
        return self.status(node, stamp).values["epoch"]

    def next_stamp(self):
        return next(self._later_stamps)

    def keep_sending(self, **options):
        """For `warning(meanwhile=...)`: a camera that stands still, and is not frozen."""
        frame, stamp = self.frames[0], self.next_stamp()
        noise = np.random.default_rng(self._sent).integers(0, 2, frame.left.shape, np.uint8)
        self.driver.send(stamp, frame.left ^ noise, frame.right ^ noise, **options)
        self.spin(0.1)
