import cv2
import numpy as np
import pytest

from feature_matching_ros.evaluation.results import FrameResult, Results
from feature_matching_ros.replay.outputs.debug_images import DebugImages


@pytest.mark.parametrize("ticks", [[0, 1], [0, 0, 1, 2, 3, 4, 5], [0, 30, 31, 32]])
def test_the_video_has_every_image_at_the_usual_rate(tmp_path, ticks):
    with DebugImages(Results("drive", "mono", []), None, tmp_path / "video.mp4") as images:
        for number, tick in enumerate(ticks):
            images.add(FrameResult(number, "", tick * 40_000_000), np.zeros((48, 64, 3), "u1"))
    video = cv2.VideoCapture(str(tmp_path / "video.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (len(ticks), 25)
