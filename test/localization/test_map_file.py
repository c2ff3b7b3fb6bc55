import functools
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from map_scenes import distance, ground, save_with_world_file

from feature_matching_ros.geometry import Camera
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.localization.localizer import Localizer
from feature_matching_ros.localization.map_file import PhotoMap
from feature_matching_ros.localization.map_format import VERSION
from feature_matching_ros.support.errors import InputError

# Two keyframes of the simulated street, and a view from beside them. They are never to be made
# again: every release must open this map, and describe an image so that it is found there.
FIRST_VERSION = Path(__file__).with_name("version_1.map")
VIEW, CAMERA = Path(__file__).with_name("version_1.jpg"), Camera(368.0, 368.0, 319.5, 119.5)
VIEW_POSITION = (0.804, -1.003, 1.65)


def locate(path):
    return Localizer(PhotoMap(path)).locate(read_image(VIEW), CAMERA, 0.0)


def test_a_map_of_the_first_version_still_gives_fixes():
    fix = locate(FIRST_VERSION)
    assert fix.map_from_camera[:3, 3] == pytest.approx(VIEW_POSITION, abs=0.1)
    assert len(fix.inliers) > 150


def test_any_file_name_serves(tmp_path):
    assert locate(shutil.copy(FIRST_VERSION, tmp_path / "kartta ä?#%20.map"))


@pytest.mark.parametrize("kept", [0, 10, 99, 5000, 100_000, -1])
def test_a_cut_off_map_is_named(tmp_path, kept):
    (tmp_path / "short.map").write_bytes(FIRST_VERSION.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"short\.map is cut off"):
        PhotoMap(tmp_path / "short.map")


def test_foreign_newer_and_missing_maps_are_named(tmp_path):
    sqlite3.connect(tmp_path / "bag.db3").execute("CREATE TABLE topics (id)").connection.close()
    newer = shutil.copyfile(FIRST_VERSION, tmp_path / "newer.map")
    sqlite3.connect(newer).execute(f"PRAGMA user_version = {VERSION + 1}").connection.close()
    for path, cause in (
        (VIEW, "is not a photo map"),
        (tmp_path / "bag.db3", "is not a photo map"),
        (newer, f"is a map of version {VERSION + 1}, from a newer release"),
        (tmp_path / "none.map", "does not exist"),
        (tmp_path, "is a folder"),
    ):
        with pytest.raises(InputError, match=f"{path.name} {cause}"):
            PhotoMap(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_map_gives_a_message_or_no_fix_but_never_a_wrong_one(tmp_path):
    random, whole = np.random.default_rng(0), locate(FIRST_VERSION)
    for trial in range(60):
        data = np.fromfile(FIRST_VERSION, np.uint8)
        start = random.integers(100, len(data) - 3000)
        data[start : start + 3000] = random.integers(256, size=3000)
        data.tofile(path := tmp_path / f"{trial}.map")
        try:
            fix = locate(path)
        except InputError as error:
            assert f"{trial}.map" in str(error)
        else:
            assert fix is None or distance(fix.map_from_camera, whole.map_from_camera) < 0.2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_command_leaves_the_old_map(tmp_path, stop):
    image, out = ground(0), tmp_path / "out" / "old.map"
    for index in range(60):
        save_with_world_file(tmp_path / f"{index}.png", image, west=200.0 * index)
    out.parent.mkdir()
    out.write_bytes(b"the old map")
    command = [sys.executable, "-m", "feature_matching_ros", "map", tmp_path, "--out", out]
    # A shell starts its background jobs, such as this test, with SIGINT ignored.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        while len(list(out.parent.iterdir())) < 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert out.read_bytes() == b"the old map"
    if stop != signal.SIGKILL:
        assert list(out.parent.iterdir()) == [out]
