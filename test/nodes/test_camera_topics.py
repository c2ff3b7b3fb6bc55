"""Whatever way a camera publishes, poses come out, or the reason why not."""

import array
import dataclasses

import cv2
import numpy as np
import pytest
from odometry_rig import MOUNT, START, Rig, assert_near, true_motion
from ros_harness import BEST_EFFORT, LATCHED, RELIABLE, Graph, header, image_message
from sensor_msgs.msg import CompressedImage

from feature_matching_ros.geometry import Camera
from feature_matching_ros.ros.messages.odometry_topics import KEYPOINTS
from feature_matching_ros.ros.messages.pose_topics import ODOMETRY


def test_a_camera_that_restarts_with_another_qos_is_followed():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        rig.drive_through(range(3))
        for start, qos, info_qos in ((3, BEST_EFFORT, BEST_EFFORT), (6, RELIABLE, LATCHED)):
            rig.driver.close()
            rig.driver = rig.camera(rig.drive.camera, qos=qos, info_qos=info_qos)
            rig.connect()
            rig.drive_through(range(start, start + 3))


def test_camera_info_that_was_latched_before_the_node_started():
    with Rig({"camera_mount": MOUNT}, info_qos=LATCHED) as rig:
        rig.driver.send_info(rig.frames[0].left.shape)
        rig.connect()
        rig.drive_through(range(3), with_info=False)


@pytest.mark.parametrize(
    ("remapped", "published"), [("", "/compressed"), ("", ""), ("/compressed",) * 2]
)
def test_compressed_images_with_camera_info_beside_them(remapped, published):
    sides = {"image": "/cam/raw", "right/image": "/cam/right/raw"}
    remappings = {name: topic + remapped for name, topic in sides.items()}
    with Rig({"camera_mount": MOUNT}, remappings, prefix="/cam/") as rig:
        rig.driver.images = [
            rig.node.create_publisher(CompressedImage, topic + published, RELIABLE)
            for topic in sides.values()
        ]
        rig.wait(lambda: all(p.get_subscription_count() for p in rig.driver.images), "subscribers")
        rig.connect()
        for frame in rig.frames[:3]:
            stamp = START + frame.stamp
            rig.driver.send_info(frame.left.shape)
            files = [
                array.array("B", cv2.imencode(".png", i)[1].tobytes())
                for i in (frame.left, frame.right)
            ]
            images = [CompressedImage(header=header(stamp), format="png", data=f) for f in files]
            rig.driver.send(stamp, *images, with_info=False)
            motion = rig.at(rig.odometry, stamp)
        assert_near(motion.pose, true_motion(rig.frames[0], frame))


def test_a_wrong_topic_is_named_with_those_that_exist():
    with Rig(prefix="/zed/") as rig:
        rig.connect()
        warning = rig.warning("the image topics are /zed/image, /zed/right/image")
        assert "no images on /image (no publisher)" in warning
        assert "no images on /image" in rig.log()


def test_each_missing_piece_is_named_until_all_are_there():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        both = rig.driver.images
        rig.driver.images = both[:1]
        rig.warning(
            "no images on /right/image", meanwhile=lambda: rig.keep_sending(with_info=False)
        )
        rig.driver.images = both
        warning = rig.warning(
            "never pair", meanwhile=lambda: rig.keep_sending(with_info=False, offset_s=0.04)
        )
        assert "differ by 40.0 ms" in warning and "the image topics are /image" in warning
        rig.warning(
            "no camera_info on /camera_info", meanwhile=lambda: rig.keep_sending(with_info=False)
        )
        assert not rig.odometry
        rig.drive_through(range(3), shift_s=50, offset_s=0.003)


def test_a_left_image_without_its_right_one_gets_a_status():
    with Rig({"camera_mount": MOUNT}) as rig:
        rig.connect()
        rig.step(0)
        rig.driver.send(START + 0.1, rig.frames[1].left)
        assert_near(rig.step(2).pose, true_motion(rig.frames[0], rig.frames[2]))
        status = rig.status("feature_extractor", START + 0.1)
        assert status.values["state"] == "skipped" and "/right/image" in status.message


def test_no_large_best_effort_image_is_lost():
    image = np.zeros((1080, 1920, 3), np.uint8)
    with Graph("feature_extractor", {"sensor": "mono"}) as graph:
        driver = graph.camera(Camera(900, 900, 960, 540), qos=BEST_EFFORT)
        graph.connect()
        message = image_message(image, 0)
        for stamp in range(1, 31):
            message.header = header(stamp)
            driver.send(stamp, message)
            assert graph.status("feature_extractor", stamp).values["state"] == "ok"


def test_a_mask_keeps_keypoints_off_the_hood(tmp_path):
    mask = np.full((240, 640), 255, np.uint8)
    mask[160:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    with Rig({"mask": str(tmp_path / "mask.png")}) as rig:
        heard = rig.record(KEYPOINTS)
        rig.connect()
        rows = rig.at(heard, rig.send(0))
    assert len(rows) > 100 and 120 < rows["v"].max() < 160


def test_every_topic_is_inside_the_namespace():
    with Rig({"camera_mount": MOUNT}, {"__ns": "/front"}, prefix="/front/") as rig:
        heard = rig.record(dataclasses.replace(ODOMETRY, name="/front/odometry"))
        rig.connect()
        assert rig.at(heard, rig.send(0)).child_frame == "base_link"
        assert not rig.odometry
