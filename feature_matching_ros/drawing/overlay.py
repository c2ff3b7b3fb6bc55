"""One frame's results, drawn over its image."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from feature_matching_ros.vehicles.objects import CLASS_NAMES

Colour = tuple[int, int, int]  # blue, green, red

INLIER = (110, 255, 60)
OUTLIER = (200, 40, 255)
UNCLASSIFIED = (60, 220, 255)
VEHICLE = (0, 160, 255)
SHARED = (255, 220, 60)
TEXT = (255, 255, 255)
WARNING = (90, 110, 255)

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SUBPIXEL_BITS = 4
_MAX_WHOLE_ID = 99_999
_MAX_TIME_TO_COLLISION_S = 5.0
_IN_PATH_M = 1.8  # sideways: half the width of each of two cars
_MAX_COORDINATE_PX = 20_000  # beyond any image, and within OpenCV's fixed-point range


class Label(NamedTuple):
    text: str
    left: int
    bottom: int
    colour: Colour


@dataclasses.dataclass
class Overlay:
    """The nodes' results for one frame. A field stays empty where there is none."""

    matches: np.ndarray | None = None  # rows of MATCH
    inlier_ids: np.ndarray | None = None  # the tracks that fit the motion
    objects: np.ndarray | None = None  # rows of OBJECT
    shared_ids: np.ndarray | None = None  # the objects that the other vehicle sees too
    heatmap: np.ndarray | None = None  # 8-bit, over the whole image, at any resolution
    state: str = ""
    cause: str = ""
    notes: tuple[str, ...] = ()


def annotate(image: np.ndarray, overlay: Overlay) -> np.ndarray:
    """Draws on a copy of an 8-bit grey (h, w) or BGR (h, w, 3) image, and returns it as BGR."""
    canvas = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    scale = max(0.36, canvas.shape[1] / 2300)  # of the font
    caption = [(overlay.state, WARNING if overlay.cause else TEXT)]
    if overlay.heatmap is not None:
        canvas = _with_heatmap(canvas, overlay.heatmap)
    if overlay.matches is not None:
        caption += _draw_tracks(canvas, overlay.matches, overlay.inlier_ids, scale)
    if overlay.objects is not None:
        caption += _draw_objects(canvas, overlay.objects, overlay.shared_ids, scale)
    caption += [(note, TEXT) for note in overlay.notes]
    caption += [(word, WARNING) for word in overlay.cause.split()]
    _draw_caption(canvas, [(text, colour) for text, colour in caption if text], scale)
    return canvas


def _with_heatmap(canvas: np.ndarray, heatmap: np.ndarray) -> np.ndarray:
    heat = cv2.resize(heatmap, canvas.shape[1::-1])
    weight = np.minimum(heat * np.float32(1 / 96), np.float32(0.5))
    return cv2.blendLinear(cv2.applyColorMap(heat, cv2.COLORMAP_TURBO), canvas, weight, 1 - weight)


def _draw_tracks(
    canvas: np.ndarray, matches: np.ndarray, inlier_ids: np.ndarray | None, scale: float
) -> list[tuple[str, Colour]]:
    """A dot on each track, with a tail to its position in the previous frame."""
    ends = np.column_stack([matches[name] for name in ("u", "v", "previous_u", "previous_v")])
    has_previous = (np.abs(ends) < _MAX_COORDINATE_PX).all(axis=1)
    tails = np.rint(ends[has_previous] * 2**_SUBPIXEL_BITS).astype(np.int32).reshape(-1, 2, 2)
    groups = [("tracks", UNCLASSIFIED, tails)]
    if inlier_ids is not None:
        is_inlier = np.isin(matches["track_id"][has_previous], inlier_ids)
        groups = [("outliers", OUTLIER, tails[~is_inlier]), ("inliers", INLIER, tails[is_inlier])]
    for _, colour, lines in groups:
        for shapes, width_px in ((lines, 1), (lines[:, [0, 0]], round(5.5 * scale))):
            cv2.polylines(
                canvas,
                list(np.ascontiguousarray(shapes)),
                False,
                colour,
                width_px,
                cv2.LINE_AA,
                _SUBPIXEL_BITS,
            )
    return [(f"{name}: {len(lines)}", colour) for name, colour, lines in groups[::-1]]


def _draw_objects(
    canvas: np.ndarray, objects: np.ndarray, shared_ids: np.ndarray | None, scale: float
) -> list[tuple[str, Colour]]:
    is_shared = np.isin(objects["track_id"], [] if shared_ids is None else shared_ids)
    labels: list[Label] = []
    for row, shared in zip(objects, is_shared, strict=True):
        box = np.array([row[side] for side in ("left", "top", "right", "bottom")])
        if not (np.abs(box) < _MAX_COORDINATE_PX).all():
            continue
        left, top, right, bottom = np.rint(box).astype(int).tolist()
        colour, text = SHARED if shared else VEHICLE, label(row)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, max(1, round(4 * scale)))
        labels.append(Label(text, left, top, colour))
    _draw_labels(canvas, labels, scale)
    caption = [(f"vehicles: {len(objects)}", VEHICLE)]
    return caption + [(f"seen by both: {is_shared.sum()}", SHARED)] * (shared_ids is not None)


def _draw_labels(canvas: np.ndarray, labels: list[Label], scale: float) -> None:
    """Moves each label up until it covers no earlier one, or reaches the top."""
    is_taken = np.zeros(canvas.shape[:2], bool)
    for text, left, bottom, colour in labels:
        width, height = _text_size(text, scale)
        left = max(0, min(left, canvas.shape[1] - width))
        columns, bottom = slice(left, left + width), max(bottom, height)
        while bottom >= 2 * height and is_taken[bottom - height : bottom, columns].any():
            bottom -= height // 3
        is_taken[bottom - height : bottom, columns] = True
        canvas[bottom - height : bottom, columns] = colour
        _write(canvas, text, left, bottom, (0, 0, 0), scale)


def label(row: np.void) -> str:
    """An object's id, its class unless it is a car, its range, and its time to collision.

    Of a long, random id, the last three digits are enough. The time is shown only if it is short
    and the object is straight ahead: every parked car that we pass has one.
    """
    range_m, track_id = np.hypot(row["x"], row["y"]), int(row["track_id"])
    parts = [f"#{track_id if track_id <= _MAX_WHOLE_ID else track_id % 1000}"]
    if 0 < row["class_id"] < len(CLASS_NAMES):
        parts.append(CLASS_NAMES[row["class_id"]])
    if np.isfinite(range_m):
        parts.append(f"{range_m:.0f} m")
    if 0 < row["time_to_collision"] < _MAX_TIME_TO_COLLISION_S and abs(row["y"]) < _IN_PATH_M:
        parts.append(f"TTC {row['time_to_collision']:.1f} s")
    return " ".join(parts)


def _draw_caption(canvas: np.ndarray, parts: list[tuple[str, Colour]], scale: float) -> None:
    """Wraps the parts into lines, over a dark band at the top."""
    placed, left, bottom = [], canvas.shape[1], 0
    for text, colour in parts:
        width, height = _text_size(text, scale)
        if left + width > canvas.shape[1]:
            left, bottom = 0, bottom + height
        placed.append(Label(text, left, bottom, colour))
        left += width + (0 if colour == WARNING else height // 2)
    canvas[:bottom] //= 4
    for text, left, bottom, colour in placed:
        _write(canvas, text, left, bottom, colour, scale)


def _text_size(text: str, scale: float) -> tuple[int, int]:
    """With its margins."""
    return cv2.getTextSize(text, _FONT, scale, 1)[0][0] + round(14 * scale), round(40 * scale)


def _write(
    canvas: np.ndarray, text: str, left: int, bottom: int, colour: Colour, scale: float
) -> None:
    origin = left + round(7 * scale), bottom - round(10 * scale)
    cv2.putText(canvas, text, origin, _FONT, scale, colour, 1, cv2.LINE_AA)
