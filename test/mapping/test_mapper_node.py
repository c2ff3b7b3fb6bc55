import json
import subprocess
import sys

import numpy as np
import pytest
from map_scenes import distance
from mapping_rig import LAP, in_map
from ros_harness import Graph, header
from std_srvs.srv import Trigger

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization import PhotoMap
from feature_matching_ros.mapping import Mapper, loop_segments
from feature_matching_ros.nodes import wiring
from feature_matching_ros.optimization import EdgeKind
from feature_matching_ros.ros.messages.map_topics import (
    MAP_GRAPH,
    MAP_LANDMARKS,
    MAP_ODOMETRY,
    MAP_POSE,
    MAP_TRAJECTORY,
)
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY, OdometrySample
from feature_matching_ros.ros.supervision.domain import isolated_domain
from feature_matching_ros.simulation import Drive, write_kitti

SMALL = 1e-8 * np.eye(6)


def test_a_loop_closure_reaches_the_filter_at_once_and_a_kill_loses_nothing(tmp_path):
    path, indices = tmp_path / "live.map", [*range(len(LAP)), *range(4)]
    with Graph("mapping", {"map": str(path), "camera_mount": list(LAP.mount)}) as graph:
        camera, wheels = graph.camera(LAP.camera), graph.advertise(ODOMETRY)
        topics = MAP_POSE, MAP_ODOMETRY, MAP_TRAJECTORY, MAP_GRAPH, MAP_LANDMARKS
        slam_poses, states, trajectories, edges, landmarks = map(graph.record, topics)
        graph.connect()
        odom, last, errors = np.eye(4), LAP[0].world_from_base, []
        for count, index in enumerate(indices):
            frame, stamp = LAP[index], 100 + count / LAP.rate_hz
            step = poses.log(poses.inverse(last) @ frame.world_from_base) * np.repeat([1, 1.01], 3)
            odom, last = odom @ poses.exp(step), frame.world_from_base
            camera.send(stamp, frame.left, frame.right)
            graph.flush()
            twist = step * LAP.rate_hz if count else np.array([LAP.speed_mps, 0, 0, 0, 0, 0])
            wheels.publish(
                header(stamp, "odom"), OdometrySample("base_link", odom, SMALL, twist, SMALL)
            )
            errors.append(distance(graph.at(slam_poses, stamp).pose, in_map(LAP, index)))
            if count:
                assert distance(graph.at(states, stamp).pose, in_map(LAP, index)) < errors[-2] + 0.2
            graph.wait(
                lambda count=count: len(graph.statuses["navigation_filter"]) >= 2 * count + 2
            )
        assert errors[-1] < 0.1 < max(errors) / 3
        status = graph.status("mapper", stamp).values
        assert (status["state"], status["loop_closures"]) == ("mapping", "1")
        graph.wait(lambda: edges and (edges[-1][1]["kind"] == EdgeKind.LOOP).any())
        assert len(graph.wait(lambda: landmarks)[-1][1]) > 100
        graph.wait(lambda: PhotoMap(path).photo_count >= int(status["keyframes"]))  # with no `save`
        response = graph.call("mapper/save", Trigger)
        assert response.success and "loops closed: 1" in response.message
        assert len(loop_segments(graph.wait(lambda: trajectories)[-1][1])) == 1
        graph.process_of("mapper").kill()
    assert f" {PhotoMap(path).photo_count} keyframes" in response.message


def test_replay_creates_a_map_and_then_extends_it(tmp_path):
    counts = []
    for name, drive in (("first", Drive(15)), ("second", Drive(25, start_m=3.0, seed=1))):
        command = [sys.executable, "-m", "feature_matching_ros", "replay"]
        command += [write_kitti(drive, tmp_path / name), "--nodes", "odometry,mapping"]
        command += ["--map", tmp_path / "street.map", "--out", out := tmp_path / f"{name}_out"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        counts.append(PhotoMap(tmp_path / "street.map").photo_count)
        start = Drive(1)[0].world_from_camera @ poses.inverse(poses.BODY_FROM_OPTICAL)
        truth = (poses.inverse(start) @ drive[-1].world_from_camera)[:3, 3]
        for file in ("map_trajectory.tum", "optimized_trajectory.tum"):
            rows = np.loadtxt(out / file)
            assert len(rows) >= len(drive) - 1
            assert rows[-1, 1:4] == pytest.approx(truth, abs=0.15)
    assert json.loads((out / "summary.json").read_text())["loop_closures"] == 1
    assert counts[0] < counts[1] < 2.2 * counts[0]


def test_the_node_refuses_a_map_that_another_mapper_has(tmp_path):
    with Mapper(path := tmp_path / "busy.map"), isolated_domain():
        command = wiring.commands(wiring.select("mapper"), {"map": str(path)})["mapper"]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert ended.returncode and "Traceback" not in ended.stderr
    assert "busy.map is in use by another mapper" in ended.stderr
