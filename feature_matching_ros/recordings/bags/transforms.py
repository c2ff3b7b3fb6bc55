"""A bag's TF, as matrices."""

import collections
import contextlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.recordings.bags.fields import pose_of, stamp_ns_of
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.recording import Links
from feature_matching_ros.support.errors import InputError

SAMPLED_MESSAGES = 200  # some drivers repeat their fixed frames on /tf
_KEPT_PER_JOINT = 1000


class Link(NamedTuple):
    stamp_ns: int
    parent: str
    child: str
    parent_from_child: np.ndarray


def links_in(messages: Iterable[Any], children: Collection[str] | None = None) -> Iterator[Link]:
    """The valid transforms of `TFMessage`s, without ROS 1's leading slashes."""
    for message in messages:
        for each in message.transforms:
            parent, child = each.header.frame_id.lstrip("/"), each.child_frame_id.lstrip("/")
            if children is None or child in children:
                with contextlib.suppress(InputError):
                    yield Link(stamp_ns_of(each), parent, child, pose_of(each.transform))


def first_links(bag: Bag, topic: str) -> Links:
    """Each frame's last transform among the topic's first messages."""
    links = links_in(bag.first_messages(topic, SAMPLED_MESSAGES))
    return {link.child: (link.parent, link.parent_from_child) for link in links}


def ancestry(links: Links, frame: str) -> list[str]:
    """The frame and those above it, up to the root."""
    frames = [frame.lstrip("/")]
    while frames[-1] in links and links[frames[-1]][0] not in frames:
        frames.append(links[frames[-1]][0])
    return frames


class Joints:
    """Some frames' transforms on `/tf`, read only as far as the stamps that are asked for."""

    def __init__(self, bag: Bag, children: Collection[str]) -> None:
        self._links = links_in(bag.messages("/tf"), children)
        self._recent = {
            child: collections.deque[Link](maxlen=_KEPT_PER_JOINT) for child in children
        }

    def at(self, stamp_ns: int) -> Links:
        """Interpolated. Before a joint's first transform and after its last, the nearest."""
        while self._may_read_on(stamp_ns) and (link := next(self._links, None)):
            self._recent[link.child].append(link)
        return {
            child: (links[-1].parent, _interpolated(links, stamp_ns))
            for child, links in self._recent.items()
            if links
        }

    def _may_read_on(self, stamp_ns: int) -> bool:
        """A joint that has fallen silent must not push the others' transforms out."""
        for links in self._recent.values():
            while len(links) > 1 and links[1].stamp_ns <= stamp_ns:
                links.popleft()
            if len(links) == links.maxlen:
                return False
        return any(not links or links[-1].stamp_ns < stamp_ns for links in self._recent.values())


def _interpolated(links: collections.deque[Link], stamp_ns: int) -> np.ndarray:
    before, after = links[0], links[min(1, len(links) - 1)]
    if not before.stamp_ns < stamp_ns < after.stamp_ns:
        return before.parent_from_child
    share = (stamp_ns - before.stamp_ns) / (after.stamp_ns - before.stamp_ns)
    step = poses.log(poses.inverse(before.parent_from_child) @ after.parent_from_child)
    return before.parent_from_child @ poses.exp(share * step)
