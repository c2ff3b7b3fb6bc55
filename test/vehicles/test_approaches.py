"""Rendered approaches to a stopped vehicle, which the detector loses when it is near."""

import dataclasses

import cv2
import numpy as np
import pytest

from benchmarks.approaches import approach, tracked
from feature_matching_ros.vehicles import Detections, VehicleTracker
from feature_matching_ros.vehicles import boxes as box
from feature_matching_ros.vehicles.objects import boxes_of
from feature_matching_ros.vehicles.tracking.alignment import Template, Warp


def rows_ahead(frames):
    """The row of the vehicle ahead and its true distance, in each frame."""
    for objects, truth in frames:
        overlaps = box.overlaps(truth.boxes[-1:], boxes_of(objects))[0]
        yield objects[overlaps > 0.4], truth.centres[-1, 0]


@pytest.mark.parametrize(("is_truck", "half_length_m"), [(False, 2.1), (True, 4.0)])
def test_a_stopped_vehicle_is_tracked_until_1_m_with_its_time_to_collision(is_truck, half_length_m):
    frames = list(rows_ahead(tracked(approach(is_truck, 47.2, seed=1), blind_m=9)))[4:]
    assert frames[-1][1] - half_length_m == pytest.approx(1, abs=0.1)
    assert len({row["track_id"] for (row,), _ in frames}) == 1
    for (row,), x in frames:
        assert row["time_to_collision"] == pytest.approx((x - half_length_m) / 14, rel=0.15)
        assert row["x"] == pytest.approx(x, rel=0.1, abs=0.6)
        assert row["class_id"] == is_truck


def test_a_car_that_we_stop_behind_stays_and_is_no_longer_closing():
    drive = approach(False, 14, speed_mps=6.0, stops=((3.0, 99),), rate_hz=5.0)
    frames = list(rows_ahead(tracked(dataclasses.replace(drive, frames=30), blind_m=7)))[2:]
    assert len({row["track_id"] for (row,), _ in frames}) == 1
    (row,), x = frames[-1]
    assert x == pytest.approx(4.1, abs=0.1)
    assert abs(row["x"] - x) < 2 * np.sqrt(row["covariance_xx"]) < 3
    assert row["time_to_collision"] == np.inf


def test_the_time_to_collision_follows_a_car_that_brakes_hard():
    random, tracker, middle = np.random.default_rng(0), VehicleTracker(), np.array([621, 200.0])
    texture = cv2.resize(random.integers(40, 200, (60, 200), np.uint8), (1242, 375))
    for stamp in np.arange(42) / 10:
        braking_s = max(stamp - 2, 0)
        gap_m = 20 - 6 * braking_s**2 / 2
        scale = 20 / gap_m
        zoom = np.column_stack([scale * np.eye(2), (middle - 0.5) * (1 - scale)])
        boxes = box.around(middle, scale * np.array([[64, 54]])) + random.normal(0, 2 * scale, 4)
        found = Detections(boxes, np.array([0.9]), boxes, np.array([0.9]))
        objects = tracker.follow(cv2.warpAffine(texture, zoom, (1242, 375)), found, stamp)
        if braking_s >= 1:
            true_s = gap_m / (6 * braking_s)
            assert objects["time_to_collision"].item() == pytest.approx(true_s, rel=0.25)


@pytest.mark.parametrize("side_px", [30, 200])
def test_alignment_finds_the_scale_despite_a_change_of_exposure(side_px):
    random = np.random.default_rng(side_px)
    texture = cv2.resize(
        random.uniform(40, 200, (30, 30)), (3 * side_px,) * 2, interpolation=cv2.INTER_CUBIC
    )
    middle = 1.5 * side_px
    template = Template(texture.astype(np.uint8), middle, middle, side_px, side_px)
    for scale in random.uniform(0.92, 1.1, 10):
        u, v = middle + random.uniform(-0.05, 0.05, 2) * side_px
        offset = np.array([u, v]) - 0.5 - scale * (middle - 0.5)
        image = cv2.warpAffine(texture, np.column_stack([scale * np.eye(2), offset]), texture.shape)
        warp = template.align((0.7 * image + 20).astype(np.uint8), Warp(middle, middle, 1.0))
        assert warp.scale == pytest.approx(scale, abs=0.005)
        assert warp[:2] == pytest.approx((u, v), abs=0.01 * side_px)
    assert template.align(texture[::-1].astype(np.uint8), Warp(middle, middle, 1.0)) is None
