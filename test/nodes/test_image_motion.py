import numpy as np
import pytest
from planes import MOTIONS, pattern, seen_through
from ros_harness import Graph

from benchmarks.photos import corner_error_px
from feature_matching_ros.geometry import Camera
from feature_matching_ros.nodes.image_motion import MOTION

CHOICES = {
    "motion_model": "similarity",
    "feature": "orb",
    "distance": "hamming",
    "search": "kd_tree",
}


@pytest.mark.parametrize("parameters", [{}, CHOICES])
def test_motion_is_published_without_a_calibration_and_never_made_up(parameters):
    image, truth = pattern(), MOTIONS[parameters.get("motion_model", "homography")]
    with Graph("image_motion", parameters) as graph:
        camera, heard = graph.camera(Camera(1, 1, 0, 0)), graph.record(MOTION)
        graph.connect()

        def motion_at(stamp, frame):
            camera.send(stamp, frame, with_info=False)
            return graph.at(heard, stamp)

        assert len(motion_at(1.0, image)) == 0
        (row,) = motion_at(1.1, seen_through(image, truth))
        assert corner_error_px(image, row["matrix"].reshape(3, 3), truth) < 1
        assert (row["matrix"][6] == 0) == bool(parameters)
        assert row["interval_s"] == pytest.approx(0.1) and 100 < row["inliers"] <= row["matches"]

        assert len(motion_at(1.2, np.zeros_like(image))) == 0
        assert graph.status("image_motion", 1.2).values["state"] == "lost"
        assert len(motion_at(1.3, image)) == 0
        np.testing.assert_allclose(motion_at(1.4, image)["matrix"][0], np.eye(3).ravel(), atol=1e-6)
