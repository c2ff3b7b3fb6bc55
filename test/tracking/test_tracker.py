import numpy as np
import pytest

from feature_matching_ros.geometry.poses import inverse, transform
from feature_matching_ros.simulation import Drive
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.tracking.extractor import FeatureExtractor
from feature_matching_ros.tracking.guided_search import match_in_boxes
from feature_matching_ros.tracking.keypoints import KEYPOINT
from feature_matching_ros.tracking.tracker import Tracker, TrackerSettings


@pytest.fixture(scope="module")
def drive():
    return Drive(6, start_m=42)


@pytest.fixture(scope="module")
def keypoints(drive):
    return [FeatureExtractor(drive.camera).extract(frame.left, frame.right) for frame in drive]


def second_matches(first, second, settings=None):
    tracker = Tracker(settings)
    tracker.follow(first, 0.0)
    return tracker.follow(second, 0.1)


@pytest.mark.parametrize(("gap", "least_links"), [(1, 450), (5, 100)])
def test_matches_land_where_the_true_motion_puts_them(drive, keypoints, gap, least_links):
    matches = second_matches(keypoints[0], keypoints[gap])
    linked = matches[matches["age"] == 1]
    before = np.column_stack([linked["previous_u"], linked["previous_v"]])
    depth_m = drive[0].depth_m[before[:, 1].astype(int), before[:, 0].astype(int)]
    rays = np.column_stack([drive.camera.normalise(before), np.ones(len(before))])
    points = transform(inverse(drive.poses[gap]), rays * np.minimum(depth_m, 1e4)[:, None])
    errors = np.hypot(*(drive.camera.project(points).T - [linked["u"], linked["v"]]))
    assert len(linked) > least_links and np.mean(errors < 2) > 0.85
    assert np.median(errors) < 0.2 * gap**0.5


def test_ids_are_unique_and_ages_count_frames(keypoints):
    tracker, ages = Tracker(), {}
    for stamp, each in enumerate(keypoints):
        matches = tracker.follow(each, stamp)
        assert len(set(matches["track_id"])) == len(each)
        assert matches["age"].tolist() == [ages.get(i, -1) + 1 for i in matches["track_id"]]
        ages.update(zip(matches["track_id"], matches["age"].tolist(), strict=True))
    assert matches["age"].max() == 5
    tracker.reset()
    assert not ages.keys() & set(tracker.follow(keypoints[-1], 9)["track_id"])


def test_the_order_of_the_rows_does_not_matter(keypoints):
    shuffled = [np.random.default_rng(0).permutation(each) for each in keypoints[:2]]
    counts = [int(second_matches(*pair)["age"].sum()) for pair in (keypoints[:2], shuffled)]
    assert counts[1] == pytest.approx(counts[0], rel=0.03)


def test_stricter_settings_link_fewer(keypoints):
    usual = second_matches(*keypoints[:2])["age"].sum()
    for settings in (TrackerSettings(max_distance=15), TrackerSettings(ratio=0.3)):
        assert 0 < second_matches(*keypoints[:2], settings)["age"].sum() < 0.8 * usual


@pytest.mark.parametrize("seed", range(5))
def test_the_search_in_boxes_agrees_with_numpy(seed):
    random = np.random.default_rng(seed)
    old, new = (random.integers(0, 256, (count, 32), np.uint8) for count in (150, 40))
    pixels = random.uniform(0, 100, (150, 2)).astype(np.float32)
    pixels = pixels[np.argsort(pixels[:, 1])]
    boxes = (np.tile(random.uniform(-10, 80, (40, 2)), 2) + np.repeat([0, 25], 2)).astype(
        np.float32
    )
    inside = ((pixels > boxes[:, None, :2]) & (pixels < boxes[:, None, 2:])).all(axis=2)
    distances = np.where(inside, np.unpackbits(new[:, None] ^ old, axis=2).sum(axis=2), 256)
    best, (least, second) = distances.argmin(axis=1), np.sort(distances)[:, :2].T
    passed, expected = np.flatnonzero((least <= 120) & (least < 0.97 * second)), np.full(40, -1)
    for row in passed[np.argsort(least[passed], kind="stable")]:
        expected[row] = -1 if best[row] in expected else best[row]
    found = match_in_boxes(new.view(np.uint64), boxes, old.view(np.uint64), pixels, 120, 0.97)
    assert (expected >= 0).any() and found.tolist() == expected.tolist()


def test_empty_and_absurd_tables(keypoints):
    assert len(second_matches(keypoints[0], np.empty(0, KEYPOINT))) == 0
    assert not second_matches(np.empty(0, KEYPOINT), keypoints[0])["age"].any()
    for field, value in (("u", np.nan), ("v", np.inf), ("x", 1e30), ("patch_step", 0)):
        spoilt = keypoints[1].copy()
        spoilt[field][3] = value
        with pytest.raises(InputError, match="absurd"):
            second_matches(keypoints[0], spoilt)
