"""Plays a recording through the real nodes, and writes the results."""

import contextlib
import dataclasses
import importlib
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feature_matching_ros.evaluation.result_files import write_results
from feature_matching_ros.evaluation.results import Results
from feature_matching_ros.evaluation.truth import interpolated_poses
from feature_matching_ros.nodes import wiring
from feature_matching_ros.recordings.recording import Recording
from feature_matching_ros.replay.interruption import Interruption
from feature_matching_ros.replay.mounts import Mounts
from feature_matching_ros.replay.outputs.debug_images import DebugImages
from feature_matching_ros.replay.outputs.optimized_trajectory import MapSaver
from feature_matching_ros.replay.playback import FRAMES_IN_FLIGHT, Playback, rewired
from feature_matching_ros.replay.running_graph import running_graph
from feature_matching_ros.replay.setup import NodeSetup, node_setup
from feature_matching_ros.replay.unused_inputs import unused_inputs
from feature_matching_ros.support.errors import InputError

STALL_TIMEOUT_S = 300.0  # nothing is driving, and the computer may be busy


@dataclasses.dataclass(frozen=True)
class ReplayOptions:
    groups: Sequence[str] = ()  # as for --nodes
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    remappings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    map_file: Path | None = None
    rate: float | None = None  # times real time; None waits for the nodes and drops nothing
    record: bool = False
    video: bool = False
    composed: bool = False  # all nodes in one process


def replay(
    recording: Recording, folder: str | Path, options: ReplayOptions | None = None
) -> Results:
    """Plays a recording, writes the result files to `folder`, and returns each frame's results.

    After Ctrl-C, SIGTERM, SIGHUP or an error, the results so far are still written.
    """
    options, folder = options or ReplayOptions(), Path(folder)
    if options.map_file:
        parameters = {**options.parameters, "map": str(options.map_file)}
        options = dataclasses.replace(options, parameters=parameters)
    has_map = bool(options.parameters.get("map"))
    names = [node.name for node in wiring.select(",".join(options.groups), has_map)]
    nodes, inputs = rewired(names, is_paced=options.rate is not None)
    setup = _setup(recording, nodes, options)
    commands = wiring.commands(nodes, setup.parameters, inputs | setup.remappings, options.composed)
    results = Results(recording.name, recording.sensor, names, truth=recording.truth)
    results.warnings = recording.warnings
    results.warnings += unused_inputs(recording, nodes, options.parameters, options.remappings)
    folder.mkdir(parents=True, exist_ok=True)
    with Interruption() as interruption, contextlib.ExitStack() as stack:
        stack.callback(_score_and_write, results, recording, setup.mounts, folder)
        if options.record:
            from feature_matching_ros.replay.outputs.recorder import recorded_bag  # slow import

            recorder = stack.enter_context(recorded_bag(folder / "bag"))
        video = folder / "video.mp4" if options.video else None
        debug_images = stack.enter_context(DebugImages(results, recording.frame_count, video))
        debug_images.wants_all = options.video or (options.record and "visualizer" in names)
        graph = stack.enter_context(running_graph(commands, setup.remappings, folder / "nodes.log"))
        playback = Playback(graph, nodes, recording, results, debug_images, setup.mounts)
        map_saver = MapSaver(graph) if "mapper" in names else None
        graph.connect(interruption.happened)
        if options.record:
            recorder.attach(graph, names, interruption.happened)
            if "imu" in recording.sources:  # odometry/imu_rate starts from the latest frame
                playback.frames_in_flight = 1
        # Matplotlib loads while the nodes work, so that Ctrl-C does not have to wait for it.
        plots = "feature_matching_ros.evaluation.trajectory_plot"
        threading.Thread(target=importlib.import_module, args=[plots]).start()
        playback.play(options.rate, interruption.happened)
        results.interrupted = interruption.happened()
        if map_saver and results.frames:
            map_saver.save(results)
        if options.record:
            recorder.drain(graph)
    return results


def _score_and_write(results: Results, recording: Recording, mounts: Mounts, folder: Path) -> None:
    if not results.frames:
        return
    truth, has_poses = recording.stamped_truth, {"pose_estimator", "navigation_filter"}
    if truth and results.truth is None and has_poses.intersection(results.nodes):
        stamps_ns = np.array([frame.stamp_ns for frame in results.frames])
        try:
            poses = interpolated_poses(truth.stamps_ns, truth.poses, stamps_ns)
            if np.isnan(poses).all():
                raise InputError(f"{truth.source} has no pose at the stamp of any frame")
            results.truth = poses @ mounts.truth_from_camera(truth, results.frames)
        except InputError as error:
            results.warnings.append(f"the result is not scored: {error}")
    write_results(results, folder)


def _setup(recording: Recording, nodes: list[wiring.NodeSpec], options: ReplayOptions) -> NodeSetup:
    parameters = {"stall_timeout_s": STALL_TIMEOUT_S, "first_track_id": 1, **options.parameters}
    parameters["visualizer:max_gap_s"] = 1e6  # it is sent only a few frames
    if options.rate is None:
        parameters = {key: value for key, value in parameters.items() if "queue_size" not in key}
        parameters["queue_size"] = FRAMES_IN_FLIGHT
    for name in options.remappings:
        if ":" in name or name in ("__node", "__name"):
            raise InputError(f"replay could not follow the nodes with {name} remapped")
    return node_setup(recording, nodes, parameters, options.remappings)
