import cv2
import numpy as np
import pytest

from feature_matching_ros.drawing import overlay
from feature_matching_ros.drawing.overlay import Overlay, annotate
from feature_matching_ros.drawing.thinned_path import ThinnedPath
from feature_matching_ros.drawing.video import video_file
from feature_matching_ros.tracking.tracker import MATCH
from feature_matching_ros.vehicles.objects import OBJECT

GREY = np.full((240, 640), 100, np.uint8)


def table(dtype, **columns):
    rows = np.zeros(len(next(iter(columns.values()))), dtype)
    for name, values in columns.items():
        rows[name] = values
    return rows


def is_near(pixel, colour):
    return np.abs(pixel.astype(int) - colour).max() < 40


def test_tracks_are_drawn_where_they_are_and_coloured_as_inliers_or_outliers():
    matches = table(
        MATCH,
        track_id=[7, 8, 9],
        u=[100, 300, 500],
        v=[150, 160, 170],
        previous_u=[120, 300, np.nan],
        previous_v=[150, 190, np.nan],
    )
    canvas = annotate(GREY, Overlay(matches, inlier_ids=np.array([7])))
    assert is_near(canvas[150, 100], overlay.INLIER) and is_near(canvas[150, 110], overlay.INLIER)
    assert is_near(canvas[160, 300], overlay.OUTLIER)
    assert (canvas[160:180, 490:510] == 100).all()
    assert is_near(annotate(GREY, Overlay(matches))[150, 100], overlay.UNCLASSIFIED)


def test_boxes_show_which_vehicles_both_see():
    objects = table(OBJECT, track_id=[1, 2], left=[50, 300], right=[150, 400], top=100, bottom=200)
    canvas = annotate(GREY, Overlay(objects=objects, shared_ids=np.array([2])))
    assert tuple(canvas[200, 100]) == overlay.VEHICLE
    assert tuple(canvas[150, 400]) == overlay.SHARED
    assert (canvas[110:190, 60:140] == 100).all()


def test_labels_give_the_range_only_where_it_is_known():
    objects = table(OBJECT, track_id=[123456, 1007], x=[3, np.nan], y=[4, np.nan])
    assert [overlay.label(row) for row in objects] == ["#456 5 m", "#1007"]


def test_labels_name_trucks_and_near_collisions():
    objects = table(OBJECT, class_id=[1, 0, 9], time_to_collision=[2.04, 30, 1], x=28, y=[0, 0, 3])
    labels = [overlay.label(row) for row in objects]
    assert labels == ["#0 truck 28 m TTC 2.0 s", "#0 28 m", "#0 28 m"]


def test_heat_tints_only_where_it_is_and_the_image_is_left_alone():
    image, heatmap = cv2.cvtColor(GREY, cv2.COLOR_GRAY2BGR), np.zeros((60, 160), np.uint8)
    heatmap[30:40, 40:60] = 255
    canvas = annotate(image, Overlay(heatmap=heatmap))
    assert (canvas[130:150, 170:230] != 100).any(axis=2).all()
    assert (canvas[:, 300:] == 100).all() and (image == 100).all()


def test_a_long_cause_wraps():
    heights = [
        (annotate(GREY, Overlay(state="lost", cause=cause))[:, -1, 0] != 100).sum()
        for cause in ("too dark", "too few tracks " * 20)
    ]
    assert heights[1] >= 2 * heights[0] > 0


@pytest.mark.parametrize("shape", [(1, 1), (8, 3000), (1080, 1920, 3)])
def test_wild_rows_and_sizes_are_survived(shape):
    random = np.random.default_rng(0)
    wild = [np.nan, np.inf, -np.inf, 1e30, -19_000, 19_000, 0, 5]
    matches = table(
        MATCH, **{n: random.choice(wild, 99) for n in ("u", "v", "previous_u", "previous_v")}
    )
    objects = table(OBJECT, **{n: random.choice(wild, 99) for n in ("left", "top", "right", "x")})
    for rows in (slice(None), slice(0)):
        results = Overlay(matches[rows], np.zeros(0), objects[rows], state="é", cause="x" * 999)
        assert annotate(np.zeros(shape, np.uint8), results).shape == (*shape[:2], 3)


def test_a_video_has_every_image_at_its_rate(tmp_path):
    with video_file(tmp_path / "a.mp4", 9.647318) as write:
        for level, shape in ((40, (75, 121)), (120, (75, 121)), (200, (30, 40))):
            write(np.full((*shape, 3), level, np.uint8))
    video = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert video.get(cv2.CAP_PROP_FPS) == pytest.approx(9.65, abs=0.01)
    assert [video.read()[1].mean() for _ in range(3)] == pytest.approx([40, 120, 200], abs=5)


def test_a_failed_or_empty_video_leaves_no_file(tmp_path):
    with video_file(tmp_path / "empty.mp4", 10):
        pass
    with pytest.raises(ZeroDivisionError), video_file(tmp_path / "failed.mp4", 10) as write:
        write(np.zeros((16, 16, 3), np.uint8))
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_a_thinned_path_keeps_its_whole_length_in_even_steps():
    path = ThinnedPath(100)
    for at in range(5000):
        path.add(np.array([min(at, 4000) * 0.5, 0, 0]), at)
    assert 50 < len(path.items) <= 100
    assert (path.items[0], path.items[-1]) == (0, 4999)
    steps = np.diff(path.items[:-2])
    assert steps.max() < 3 * steps.min()
