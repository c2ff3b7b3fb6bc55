"""No message on any input topic may crash a node, or cost it more than that frame."""

import array
import dataclasses
import itertools

import numpy as np
from map_scenes import write_street_map
from odometry_rig import MOUNT, START, Rig
from rclpy.serialization import deserialize_message, serialize_message
from ros_harness import Graph, camera_info, header, image_message
from sensor_msgs.msg import PointCloud2

from feature_matching_ros.ros.messages.imu_topics import IMU, IMU_CALIBRATION
from feature_matching_ros.ros.messages.map_topics import INITIAL_POSE, MAP_POSE
from feature_matching_ros.ros.messages.odometry_topics import (
    KEYPOINTS,
    MATCHES,
    RECTIFIED_CAMERA,
    SET_POSE,
    WHEEL_ODOMETRY,
)
from feature_matching_ros.ros.messages.pose_topics import (
    CAMERA_MOUNT,
    ODOMETRY,
    TF,
    TF_STATIC,
    OdometrySample,
    UncertainPose,
)
from feature_matching_ros.ros.object_topics import OBJECTS
from feature_matching_ros.ros.visualization.view_topics import DEBUG_IMAGE
from feature_matching_ros.simulation import Drive, Observer

BAD_IMAGES = [
    ({"width": 100_000, "height": 100_000, "step": 100_000}, "each side must be 1 to 8192"),
    ({"width": 0}, "each side must be"),
    ({"height": 241}, "too short"),
    ({"step": 3}, "step"),
    ({"encoding": "holo8"}, "holo8"),
    ({"data": array.array("B")}, "too short"),
]


def test_bad_images_are_named_and_skipped():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        frame = rig.frames[0]
        for index, (fields, cause) in enumerate(2 * BAD_IMAGES):
            stamp = 1 + index / 10
            images = [image_message(image, stamp) for image in (frame.left, frame.right)]
            for name, value in fields.items():
                setattr(images[index // len(BAD_IMAGES)], name, value)
            rig.driver.send_info(frame.left.shape)
            rig.driver.send(stamp, *images, with_info=False)
            status = rig.status("feature_extractor", stamp)
            assert status.values["state"] == "skipped" and cause in status.message
        huge = np.zeros((300, 9000), np.uint8)
        rig.driver.send(3, huge, huge, with_info=False)
        assert "9000x300" in rig.status("feature_extractor", 3).message
        rig.driver.send(-5, frame.left, frame.right)
        rig.drive_through(range(3))
        assert rig.resident_mb("feature_extractor", "VmHWM") < 2000


def test_bad_tables_are_named_or_survived():
    links = ((KEYPOINTS, "feature_matcher"), (MATCHES, "pose_estimator"))
    with Rig({"camera_mount": MOUNT}) as rig:
        heard = [rig.record(topic) for topic, _ in links]
        outputs = [rig.advertise(topic) for topic, _ in links]
        rig.connect()
        rig.drive_through(range(2))
        tables, stamp = [rig.at(each, START + 0.1) for each in heard], START + 1
        for recorder in [each for each in rig.node.subscriptions if each.msg_type is PointCloud2]:
            rig.node.destroy_subscription(recorder)
        for (topic, node), rows, output in zip(links, tables, outputs, strict=True):
            lying = deserialize_message(topic.encode(header(stamp), rows), PointCloud2)
            lying.width += 1
            output.publisher.publish(lying)
            assert "sizes disagree" in rig.status(node, stamp).message
            for name in (name for name in rows.dtype.names if rows.dtype[name].kind == "f"):
                for value in (np.nan, np.inf, -1e30, 0, 1e30):
                    spoilt, stamp = rows.copy(), stamp + 0.01
                    spoilt[name][::3] = value
                    output.publish(header(stamp), spoilt)
                    rig.status(node, stamp)
            output.publish(header(stamp := stamp + 0.01), rows[[0] * 500])
            rig.status("pose_estimator", stamp)
            stamp += 0.01
        rig.drive_through(range(3), shift_s=20)  # decoding each odometry has checked it for NaN
        assert "internal error" not in rig.log()


def damaged(message, within_bytes, random):
    """With three bytes changed, and perhaps cut short."""
    octets = np.frombuffer(message, np.uint8).copy()
    octets[random.integers(4, min(len(message), within_bytes), 3)] = random.integers(256, size=3)
    return octets[: random.integers(8, 3 * len(message))].tobytes()


def test_random_bytes_on_every_topic():
    set_pose = dataclasses.replace(SET_POSE, name="pose_estimator/set_pose")
    topics = [KEYPOINTS, MATCHES, RECTIFIED_CAMERA, WHEEL_ODOMETRY, set_pose, TF, TF_STATIC]
    topics += [IMU, IMU_CALIBRATION, CAMERA_MOUNT]
    with Rig({"camera_mount": MOUNT}) as rig:
        publishers = [rig.advertise(topic).publisher for topic in topics if topic.message_type]
        rig.connect()
        frame, random = rig.frames[0], np.random.default_rng(0)
        seeds = {each: serialize_message(each.msg_type()) for each in publishers}
        seeds |= dict.fromkeys(
            rig.driver.images, serialize_message(image_message(frame.left[:8], 1))
        )
        info = camera_info(rig.drive.camera.projections()[0], frame.left.shape)
        seeds |= dict.fromkeys(rig.driver.infos, serialize_message(info))
        for _ in range(60):
            for publisher, seed in seeds.items():
                publisher.publish(damaged(seed, 120, random))
            rig.spin(0.02)
        rig.flush()
        for stamp in (10, 20, 30):  # past whatever stamps and calibrations the noise has left
            rig.send(0, stamp)
            rig.spin(0.3)
        rig.drive_through(range(3))
        assert "internal error" not in rig.log()
        assert max(rig.resident_mb(name, "VmHWM") for name in rig.processes.running) < 2000


def test_random_bytes_on_the_other_nodes_topics(tmp_path):
    drive, random = Drive(10), np.random.default_rng(0)
    parameters = {"map": str(write_street_map(tmp_path / "street.map", drive))}
    objects, pose = Observer(drive).see(0.0)[0], (np.eye(4), np.eye(6))
    values = [
        (OBJECTS, objects),
        (dataclasses.replace(OBJECTS, name="peer/objects"), objects),
        (ODOMETRY, OdometrySample("base_link", *pose, np.zeros(6), np.eye(6))),
        (MAP_POSE, UncertainPose(*pose)),
        (INITIAL_POSE, UncertainPose(*pose)),
    ]
    with Graph("vehicles,localization,collaboration,view,image_motion", parameters) as graph:
        camera, left = graph.camera(drive.camera, second=None), drive[0].left
        seeds = {graph.advertise(t).publisher: t.encode(header(1, "map"), v) for t, v in values}
        seeds[camera.images[0]] = serialize_message(image_message(left[:8], 1))
        seeds[camera.infos[0]] = serialize_message(
            camera_info(drive.camera.projections()[0], left.shape)
        )
        graph.record(DEBUG_IMAGE)  # or the visualizer would listen to nothing
        graph.connect()
        for _ in range(60):
            for publisher, seed in seeds.items():
                publisher.publish(damaged(seed, len(seed), random))
            graph.spin(0.02)
        stamps = itertools.count(10, 10)

        def has_recovered():
            camera.send(next(stamps), left)
            graph.spin(0.5)
            return any(r[0].values["state"] == "fixed" for _, r in graph.statuses["map_localizer"])

        graph.wait(has_recovered, "a map fix")
        assert "internal error" not in graph.log()
