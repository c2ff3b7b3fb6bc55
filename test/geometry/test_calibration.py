import dataclasses

import camera_habits as habits
import numpy as np
import pytest

from feature_matching_ros.geometry import Camera
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.calibration_files import read_calibration
from feature_matching_ros.support.errors import InputError

PROJECTION = Camera(400, 410, 322, 236, 0.1).projections()[1]
RAW = habits.raw_calibration(PROJECTION, (640, 480), "rational_polynomial", (0.01, 0.02, 0))
YAML = habits.calibration_yaml(RAW)


def test_every_real_calibration_loads(shared_data):
    found = {file.stem: read_calibration(file) for file in (shared_data / "calibrations").iterdir()}
    assert found["alphasense_calib_example"].distortion_model == "equidistant"
    pair = (found[f"euroc_{side}"].projection for side in ("left", "right"))
    assert Camera.from_projections(*pair).baseline_m == pytest.approx(0.110, abs=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML.replace("\n", "\r\n"),
        "%YAML:1.0\n---\n" + YAML.replace("matrix:", "matrix: !!opencv-matrix"),
        YAML.replace("0.001", "1e-3"),
    ],
)
def test_a_file_gives_back_its_numbers_however_it_was_saved(text, tmp_path):
    (tmp_path / "camera.yaml").write_bytes(text.encode())
    assert read_calibration(tmp_path / "camera.yaml") == RAW


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a YAML file"),
        ("a: [", "cannot be used"),
        (YAML.replace("camera_matrix", "matrix"), "no camera_matrix"),
        (YAML.replace("0.001", "nan"), "not finite"),
        (YAML.replace("rational_polynomial", "double_sphere"), "double_sphere"),
        (YAML.replace("rational_polynomial", "equidistant"), "at most 4"),
        (YAML.replace("[500.0, ", "["), "K must have 9"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(text, cause, tmp_path):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"camera\.yaml.*{cause}"):
        read_calibration(tmp_path / "camera.yaml")


def test_matrices_that_a_driver_leaves_at_zero_follow_from_the_others():
    k = PROJECTION[:, :3]
    calibration = Calibration.from_matrices(640, 480, k=k, r=np.zeros(9), p=np.zeros(12))
    assert calibration.looks_rectified
    assert np.array_equal(calibration.rectified_from_optical, np.eye(3))
    with pytest.raises(InputError, match="all zeros"):
        Calibration.from_matrices(0, 0, k=np.zeros(9))


def test_binning_and_a_region_move_the_pixels_as_the_sensor_does():
    cut = dataclasses.replace(RAW, binning=(2, 4), roi=(100, 40, 400, 320)).for_image(200, 80)
    point = np.array([0.3, -0.2, 2.0, 1.0])
    u, v, w = RAW.projection @ point
    # The binned pixel (0, 0) joins the sensor's columns 100 and 101, and its rows 40 to 43.
    expected = (u / w - 100.5) / 2, (v / w - 41.5) / 4, 1
    assert cut.projection @ point / w == pytest.approx(expected)


def test_another_size_is_refused_with_both_sizes():
    with pytest.raises(InputError, match=r"1280x720.*640x480"):
        RAW.for_image(1280, 720)
