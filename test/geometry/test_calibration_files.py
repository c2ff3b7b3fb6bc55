"""One rig, written in each format, must project points as the rig itself does."""

import camera_habits as habits
import cv2
import numpy as np
import pytest
import yaml

from feature_matching_ros.geometry import Calibration, Camera, poses, read_rig, stereo_rectify
from feature_matching_ros.support.errors import InputError

SIZE = 752, 480
INTRINSICS = [458.6, 457.3, 367.2, 248.4], [457.6, 456.1, 380.0, 255.2]
K = [Camera(*each).matrix for each in INTRINSICS]
D = [-0.283, 0.074, 2e-4, 2e-5], [-0.284, 0.075, -1e-4, -4e-5]
RIGHT_FROM_LEFT = poses.exp(np.array([-0.11, 0.002, -0.001, 0.014, -0.01, 0.003]))
LEFT_FROM_IMU = poses.exp(np.array([0.06, -0.02, -0.01, 0.02, 0.01, -1.55]))
FROM_IMU = LEFT_FROM_IMU, RIGHT_FROM_LEFT @ LEFT_FROM_IMU
NOISE = {"gyroscope_noise_density": 1.7e-4, "accelerometer_random_walk": 3e-3}


def assert_rectifies(left, right, right_from_left=RIGHT_FROM_LEFT, lens=cv2, lenses=(K, D)):
    """Points that OpenCV projects into the raw images are found again from the rectified ones."""
    points = np.random.default_rng(0).uniform((-1, -0.7, 2), (1, 0.7, 9), (30, 3))
    in_right = poses.transform(right_from_left, points)
    rectified = poses.transform(poses.pose_from(left.rectified_from_optical, 0), points)
    for calibration, seen, k, d in zip((left, right), (points, in_right), *lenses, strict=True):
        raw = lens.projectPoints(seen[:, None], np.zeros(3), np.zeros(3), k, np.array(d))[0]
        expected = np.column_stack([rectified, np.ones(30)]) @ calibration.projection.T
        assert calibration.rectify_points(raw) == pytest.approx(
            expected[:, :2] / expected[:, 2:], abs=0.05
        )


def kalibr_camera(side):
    return {
        "camera_model": "pinhole",
        "intrinsics": INTRINSICS[side],
        "distortion_model": "radtan",
        "distortion_coeffs": D[side],
        "resolution": list(SIZE),
        "T_cam_imu": FROM_IMU[side].tolist(),
        "timeshift_cam_imu": -0.004,
    }


def camchain():
    second = kalibr_camera(1) | {"T_cn_cnm1": RIGHT_FROM_LEFT.tolist()}
    return {"cam0": kalibr_camera(0), "cam1": second}


def write(path, fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(fields))
    return path


def write_opencv(path, fields):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in fields.items():
        storage.write(name, np.array(value))
    storage.release()
    return path


@pytest.mark.parametrize("seed", range(12))
def test_any_pair_is_rectified(seed):
    random = np.random.default_rng(seed)
    twist = random.normal(0, [0.005] * 3 + [0.04] * 3)
    twist[seed % 2] = random.choice([-0.2, 0.2])
    model, lens = (("equidistant", cv2.fisheye), ("plumb_bob", cv2))[seed % 3 > 0]
    d = [habits.LENSES[model]] * 2
    raw = [Calibration.from_matrices(*SIZE, k=k, d=d[0], distortion_model=model) for k in K]
    left, right = stereo_rectify(*raw, poses.exp(twist))
    assert_rectifies(left, right, poses.exp(twist), lens, (K, d))
    assert np.count_nonzero(right.projection - left.projection) == 1


def test_a_pair_that_is_rectified_already_keeps_its_pixels():
    plain = Calibration.from_matrices(*SIZE, k=K[0])
    pair = stereo_rectify(plain, plain, poses.exp(np.array([-0.5, 1e-8, 0, 1e-8, 0, 0])))
    assert all(each.is_identity for each in pair)


def test_kalibr_with_its_imu_file_beside_it(tmp_path):
    write(tmp_path / "run-imu.yaml", {"imu0": NOISE | {"T_i_b": np.eye(4).tolist()}})
    rig = read_rig(write(tmp_path / "run-camchain-imucam.yaml", camchain()))
    assert_rectifies(*rig.cameras)
    assert rig.imu.camera_from_imu == pytest.approx(LEFT_FROM_IMU)
    assert (rig.imu.time_offset_s, rig.imu.noise.gyroscope_noise_density) == (-0.004, 1.7e-4)


def test_kalibr_as_openvins_saves_it_and_the_imu_file_first(tmp_path):
    cameras = {f"cam{side}": kalibr_camera(side) for side in (0, 1)}
    for camera in cameras.values():
        camera["T_imu_cam"] = np.linalg.inv(camera.pop("T_cam_imu")).tolist()
    (tmp_path / "chain.yaml").write_text("%YAML:1.0 # a comment\n\n" + yaml.safe_dump(cameras))
    rig = read_rig(write(tmp_path / "noise.yaml", NOISE), tmp_path / "chain.yaml")
    assert_rectifies(*rig.cameras)
    assert rig.imu.camera_from_imu == pytest.approx(LEFT_FROM_IMU)
    assert rig.imu.noise.accelerometer_random_walk == 3e-3


def test_euroc_as_a_folder_or_as_files(tmp_path):
    body_from_imu = poses.exp(np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]))

    def placed(pose):
        return {"T_BS": {"rows": 4, "cols": 4, "data": pose.ravel().tolist()}}

    files = [write(tmp_path / "mav0/imu0/sensor.yaml", NOISE | placed(body_from_imu))]
    for side in (0, 1):
        fields = {name: kalibr_camera(side)[name] for name in ("intrinsics", "resolution")}
        fields |= {"distortion_model": "radial-tangential", "distortion_coefficients": D[side]}
        fields |= placed(body_from_imu @ np.linalg.inv(FROM_IMU[side]))
        files.append(write(tmp_path / f"mav0/cam{side}/sensor.yaml", fields))
    for paths in ([tmp_path], [str(tmp_path / "mav0")], files):
        rig = read_rig(*paths)
        assert_rectifies(*rig.cameras)
        assert rig.imu.camera_from_imu == pytest.approx(LEFT_FROM_IMU)
    assert read_rig(files[1]).right is None


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("names", ["M1 D1 M2 D2", "cameraMatrixL distCoeffsL K_right dist_right"])
def test_opencv_in_the_samples_two_files(tmp_path, suffix, names):
    lenses = dict(zip(names.split(), (K[0], D[0], K[1], D[1]), strict=True))
    extrinsics = {"R": RIGHT_FROM_LEFT[:3, :3], "T": RIGHT_FROM_LEFT[:3, 3:], "R1": np.eye(3)}
    write_opencv(tmp_path / f"extrinsics.{suffix}", extrinsics)
    rig = read_rig(write_opencv(tmp_path / f"intrinsics.{suffix}", lenses))
    assert_rectifies(*(camera.for_image(*SIZE) for camera in rig.cameras))


def test_ost_txt_and_the_two_yaml_files_beside_it(tmp_path):
    cameras, text = read_rig(write(tmp_path / "chain.yaml", camchain())).cameras, ""
    for name, camera in zip(("left", "right"), cameras, strict=True):
        (tmp_path / f"{name}.yaml").write_text(habits.calibration_yaml(camera))
        text += "# oST version 5.0 parameters\n\n[image]\n\nwidth\n752\n\nheight\n480\n\n"
        text += f"[narrow_stereo/{name}]\n\n"
        titles = "camera matrix", "distortion", "rectification", "projection"
        for title, values in zip(
            titles, (camera.k, (*camera.d, 0), camera.r, camera.p), strict=True
        ):
            text += f"{title}\n{' '.join(map(str, values))}\n\n"
    (tmp_path / "ost.txt").write_bytes(text.replace("\n", "\r\n").encode())
    assert_rectifies(*read_rig(tmp_path / "ost.txt").cameras)
    assert read_rig(tmp_path / "ost.txt") == read_rig(tmp_path)


def test_kittis_file(shared_data):
    left, right = read_rig(shared_data / "drives/street/calib.txt").cameras
    baseline_m = Camera.from_projections(left.projection, right.projection).baseline_m
    assert baseline_m == pytest.approx(0.54, abs=0.01)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"camera_model": "ds"}, "'ds' is not supported"),
        ({"intrinsics": [1, 2, 3]}, "intrinsics must have 4"),
        ({"T_cn_cnm1": RIGHT_FROM_LEFT.T.tolist()}, "T_cn_cnm1 is no rotation"),
        ({"T_cn_cnm1": np.eye(4).tolist()}, "baseline is zero"),
        ({"T_cn_cnm1": (RIGHT_FROM_LEFT * [1, 1, 1, 1000]).tolist()}, "cannot be metres"),
        ({"T_cn_cnm1": poses.exp(np.array([-0.1, 0, 0, 0, 1.5, 0])).tolist()}, "no pair"),
        ({"resolution": {"wide": 1}}, "has no data"),
    ],
)
def test_a_bad_rig_is_named(tmp_path, change, cause):
    fields = camchain()
    fields["cam1"] |= change
    with pytest.raises(InputError, match=rf"chain\.yaml.*{cause}"):
        read_rig(write(tmp_path / "chain.yaml", fields))


def test_any_damaged_file_gives_a_rig_or_a_message(tmp_path):
    random, lines = (
        np.random.default_rng(0),
        yaml.safe_dump(camchain(), width=999, default_flow_style=None).splitlines(),
    )
    outcomes = set()
    for _ in range(100):
        damaged, at = list(lines), random.integers(len(lines))
        key = damaged[at].partition(":")[0]
        damaged[at] = random.choice(
            ["", f"{key}: x", f"{key}: []", f"{key}: {{a: 1}}", f"{key}: .nan"]
        )
        (tmp_path / "chain.yaml").write_text("\n".join(damaged))
        try:
            outcomes.add(type(read_rig(tmp_path / "chain.yaml").left))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {Calibration, InputError}
