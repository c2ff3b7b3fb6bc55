import itertools
import math

import numpy as np
import pytest
from ros_harness import Graph, header

from benchmarks import two_views
from feature_matching_ros.ros.messages import peer_topics
from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.vehicles.objects import OBJECT

SCENE = two_views.scattered(2)
START_S = 1000


def table(view, first_id=0):
    rows = np.zeros(len(view), OBJECT)
    rows["track_id"] = first_id + np.arange(len(view))
    rows["x"], rows["y"], rows["z"] = view.positions.T
    rows["covariance_xx"] = rows["covariance_yy"] = 0.04
    return rows


OURS, THEIRS = table(SCENE.ego), table(SCENE.other, 100)
TRUTH = {(ours, 100 + theirs) for ours, theirs in SCENE.truth}


class Rig:
    def __init__(self, graph, our_topic=OBJECTS, their_topic=peer_topics.PEER_OBJECTS):
        self.graph = graph
        self.ours, self.theirs = graph.advertise(our_topic), graph.advertise(their_topic)
        self.pairs = graph.record(peer_topics.CORRESPONDENCES)
        self.unseen = graph.record(peer_topics.UNSEEN_OBJECTS)
        self.poses = graph.record(peer_topics.PEER_POSE)
        self._stamps = (START_S + index / 100 for index in itertools.count())
        graph.connect()

    def step(self, ours=OURS, theirs=THEIRS):
        """Returns the pairs. The two topics keep no order, so they may be of an earlier table."""
        self.stamp = next(self._stamps)
        if theirs is not None:
            self.theirs.publish(header(self.stamp, "peer"), theirs)
        self.ours.publish(header(self.stamp, "base_link"), ours)
        pairs = self.graph.at(self.pairs, self.stamp)
        return set(pairs[["track_id", "peer_track_id"]].tolist())

    def assert_true_pose(self):
        pose = self.graph.at(self.poses, self.stamp).pose
        found = *pose[:2, 3], math.atan2(pose[1, 0], pose[0, 0])
        assert found == pytest.approx(SCENE.pose, abs=0.3)


@pytest.fixture(scope="module")
def rig():
    with Graph("collaboration") as graph:
        yield Rig(graph)


def test_all_three_answers_come_in_our_frame(rig):
    rig.graph.wait(lambda: rig.step() == TRUTH)
    rig.assert_true_pose()
    unseen = rig.graph.at(rig.unseen, rig.stamp)
    assert set(unseen["track_id"]) == set(THEIRS["track_id"]) - {theirs for _, theirs in TRUTH}
    seen_by_them = SCENE.other.positions[unseen["track_id"] - 100, :2]
    expected = seen_by_them @ two_views.rotation(SCENE.pose[2]).T + SCENE.pose[:2]
    assert np.column_stack([unseen["x"], unseen["y"]]) == pytest.approx(expected, abs=0.6)
    assert {heard[-1][0].frame_id for heard in (rig.pairs, rig.unseen, rig.poses)} == {"base_link"}
    assert rig.graph.status("object_matcher", rig.stamp).values["state"] == "matched"


def spoiled(field, value):
    rows = np.append(THEIRS, THEIRS[:1])
    rows["track_id"][-1] = 999
    rows[field][-1] = value
    return rows


LONGER = np.dtype([(n, "f4", 12) if n == "appearance" else (n, OBJECT[n]) for n in OBJECT.names])


@pytest.mark.parametrize(
    ("rows", "lead_s", "cause"),
    [
        (spoiled("x", math.nan), 0.001, "skipped 1 objects with NaN for a position"),
        (spoiled("x", math.nan)[-1:].repeat(3), 0.001, "skipped 3 objects with NaN"),
        (spoiled("appearance", math.nan), 0.001, "peer/objects: one attribute list holds nan"),
        (spoiled("y", 1e20), 0.001, "peer/objects: one position holds 1e+20"),
        (np.zeros(3, LONGER), 0.001, "appearance has 12 values a row, not 8"),
        (np.zeros(501, OBJECT), 0.001, "the limit is 500"),
        (OURS, -60, "the stamp is stale"),
        (OURS, 3600, "do the two clocks agree"),
    ],
    ids=range(8),
)
def test_a_bad_table_from_the_peer_is_named_and_disturbs_nothing(rig, rows, lead_s, cause):
    rig.graph.wait(lambda: rig.step() == TRUTH)

    def send():
        message = table_topic("", rows.dtype).encode(header(rig.stamp + lead_s), rows)
        rig.theirs.publisher.publish(message)
        assert rig.step() == TRUTH
        rig.assert_true_pose()

    rig.graph.warning(cause, meanwhile=send)


def test_a_silent_peer_is_named_and_our_frames_are_still_answered(rig):
    rig.graph.wait(lambda: not rig.step(theirs=None))
    assert len(rig.graph.at(rig.unseen, rig.stamp)) == 0
    rig.graph.warning("no recent objects", meanwhile=lambda: rig.step(theirs=None))
    rig.graph.wait(lambda: rig.step() == TRUTH)


def detections(view, ids):
    messages = pytest.importorskip("vision_msgs.msg")
    array = messages.Detection3DArray()
    for (x, y, _), label in zip(view.positions.tolist(), ids, strict=False):
        array.detections.append(detection := messages.Detection3D(id=label))
        box = detection.bbox
        box.center.position.x, box.center.position.y, box.center.position.z = x, y, 0.75
        box.size.x, box.size.y, box.size.z = 4.4, 1.8, 1.5
    return array


def test_a_users_own_detector_matches_a_camera():
    ours = detections(SCENE.ego, itertools.repeat(""))
    with Graph("collaboration") as graph:
        rig = Rig(graph, our_topic=peer_topics.DETECTIONS)
        graph.wait(lambda: rig.step(ours) == TRUTH)
        rig.assert_true_pose()
        assert graph.at(rig.poses, rig.stamp).pose[2, 3] == pytest.approx(0, abs=1e-6)


def test_both_vehicles_may_have_their_own_detectors():
    ours = detections(SCENE.ego, map(str, itertools.count()))
    theirs = detections(SCENE.other, map(str, itertools.count(100)))
    with Graph("collaboration") as graph:
        rig = Rig(graph, peer_topics.DETECTIONS, peer_topics.PEER_DETECTIONS)
        graph.wait(lambda: rig.step(ours, theirs) == TRUTH)


def test_a_detections_own_covariance_and_id_are_used():
    message = detections(SCENE.ego, ["car-a", "17"])
    result = pytest.importorskip("vision_msgs.msg").ObjectHypothesisWithPose()
    result.pose.covariance[[0, 1, 6, 7]] = 4, 1, 1, 2
    message.detections[0].results.append(result)
    sighting = peer_topics.sighting_of_detections(message, default_sigma_m=0.5)
    expected = np.array([[[4, 1], [1, 2]], [[0.25, 0], [0, 0.25]]])
    assert sighting.view.covariances == pytest.approx(expected, abs=1e-3)
    assert sighting.is_tracked
    assert sighting.rows["track_id"][1] == 17
