"""The map while it is built: the pose graph of its keyframes, their landmarks, and its file."""

import array
import dataclasses
import functools
import math

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.geometry.frames import levelled
from feature_matching_ros.localization.map_file import evenly, sample_sizes
from feature_matching_ros.localization.photos import KEYFRAME, Photo, local_photo
from feature_matching_ros.localization.recognition.inverted_index import GrowingIndex
from feature_matching_ros.mapping.map_store import MapStore
from feature_matching_ros.optimization import pose_arrays
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, PoseGraph, RelativePose

_INDEXED_PER_KEYFRAME = 300
_JITTER_MEMORY = 0.8  # one pair of keyframes says little, so a run of them is averaged
_EXACT = RelativePose(np.eye(4), np.zeros((6, 6)))


@dataclasses.dataclass(eq=False)
class Node:
    """A keyframe. One that shows nothing new has no landmarks, and is not written to the file."""

    stamp: float
    depth_m: float
    part: int  # 0 is the map; each other part has a frame of its own
    up: np.ndarray | None = None
    is_fixed: bool = False
    variances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))  # as in PLACE
    keyframe_id: int | None = None  # in the file
    # The stored keyframe that takes over this node's edges in the file, and this node's pose there.
    host: tuple[int, RelativePose] | None = None
    edges: list[Edge] = dataclasses.field(default_factory=list)
    is_finished: bool = False

    def inherit_jitter(self, before: "Node", error: np.ndarray, explained: np.ndarray) -> None:
        """Sets `variances` by how far the images miss the step from the node before.

        `error` is that twist, and `explained` are the (6,) variances that are known already.
        """
        excess = np.maximum((error**2 - explained).reshape(2, 3).mean(axis=1), 0)
        self.variances = _JITTER_MEMORY * before.variances + (1 - _JITTER_MEMORY) * excess
        before.variances = np.maximum(before.variances, self.variances)


class KeyframeGraph:
    """The file gets a reduced pose graph (Johannsson et al. 2013), which revisits do not grow."""

    def __init__(self, store: MapStore) -> None:
        self.store, self.graph = store, PoseGraph()
        self.nodes: list[Node] = []
        self.stored = array.array("q", range(store.keyframe_count))  # each keyframe id's node
        self.changes = 0
        for keyframe, state in enumerate(store.keyframes):
            up = state["up"].astype(float) if state["up"].any() else None
            numbers = float(state["stamp"]), float(state["depth"]), int(state["part"])
            node = Node(*numbers, up, bool(state["is_fixed"]), state["variances"], keyframe)
            node.host = keyframe, _EXACT
            self.add_node(node, state["pose"])
        for edge in store.edges():
            self._connect(edge)
        self.parts = {node.part for node in self.nodes}  # those that have landmarks
        self._unsaved: set[int] = set()  # keyframe ids
        self._unwritten: list[Edge] = []  # until both ends have a host

    @property
    def poses(self) -> np.ndarray:
        """(n, 4, 4): each node's optical frame, in the frame of its part."""
        return self.graph.poses

    @functools.cached_property
    def index(self) -> GrowingIndex:
        return GrowingIndex(self.store.landmarks, len(self.stored), _INDEXED_PER_KEYFRAME)

    def photo(self, node: int) -> Photo:
        keyframe = self.nodes[node].keyframe_id
        assert keyframe is not None
        return local_photo(self.store.landmarks(keyframe))

    def add_node(self, node: Node, pose: np.ndarray) -> int:
        self.nodes.append(node)
        self.changes += 1
        return self.graph.add_node(pose, node.is_fixed, node.up)

    def add_edge(self, edge: Edge) -> None:
        """The file has one edge for two keyframes, so it gets two parallel ones fused."""
        self._connect(edge)
        last = self._unwritten[-1] if self._unwritten else None
        if last and (last.first, last.second) == (edge.first, edge.second):
            kind = edge.kind if last.kind is EdgeKind.GAP else last.kind
            edge = Edge(edge.first, edge.second, edge.measurement.fused(last.measurement), kind)
            self._unwritten.pop()
        self._unwritten.append(edge)

    def finish_node(self, node: int, landmarks: np.ndarray | None) -> None:
        """Stores its landmarks. With none, its edges pass to its nearest stored neighbour."""
        own = self.nodes[node]
        own.is_finished = True
        if landmarks is not None:
            own.keyframe_id = self.store.add_keyframe(landmarks)
            own.host = own.keyframe_id, _EXACT
            self.stored.append(node)
            self.parts.add(own.part)
            self._unsaved.add(own.keyframe_id)
            if "index" in vars(self):
                self.index.add_next_photo()
        else:
            hosts = [
                (host[0], host[1] @ edge.measurement)
                for edge in own.edges
                if edge.second == node and (host := self.nodes[edge.first].host)
            ]
            own.host = min(hosts, key=lambda host: host[1].covariance.trace(), default=None)
        edges, self._unwritten = self._unwritten, []
        for edge in edges:
            first, second = self.nodes[edge.first].host, self.nodes[edge.second].host
            if edge.second > node:
                self._unwritten.append(edge)
            elif first and second:
                measurement = first[1] @ edge.measurement @ second[1].inverse()
                self.store.add_edge(Edge(first[0], second[0], measurement, edge.kind))

    def covisible(self, pose: np.ndarray, depth_m: float, part: int, limit: float) -> list[int]:
        """The part's stored nodes that should see what a camera there sees, best first.

        `limit` bounds how far apart the two cameras and the two scenes are, as shares of the depth.
        """
        nodes = np.array(self.stored)
        nodes = nodes[abs(self.poses[nodes, 0, 3] - pose[0, 3]) < limit * depth_m]  # a quick cut
        offsets = (self.poses[nodes, :3, 3] - pose[:3, 3]) / depth_m
        scene_offsets = offsets + self.poses[nodes, :3, 2] - pose[:3, 2]
        costs = np.linalg.norm(offsets, axis=1) + np.linalg.norm(scene_offsets, axis=1)
        near = np.flatnonzero(costs < limit)
        near = nodes[near[np.argsort(costs[near])]].tolist()
        return [node for node in near if self.nodes[node].part == part]

    def neighbourhood(self, node: int, hops: float = math.inf) -> set[int]:
        """The nodes that measured edges lead to. A guess across a gap does not count."""
        found, front = {node}, {node}
        while front and hops > 0:
            edges = (edge for each in front for edge in self.nodes[each].edges)
            measured = (edge for edge in edges if edge.kind is not EdgeKind.GAP)
            front = {end for edge in measured for end in (edge.first, edge.second)} - found
            found, hops = found | front, hops - 1
        return found

    def place_by_edges(self, node: int) -> float:
        """Moves the newest node alone to fit its edges. Returns the chi squared that is left."""
        edges = self.nodes[node].edges
        if not edges:
            return 0.0
        wanted = np.array([self.poses[edge.first] @ edge.measurement.pose for edge in edges])
        errors = pose_arrays.error(poses.inverse(self.poses[node]) @ wanted)
        information = np.linalg.inv([edge.measurement.covariance for edge in edges])
        step = np.linalg.solve(information.sum(axis=0), np.einsum("eij,ej->i", information, errors))
        self.poses[node] = self.poses[node] @ poses.exp(step)
        return float(np.einsum("ei,eij,ej", errors - step, information, errors - step))

    def align(self, loop: Edge) -> bool:
        """Joins the parts at a loop's two ends, by moving the newer part as a whole.

        Within one part, it moves what lies beyond the gap that the loop contradicts, if any.
        Returns whether it moved anything.
        """
        first, second = self.nodes[loop.first].part, self.nodes[loop.second].part
        correction = self.poses[loop.first] @ loop.measurement.pose
        correction = correction @ poses.inverse(self.poses[loop.second])
        if first == second:
            moved = self.neighbourhood(loop.second)
            if loop.first in moved:
                return False
            is_reversed = min(self.neighbourhood(loop.first)) > min(moved)
            if is_reversed or any(self.nodes[node].is_fixed for node in moved):
                moved, correction = self.neighbourhood(loop.first), poses.inverse(correction)
        else:
            newer = max(first, second)
            moved = {index for index, node in enumerate(self.nodes) if node.part == newer}
            correction = correction if newer == second else poses.inverse(correction)
            self.parts = self.parts - {newer} | {min(first, second)}
        for node in moved:
            self.nodes[node].part = min(first, second)
        self.poses[list(moved)] = correction @ self.poses[list(moved)]
        self._unsaved.update(range(len(self.stored)))
        return True

    def optimize(self, loop: list[Edge]) -> None:
        """Given a new loop's edges, it moves only what they can affect."""
        before = self.poses[self.stored]
        self.graph.optimize(loop, since=min((edge.first for edge in loop), default=0))
        self.changes += 1
        has_moved = (self.poses[self.stored] != before).any(axis=(1, 2))
        self._unsaved.update(np.flatnonzero(has_moved).tolist())

    def level(self) -> None:
        """Rotates the map about its origin, so that z points against the measured gravity."""
        in_map = [node for node, each in enumerate(self.nodes) if each.part == 0]
        ups = [
            self.poses[node, :3, :3] @ up
            for node in in_map
            if (up := self.nodes[node].up) is not None
        ]
        if ups:
            self.poses[in_map] = levelled(np.median(ups, axis=0)) @ self.poses[in_map]
            self._unsaved.update(range(len(self.stored)))

    def commit(self) -> None:
        self.store.commit({keyframe: self._state(keyframe) for keyframe in self._unsaved})
        self._unsaved.clear()

    def landmark_positions(self, limit: int) -> np.ndarray:
        """(n, 3) in the map: an even sample of at most `limit`."""
        points = [np.empty((0, 3))]
        for keyframe, count in sample_sizes(len(self.stored), limit):
            if self.nodes[node := self.stored[keyframe]].part == 0:
                sample = evenly(self.store.landmarks(keyframe)["position"], count)
                points.append(poses.transform(self.poses[node], sample))
        return np.vstack(points)

    def _connect(self, edge: Edge) -> None:
        self.graph.add_edge(edge)
        self.nodes[edge.first].edges.append(edge)
        self.nodes[edge.second].edges.append(edge)

    def _state(self, keyframe: int) -> np.ndarray:
        node, pose = self.nodes[self.stored[keyframe]], self.poses[self.stored[keyframe]]
        up = 0 if node.up is None else node.up
        state = pose, node.stamp, up, node.depth_m, node.variances, node.part, node.is_fixed
        return np.array(state, KEYFRAME)
