import numpy as np

from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.recording import Frame, RawImage
from feature_matching_ros.replay.outputs.pending_frames import PendingFrame, PendingFrames

IMAGE = RawImage(np.zeros((2, 2), np.uint8), "mono8")


def sent(*stamps):
    in_flight = PendingFrames(wiring.select("odometry"), {"odometry"})
    for number, stamp in enumerate(stamps):
        in_flight.queue.append(PendingFrame(number, Frame(str(number), stamp, IMAGE), np.eye(4)))
        in_flight.expect(in_flight.queue[-1], "image")
    return in_flight


def test_messages_may_come_in_any_order():
    in_flight = sent(1)
    in_flight.add_status("pose_estimator", 1, {"published": "odometry,pose"})
    in_flight.add_status("feature_extractor", 1, {"published": "keypoints"})
    assert set(in_flight.missing(in_flight.queue[0])) == {"/odometry", "feature_matcher"}
    in_flight.add_value("odometry", 1, "a pose")
    in_flight.add_status("feature_matcher", 1, {"published": "matches"})
    assert not in_flight.missing(in_flight.queue[0])


def test_a_topic_may_have_its_nodes_name():
    in_flight = PendingFrames(wiring.select("image_motion"), {"image_motion"})
    in_flight.queue.append(pending := PendingFrame(0, Frame("0", 1, IMAGE), np.eye(4)))
    in_flight.expect(pending, "image")
    in_flight.add_value("image_motion", 1, "a matrix")
    assert in_flight.missing(pending) == ["image_motion"]


def test_nothing_is_expected_behind_a_node_that_skipped_or_lost_the_frame():
    in_flight = sent(1, 2, 3)
    in_flight.add_status("feature_extractor", 2, {"published": ""})
    assert [in_flight.missing(each) for each in in_flight.queue] == [[], [], ["feature_extractor"]]
