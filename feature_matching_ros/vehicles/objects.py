"""The table of tracked vehicles, as the `objects` topic carries it."""

import numpy as np
from numpy.typing import ArrayLike

APPEARANCE_SIZE = 8
CAR, TRUCK = 0, 1
CLASS_NAMES = ("car", "truck")  # by `class_id`. A bus is a truck

OBJECT = np.dtype(
    [
        ("track_id", np.uint32),
        # The box, in pixels of the camera's image.
        ("left", np.float32),
        ("top", np.float32),
        ("right", np.float32),
        ("bottom", np.float32),
        ("score", np.float32),  # 0 to 1
        # The centre of the footprint in our vehicle's frame, in metres. NaN where unknown.
        ("x", np.float32),
        ("y", np.float32),
        ("z", np.float32),
        ("covariance_xx", np.float32),
        ("covariance_xy", np.float32),
        ("covariance_yy", np.float32),
        # How fast x and y change, in m/s: relative to our vehicle. NaN where unknown.
        ("velocity_x", np.float32),
        ("velocity_y", np.float32),
        ("appearance", np.float32, (APPEARANCE_SIZE,)),
        ("appearance_sigma", np.float32),  # of each element
        ("class_id", np.uint32),
        # Seconds until the gap closes at the present rate. Infinite if not closing, NaN if unknown.
        ("time_to_collision", np.float32),
    ]
)
# For tables of version 1, which lack these fields.
OBJECT_DEFAULTS = {"class_id": CAR, "time_to_collision": np.nan}


def objects_at(
    boxes: np.ndarray, track_ids: ArrayLike, scores: ArrayLike, class_ids: ArrayLike = CAR
) -> np.ndarray:
    """Rows of OBJECT from (n, 4) boxes of left, top, right, bottom. All else is unknown."""
    objects = np.full((len(boxes), OBJECT.itemsize // 4), np.nan, np.float32).view(OBJECT)[:, 0]
    objects["track_id"], objects["score"], objects["class_id"] = track_ids, scores, class_ids
    set_boxes(objects, boxes)
    return objects


def boxes_of(objects: np.ndarray) -> np.ndarray:
    """The (n, 4) left, top, right and bottom of rows of OBJECT."""
    return np.column_stack([objects["left"], objects["top"], objects["right"], objects["bottom"]])


def set_boxes(objects: np.ndarray, boxes: np.ndarray) -> None:
    objects["left"], objects["top"], objects["right"], objects["bottom"] = boxes.T
