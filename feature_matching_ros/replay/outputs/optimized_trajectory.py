"""Calls the mapper's `~/save`, and adds the optimised trajectory to the results."""

import numpy as np
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from feature_matching_ros.evaluation.results import LoopClosure, Results
from feature_matching_ros.mapping.trajectory import loop_segments, optimized_poses
from feature_matching_ros.replay.running_graph import RunningGraph
from feature_matching_ros.ros.messages.map_topics import MAP_TRAJECTORY
from feature_matching_ros.support.errors import InputError

SAME_POSITION_M = 1e-6


class MapSaver:
    """Make it before the graph is connected."""

    def __init__(self, graph: RunningGraph) -> None:
        self._graph = graph
        self._client = graph.node.create_client(Trigger, "mapper/save")
        self._keyframes: np.ndarray | None = None
        graph.subscribe(MAP_TRAJECTORY, self._on_trajectory)

    def save(self, results: Results) -> None:
        """Raises InputError if the map could not be written."""
        self._keyframes = None
        self._graph.serve_until(self._client.service_is_ready, "the mapper's service")
        future = self._client.call_async(Trigger.Request())
        self._graph.serve_until(future.done, "the mapper to save its map")
        if not future.result().success:
            raise InputError(f"mapper: {future.result().message}")
        self._graph.serve_until(lambda: self._keyframes is not None, MAP_TRAJECTORY.name)
        assert self._keyframes is not None
        results.map_summary = future.result().message
        add_optimized_trajectory(results, self._keyframes)

    def _on_trajectory(self, _: Header, keyframes: np.ndarray) -> None:
        self._keyframes = keyframes


def add_optimized_trajectory(results: Results, keyframes: np.ndarray) -> None:
    """`keyframes` has rows of `mapping.trajectory.TRAJECTORY`."""
    frames = [frame for frame in results.frames if frame.metric_pose is not None]
    if not frames:
        return
    stamps = np.array([frame.stamp for frame in frames])
    odometry = np.array([frame.odom_from_base for frame in frames])
    for frame, pose in zip(frames, optimized_poses(keyframes, stamps, odometry), strict=True):
        if np.isfinite(pose).all():
            frame.optimized_pose = pose @ frame.base_from_camera

    positions = keyframes["map_from_base"][:, 3::4]

    def frame_at(position: np.ndarray) -> int | None:
        """The frame of this drive's keyframe there, if any."""
        rows = np.flatnonzero((np.abs(positions - position) < SAME_POSITION_M).all(axis=1))
        if not len(rows):
            return None
        return frames[int(np.abs(stamps - keyframes["stamp"][rows[0]]).argmin())].number

    for ends in loop_segments(keyframes):
        first, second = map(frame_at, ends)
        numbers = None if first is None or second is None else (first, second)
        results.loop_closures.append(LoopClosure(ends, numbers))
