"""True poses from a bag's topic or from its TF."""

import collections
import contextlib
import functools
from typing import Any

import numpy as np

from feature_matching_ros.recordings.bags.fields import pose_of, stamp_ns_of
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.bags.sensors import TF_TYPES, TRUTH_NAME
from feature_matching_ros.recordings.bags.transforms import (
    SAMPLED_MESSAGES,
    ancestry,
    first_links,
    links_in,
)
from feature_matching_ros.recordings.recording import Links, StampedTruth
from feature_matching_ros.support.errors import InputError


def has_truth_in_tf(links: Links, moving: Links, image_frame: str) -> bool:
    """Motion capture and simulators move a frame in `world`. `map` and `odom` are estimates."""
    *frames, root = ancestry(links, image_frame)
    is_named = root == "world" or bool(TRUTH_NAME.search(root))
    is_estimate = any(frame.endswith(("odom", "map")) for frame in frames)
    return is_named and not is_estimate and bool(frames) and frames[-1] in moving


def read_truth(bag: Bag, topic: str, links: Links, image_frame: str) -> StampedTruth | None:
    """None, with a warning, if the topic holds no usable pose."""
    if bag.topics[topic].type_name in TF_TYPES:
        frame_id, poses = image_frame, _from_tf(bag, topic, links, image_frame)
    else:
        frame_id, poses = "", {}
        for message in bag.messages(topic):
            with contextlib.suppress(InputError):
                poses[stamp_ns_of(message)] = pose_of(_innermost(message))
                frame_id = getattr(message, "child_frame_id", "").lstrip("/")
    if not poses:
        bag.warn(f"the result is not scored: {topic} holds no valid pose of the camera")
        return None
    stamps_ns = sorted(poses)
    ordered = np.array([poses[stamp_ns] for stamp_ns in stamps_ns])
    return StampedTruth(np.array(stamps_ns, np.int64), ordered, frame_id, topic)


def _innermost(message: Any) -> Any:
    while inner := getattr(message, "pose", None) or getattr(message, "transform", None):
        message = inner
    return message


def _from_tf(bag: Bag, topic: str, links: Links, image_frame: str) -> dict[int, np.ndarray]:
    """The camera in the root frame, whenever the most frequent link above the camera is sent."""
    links = {**links, **first_links(bag, topic)}
    chain = ancestry(links, image_frame)[-2::-1]
    first = list(links_in(bag.first_messages(topic, SAMPLED_MESSAGES), chain))
    counts = collections.Counter(link.child for link in first)
    leader = max(chain, key=lambda child: counts[child], default=None)
    latest = {child: links[child][1] for child in chain}
    latest |= {link.child: link.parent_from_child for link in reversed(first)}
    poses = {}
    for link in links_in(bag.messages(topic), chain):
        latest[link.child] = link.parent_from_child
        if link.child == leader:
            poses[link.stamp_ns] = functools.reduce(np.matmul, latest.values())
    return poses
