import numpy as np

from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.recording import Frame, RawImage
from feature_matching_ros.replay.exchanges import Exchange, Exchanges

PICTURE = RawImage(np.zeros((2, 2), np.uint8), "mono8")


def sent(*stamps):
    exchanges = Exchanges(wiring.select("odometry"), {"odometry"})
    for number, stamp in enumerate(stamps):
        exchanges.open.append(Exchange(number, Frame(str(number), stamp, PICTURE)))
        exchanges.expect(exchanges.open[-1], "image")
    return exchanges


def test_answers_may_come_in_any_order():
    exchanges = sent(1)
    exchanges.add_status("pose_estimator", 1, {"published": "odometry,pose"})
    exchanges.add_status("feature_extractor", 1, {"published": "keypoints"})
    assert set(exchanges.missing(exchanges.open[0])) == {"/odometry", "feature_matcher"}
    exchanges.add_value("odometry", 1, "a pose")
    exchanges.add_status("feature_matcher", 1, {"published": "matches"})
    assert not exchanges.missing(exchanges.open[0])


def test_a_topic_may_have_its_nodes_name():
    exchanges = Exchanges(wiring.select("image_motion"), {"image_motion"})
    exchanges.open.append(exchange := Exchange(0, Frame("0", 1, PICTURE)))
    exchanges.expect(exchange, "image")
    exchanges.add_value("image_motion", 1, "a matrix")
    assert exchanges.missing(exchange) == ["image_motion"]


def test_nothing_is_awaited_behind_a_node_that_skipped_or_lost_the_frame():
    exchanges = sent(1, 2, 3)
    exchanges.add_status("feature_extractor", 2, {"published": ""})
    assert [exchanges.missing(each) for each in exchanges.open] == [[], [], ["feature_extractor"]]
