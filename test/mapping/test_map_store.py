import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from map_scenes import distance
from mapping_rig import feed

from feature_matching_ros.geometry import Camera
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.localization import Localizer, PhotoMap, build_map
from feature_matching_ros.localization.map_format import VERSION
from feature_matching_ros.mapping import Mapper
from feature_matching_ros.simulation import Drive, write_kitti
from feature_matching_ros.support.errors import InputError

VERSION_1 = Path(__file__).parents[1] / "localization/version_1.map"
DRIVE = Drive(30, rate_hz=4)
# Commits a keyframe and moves all the others, again and again, and prints each count that is safe.
WRITER = """
import sys, numpy as np
from pathlib import Path
from feature_matching_ros.mapping.map_store import MapStore
store = MapStore(Path(sys.argv[1]), "")
state, landmarks = store.keyframes[0], store.landmarks(0)
while True:
    state["stamp"] = store.add_keyframe(landmarks) + 1
    store.commit(dict.fromkeys(range(store.keyframe_count), state))
    print(store.keyframe_count, flush=True)
"""


@pytest.fixture
def small_map(tmp_path):
    with Mapper(tmp_path / "small.map") as mapper:
        feed(mapper, DRIVE, range(5))
    return tmp_path / "small.map"


def test_a_map_of_format_1_is_migrated_whole_and_extended(tmp_path):
    path = shutil.copyfile(VERSION_1, tmp_path / "old.map")
    view, camera = read_image(VERSION_1.with_suffix(".jpg")), Camera(368.0, 368.0, 319.5, 119.5)
    Mapper(path).close()
    old, new = PhotoMap(VERSION_1), PhotoMap(path)
    assert sqlite3.connect(path).execute("PRAGMA user_version").fetchone() == (VERSION,)
    assert (new.frame, new.photo_count) == (old.frame, old.photo_count)
    assert np.allclose(new.landmark_positions(), old.landmark_positions(), atol=1e-3)
    before, after = (Localizer(each).locate(view, camera, 0.0) for each in (old, new))
    assert distance(before.map_from_camera, after.map_from_camera) < 0.01

    with Mapper(path) as mapper:
        feed(mapper, Drive(25))
    extended = PhotoMap(path)
    assert np.allclose(extended.photo(0).place["origin"], old.photo(0).place["origin"])
    far_on = Drive(25, seed=1)[23]
    fix = Localizer(extended).locate(far_on.left, camera, 0.0)
    assert distance(fix.map_from_camera, far_on.world_from_camera) < 0.15


def test_kill_9_at_random_moments_leaves_all_that_was_committed(small_map):
    random, landmarks = np.random.default_rng(0), PhotoMap(small_map).photo(0).landmarks
    for trial in range(4):
        with subprocess.Popen(
            [sys.executable, "-c", WRITER, small_map], stdout=subprocess.PIPE
        ) as writer:
            safe = int(writer.stdout.readline())
            time.sleep(random.uniform(0, 0.05))
            writer.kill()
            safe = max([safe, *map(int, writer.stdout.read().split())])
        if trial % 2:
            assert PhotoMap(small_map).photo_count >= safe
        with Mapper(small_map) as mapper:
            assert safe <= mapper.store.keyframe_count <= safe + 1
            assert set(mapper.store.keyframes["stamp"]) == {mapper.store.keyframe_count}
        last = PhotoMap(small_map).photo(mapper.store.keyframe_count - 1)
        assert last.landmarks.tobytes() == landmarks.tobytes()


def test_a_full_disk_keeps_the_map_and_loses_nothing_once_there_is_room(small_map):
    before, limits = (
        PhotoMap(small_map).landmark_positions(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    with Mapper(small_map) as mapper:
        feed(mapper, DRIVE, range(24))
        handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (small_map.stat().st_size + 20_000, limits[1]))
        try:
            with pytest.raises(InputError, match=r"small\.map cannot be written"):
                mapper.save()
            assert np.array_equal(PhotoMap(small_map).landmark_positions(), before)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
    assert PhotoMap(small_map).photo_count == mapper.store.keyframe_count >= 11


def test_a_second_mapper_is_refused_and_a_localizer_is_not(small_map, tmp_path):
    with Mapper(small_map):
        with pytest.raises(InputError, match=r"small\.map is in use by another mapper"):
            Mapper(small_map)
        with pytest.raises(InputError, match=r"small\.map is in use by another mapper"):
            build_map([write_kitti(Drive(2), tmp_path / "drive")], small_map)
        assert Localizer(PhotoMap(small_map)).locate(DRIVE[2].left, DRIVE.camera, 0.0)
    Mapper(small_map).close()


def test_foreign_and_newer_files_are_refused_and_left_alone(small_map, tmp_path):
    sqlite3.connect(small_map).execute(f"PRAGMA user_version = {VERSION + 1}").connection.close()
    sqlite3.connect(tmp_path / "bag.db3").execute("CREATE TABLE topics (id)").connection.close()
    (tmp_path / "notes.txt").write_text("not a map")
    for path, cause in (
        (small_map, "from a newer release"),
        (tmp_path / "bag.db3", "is not a photo map"),
        (tmp_path / "notes.txt", "is not a photo map"),
    ):
        content = path.read_bytes()
        with pytest.raises(InputError, match=f"{path.name} .*{cause}"):
            Mapper(path)
        assert path.read_bytes() == content


def test_a_map_with_no_keyframes_opens_and_gives_no_fix(tmp_path):
    Mapper(tmp_path / "empty.map").close()
    assert not Localizer(PhotoMap(tmp_path / "empty.map")).locate(DRIVE[0].left, DRIVE.camera, 0.0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_map_gives_a_message_or_no_fix_but_never_a_wrong_one(small_map):
    random, frame = np.random.default_rng(0), DRIVE[2]
    whole = Localizer(PhotoMap(small_map)).locate(frame.left, DRIVE.camera, 0.0)
    for trial in range(30):
        data = np.fromfile(small_map, np.uint8)
        start = random.integers(100, len(data) - 3000)
        data[start : start + 3000] = random.integers(256, size=3000)
        data.tofile(path := small_map.with_name(f"{trial}.map"))
        try:
            fix = Localizer(PhotoMap(path)).locate(frame.left, DRIVE.camera, 0.0)
        except InputError as error:
            assert f"{trial}.map" in str(error)
        else:
            assert fix is None or distance(fix.map_from_camera, whole.map_from_camera) < 0.2
