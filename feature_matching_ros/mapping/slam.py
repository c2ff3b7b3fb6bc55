"""Graph SLAM on top of any odometry. The `mapper` node and the `map` command both run this."""

import math
import tempfile
from pathlib import Path

import numpy as np

from feature_matching_ros.geometry import Camera, poses
from feature_matching_ros.geometry.rectification import RectifiedImages
from feature_matching_ros.localization import localizer
from feature_matching_ros.localization.dead_reckoning import OdometryReading, check_reading
from feature_matching_ros.localization.filter_state import rotated_covariance
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.photos import MIN_LANDMARKS
from feature_matching_ros.mapping.drift import MapDrift, stiffened
from feature_matching_ros.mapping.keyframe_graph import KeyframeGraph, Node
from feature_matching_ros.mapping.keyframes import Keyframe, KeyframeFactory, share_landmarks
from feature_matching_ros.mapping.links import GATE_CHI_SQUARED, KeyframeMatcher, Link
from feature_matching_ros.mapping.loop_closure import LoopCloser
from feature_matching_ros.mapping.map_store import MapStore
from feature_matching_ros.mapping.odometry_history import OdometryHistory, OdometryState
from feature_matching_ros.mapping.settings import MapperSettings
from feature_matching_ros.mapping.visits import Visit, trajectory_of
from feature_matching_ros.optimization.pose_graph import Edge, EdgeKind, RelativePose
from feature_matching_ros.support.errors import InputError

_LONGEST_GAP_S = 1.0  # after a longer loss of the odometry, a new part begins
_SURE_OVERLAP = 1.5  # keyframe spacings within which two good images must match, ...
_GOOD_IMAGE = 200  # ... if each has this many landmarks
_RETRY_S = 0.25  # after an image with no features
_STARTING_TRIES, _STARTING_EVERY_S = 5, 1.0  # to find itself in the map while it stands still
_MAX_UNCOMMITTED = 500  # keyframes, while the disk is full
# Small corrections wait for this share of new nodes, which keeps the time per keyframe constant.
_OPTIMIZE_EVERY_SHARE, _OPTIMIZE_EVERY_NODES = 0.1, 20
_WORTH_OPTIMIZING = 100.0  # chi squared
_POSE_SIGMA = 0.005  # of a keyframe among its neighbours: in radians, and as a share of the depth


class Mapper:
    """Creates the map file, or extends it. Use it in a `with` block, or call `close`.

    Give it each odometry reading, and the images of any moment at which it `wants_keyframe`.
    """

    def __init__(
        self,
        path: str | Path,
        settings: MapperSettings | None = None,
        frame: str = "the vehicle's frame at the start",
    ) -> None:
        """`frame` tells people what the coordinates of a new map are."""
        self.store = MapStore(Path(path).expanduser(), frame)
        try:
            self.keyframes = KeyframeGraph(self.store)
        except InputError:
            self.store.close()
            raise
        self.loop_closures = 0
        self.up: np.ndarray | None = None  # a unit vector against gravity, in the odometry frame
        self._factory = KeyframeFactory(self.store.describer, settings or MapperSettings())
        self._last: Keyframe | None = None  # is stored once the next one has shown what is static
        self._is_last_new = False
        self._last_part = max(self.keyframes.parts, default=-1)
        self._optimized_count, self._tension = len(self.keyframes.nodes), 0.0
        self.begin_drive()

    def __enter__(self) -> "Mapper":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin_drive(self) -> None:
        """What follows does not continue what went before: it may start anywhere."""
        self._store_last()
        self._odometry, self._closer = OdometryHistory(), LoopCloser(self.keyframes)
        self._drift = MapDrift(self.keyframes)
        self._visits: list[Visit] = []
        self._last, self._next_try, self._starting_tries = None, -math.inf, 0

    def add_odometry(self, reading: OdometryReading) -> None:
        check_reading(reading)
        self._odometry.add(reading)

    @property
    def is_lost(self) -> bool:
        """Whether the odometry is."""
        return self._odometry.is_lost

    @property
    def wants_keyframe(self) -> bool:
        """At the stamp of the last odometry."""
        if (now := self._odometry.latest) is None or now.stamp < self._next_try:
            return False
        if self._last is None or now.gaps != (visit := self._visits[-1]).odometry.gaps:
            return True
        is_starting = self.keyframes.nodes[visit.node].part and self._starting_tries
        if is_starting and now.stamp - visit.odometry.stamp >= _STARTING_EVERY_S:
            return True
        moved = poses.inverse(visit.odometry.pose @ visit.base_from_camera) @ now.pose
        step, depth_m = moved @ visit.base_from_camera, self._last.scene_depth_m
        # A hypothesis must be confirmed before its place is out of view.
        return self._factory.spacings(step, depth_m, is_dense=bool(self._closer.hypothesis)) >= 1

    def add_keyframe(
        self, stamp: float, images: RectifiedImages, base_from_camera: np.ndarray
    ) -> None:
        """`base_from_camera` is the 4x4 pose of the rectified optical frame in the odometry's child
        frame. Images that the odometry does not cover, or that show nothing, are passed over."""
        odometry = self._odometry.at(stamp)
        if odometry is None or (self._visits and odometry.stamp <= self._visits[-1].odometry.stamp):
            return
        self._next_try = stamp + _RETRY_S
        if self.store.uncommitted >= _MAX_UNCOMMITTED:
            self.commit()
        keyframe = self._factory.make(images, self._last)
        if len(keyframe.query.features) < self._factory.settings.min_loop_inliers:
            return
        self._next_try, self._starting_tries = -math.inf, max(0, self._starting_tries - 1)
        node, links = self._add_node(keyframe, odometry, base_from_camera)
        matcher = KeyframeMatcher(self.keyframes, self._factory, keyframe)
        closure = self._closer.close(matcher, node)
        for link in closure.links:
            self.keyframes.add_edge(link.edge_to(node))
        self._tension += self.keyframes.place_by_edges(node)
        if closure.loop:
            self._close_loop(closure.loop)
        elif self._tension > _WORTH_OPTIMIZING and self._has_grown():
            self._optimize()
        if (in_map := self._node_in_map(node)) is not None:
            self._drift.move_to(in_map, bool(closure.loop))
        pose, part = self.keyframes.poses[node], self.keyframes.nodes[node].part
        links += closure.links + closure.recognised
        self._is_last_new = not matcher.shows_nothing_new(pose, part, links)

    def pose(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The 4x4 `map_from_base` at the last odometry, and its 6x6 covariance in the map's axes.

        None while the odometry is lost, or the present part is not joined to the map.
        """
        now, hypothesis = self._odometry.latest, self._closer.hypothesis
        if now is None or not self._visits or now.gaps != (visit := self._visits[-1]).odometry.gaps:
            return None
        if (in_map := self._node_in_map(visit.node)) is None:
            return None
        map_from_camera = self.keyframes.poses[visit.node]
        if hypothesis and in_map != visit.node:
            map_from_camera = hypothesis.pose_of(self.keyframes, visit.node)
        base = RelativePose(map_from_camera, self._drift.covariance) @ visit.camera_from_base
        now_in_map = base @ visit.odometry.step_to(now)
        depth_m = self.keyframes.nodes[visit.node].depth_m
        own = np.diag([(depth_m * _POSE_SIGMA) ** 2] * 3 + [_POSE_SIGMA**2] * 3)
        pose = now_in_map.pose
        return pose, rotated_covariance(now_in_map.covariance, pose[:3, :3]) + own

    def trajectory(self) -> np.ndarray:
        """A TRAJECTORY row for each keyframe of this drive, for `optimized_poses`."""
        return trajectory_of(self._visits, self.keyframes)

    @property
    def unjoined_parts(self) -> int:
        return len(self.keyframes.parts - {0})

    def commit(self) -> None:
        """Writes all but the newest keyframe. If that fails, the file keeps what it had."""
        self.keyframes.commit()

    def save(self) -> None:
        """Optimises, and writes everything."""
        self._store_last()
        self.commit()  # first, in case the process is ended during a long optimisation
        if len(self.keyframes.nodes) > self._optimized_count:
            self._optimize()
            self.commit()

    def close(self) -> None:
        try:
            self.save()
        finally:
            self.store.close()

    def _node_in_map(self, node: int) -> int | None:
        """Itself, or the keyframe that it has recognised. As in the localizer's cold start, one
        image gives a pose, though it joins no parts yet."""
        nodes, hypothesis = self.keyframes.nodes, self._closer.hypothesis
        if nodes[node].part and hypothesis:
            node = hypothesis.edges[-1].first
        return None if nodes[node].part else node

    def _add_node(
        self, keyframe: Keyframe, odometry: OdometryState, base_from_camera: np.ndarray
    ) -> tuple[int, list[Link]]:
        """With its edges from the keyframe before, or as the first of a new part."""
        graph, odom_from_camera = self.keyframes, odometry.odom_from_base @ base_from_camera
        step, link, continues = None, None, False
        if self._last:
            continues = odometry.gaps == self._visits[-1].odometry.gaps
            step, link = self._step_from(self._last, keyframe, odometry, base_from_camera)
        added = Node(odometry.stamp, keyframe.scene_depth_m, part=0)
        if step and link:
            error = poses.log(poses.inverse(step.pose) @ link.fix.map_from_camera)
            explained = (step.covariance + link.measurement.covariance).diagonal()
            added.inherit_jitter(graph.nodes[link.node], error, explained)
        self._store_last()
        if step:
            before = self._visits[-1].node
            added.part, pose = graph.nodes[before].part, graph.poses[before] @ step.pose
        else:
            self._last_part = added.part = self._last_part + 1 if graph.parts else 0
            pose, self._closer.hypothesis = odom_from_camera, None
            self._starting_tries = _STARTING_TRIES
        added.up = None if self.up is None else self.up @ odom_from_camera[:3, :3]
        node = graph.add_node(added, pose)
        if step:
            graph.add_edge(
                Edge(node - 1, node, step, EdgeKind.ODOMETRY if continues else EdgeKind.GAP)
            )
        if link:
            graph.add_edge(link.edge_to(node))
        self._visits.append(Visit(node, odometry, base_from_camera, continues))
        self._last, self._is_last_new = keyframe, True
        return node, [link] if link else []

    def _step_from(
        self, last: Keyframe, new: Keyframe, odometry: OdometryState, base_from_camera: np.ndarray
    ) -> tuple[RelativePose | None, Link | None]:
        """From the last keyframe, by the odometry and by the images. No step: it was carried."""
        visit = self._visits[-1]
        if odometry.blind_s - visit.odometry.blind_s > _LONGEST_GAP_S:
            return None, None
        step = visit.camera_from_base @ visit.odometry.step_to(odometry)
        step = step @ RelativePose(base_from_camera, np.zeros((6, 6)))
        fix = self._factory.measure_step(last, new, step.pose)
        link = Link(visit.node, fix) if fix else None
        if fix and last.disparity_offset_px is not None:
            offset = self._factory.disparity_offset
            offset.update(step, fix, last.disparity_offset_px, last.query.camera)
        if link and link.measurement.chi_squared(step) > GATE_CHI_SQUARED:
            link = None
        if odometry.gaps != visit.odometry.gaps and not link:
            is_near = self._factory.spacings(step.pose, last.scene_depth_m) < _SURE_OVERLAP
            if is_near and min(len(each.photo().landmarks) for each in (last, new)) >= _GOOD_IMAGE:
                return None, None
        share_landmarks(last, new, link.fix.map_from_camera if link else step.pose, bool(fix))
        is_usable = link and link.fix.is_reliable(self._factory.settings.min_loop_inliers)
        return step, link if is_usable else None

    def _store_last(self) -> None:
        if self._last and not self.keyframes.nodes[self._visits[-1].node].is_finished:
            node, landmarks = self._visits[-1].node, self._last.static_landmarks()
            self.keyframes.nodes[node].depth_m = self._last.scene_depth_m
            is_stored = self._is_last_new and len(landmarks) >= MIN_LANDMARKS
            self.keyframes.finish_node(node, landmarks if is_stored else None)

    def _close_loop(self, edges: list[Edge]) -> None:
        if not self.keyframes.align(edges[-1]):
            edges = [*edges[:-1], stiffened(self.keyframes, edges[-1])]
        for edge in edges:
            self.keyframes.add_edge(edge)
        self._visits[-1].loop_node = edges[-1].first
        self.loop_closures += 1
        self.keyframes.optimize(edges)

    def _has_grown(self) -> bool:
        count = len(self.keyframes.nodes)
        due = max(_OPTIMIZE_EVERY_NODES, _OPTIMIZE_EVERY_SHARE * count)
        return count - self._optimized_count >= due

    def _optimize(self) -> None:
        self.keyframes.optimize([])
        self._optimized_count, self._tension = len(self.keyframes.nodes), 0.0


def warm_up() -> None:
    """Compiles or loads every kernel."""
    image = np.random.RandomState(0).randint(256, size=(120, 160)).astype(np.uint8)
    camera = Camera(100.0, 100.0, 80.0, 60.0, 0.1)
    with tempfile.TemporaryDirectory() as folder:
        with Mapper(path := Path(folder, "warm_up.map")) as mapper:
            sides = (np.roll(image, -5, 1), None), (None, np.ones_like(image, "f4")), (None, None)
            for stamp, (right, depth_m) in enumerate(sides):
                mapper.add_odometry(OdometryReading(stamp, np.eye(4)))
                images = RectifiedImages(camera, image, right, depth_m, None, np.eye(4))
                mapper.add_keyframe(stamp, images, np.eye(4))
        localizer.warm_up(PhotoMap(path))
