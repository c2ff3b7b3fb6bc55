"""Turns a map of format 1 into one that can be extended."""

import numpy as np

from feature_matching_ros.geometry import poses
from feature_matching_ros.localization.map_format import KEYFRAME_TABLES, VERSION, MapDatabase
from feature_matching_ros.localization.photos import KEYFRAME, LANDMARK, PLACE, rotated_landmarks
from feature_matching_ros.support.errors import InputError


def migrate_version_1(database: MapDatabase) -> None:
    """Call it inside a transaction. Format 1 has no edges, so its keyframes become fixed."""
    write = database.connection.execute
    for table in KEYFRAME_TABLES:
        write(table)
    with database.reading():
        count = int(database.facts["photo_count"])
    for keyframe in range(count):
        with database.reading():
            query = "SELECT place, landmarks FROM photos WHERE id = ?"
            [(place_bytes, rows)] = database.rows(query, keyframe)
            place, landmarks = np.frombuffer(place_bytes, PLACE)[0], np.frombuffer(rows, LANDMARK)
        if place["ground_pixel"]:
            raise InputError(
                f"{database.path} is a map of overhead photos: a drive cannot extend it"
            )
        rotation = _optical_axes(place["axis"].astype(float))
        pose = poses.pose_from(rotation, place["origin"])
        state = np.array((pose, 0, 0, place["radius"], place["variances"], 0, True), KEYFRAME)
        write("DELETE FROM photos WHERE id = ?", [keyframe])  # its pages are used again at once
        write("INSERT INTO keyframes VALUES (?, ?)", (keyframe, state.tobytes()))
        landmarks = rotated_landmarks(landmarks, rotation.T)
        write("INSERT INTO landmarks VALUES (?, ?)", (keyframe, landmarks.tobytes()))
    for table in ("photos", "areas", "words"):
        write(f"DROP TABLE {table}")
    write("DELETE FROM facts WHERE name NOT IN ('features', 'planes', 'frame')")
    write(f"PRAGMA user_version = {VERSION}")


def _optical_axes(forward: np.ndarray) -> np.ndarray:
    """Format 1 kept only the viewing direction. Any roll places the landmarks alike, so this takes
    that of an upright camera: the map's z is up, or its y is down if the camera looks along z.
    """
    forward = forward / np.linalg.norm(forward)
    down = np.array([0, 0, -1] if abs(forward[2]) < 0.7 else [0, 1, 0])
    right = np.cross(down, forward)
    right /= np.linalg.norm(right)
    return np.column_stack([right, np.cross(forward, right), forward])
