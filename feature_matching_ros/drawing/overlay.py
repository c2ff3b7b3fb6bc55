"""One frame's results, drawn over its image."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

Colour = tuple[int, int, int]  # blue, green, red

INLIER = (110, 255, 60)
OUTLIER = (200, 40, 255)
UNJUDGED = (60, 220, 255)
VEHICLE = (0, 160, 255)
SHARED = (255, 220, 60)
TEXT = (255, 255, 255)
TROUBLE = (90, 110, 255)

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SUBPIXEL_BITS = 4
_FAR_PX = 20_000  # beyond any image, and within OpenCV's fixed-point range


class Label(NamedTuple):
    text: str
    left: int
    bottom: int
    colour: Colour


@dataclasses.dataclass
class Overlay:
    """What the nodes said of one frame. A field stays empty where none did."""

    matches: np.ndarray | None = None  # rows of MATCH
    inlier_ids: np.ndarray | None = None  # the tracks that fit the motion
    objects: np.ndarray | None = None  # rows of OBJECT
    shared_ids: np.ndarray | None = None  # the objects that the other vehicle sees too
    heatmap: np.ndarray | None = None  # 8-bit, over the whole image, at any resolution
    state: str = ""
    cause: str = ""
    notes: tuple[str, ...] = ()


def annotate(image: np.ndarray, findings: Overlay) -> np.ndarray:
    """A BGR copy of a grey or BGR image, of the same size."""
    picture = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    scale = max(0.36, picture.shape[1] / 2300)  # of the font
    caption = [(findings.state, TROUBLE if findings.cause else TEXT)]
    if findings.heatmap is not None:
        picture = _with_heat(picture, findings.heatmap)
    if findings.matches is not None:
        caption += _draw_tracks(picture, findings.matches, findings.inlier_ids, scale)
    if findings.objects is not None:
        caption += _draw_objects(picture, findings.objects, findings.shared_ids, scale)
    caption += [(note, TEXT) for note in findings.notes]
    caption += [(word, TROUBLE) for word in findings.cause.split()]
    _draw_caption(picture, [(text, colour) for text, colour in caption if text], scale)
    return picture


def _with_heat(picture: np.ndarray, heatmap: np.ndarray) -> np.ndarray:
    heat = cv2.resize(heatmap, picture.shape[1::-1])
    weight = np.minimum(heat * np.float32(1 / 96), np.float32(0.5))
    return cv2.blendLinear(cv2.applyColorMap(heat, cv2.COLORMAP_TURBO), picture, weight, 1 - weight)


def _draw_tracks(
    picture: np.ndarray, matches: np.ndarray, inlier_ids: np.ndarray | None, scale: float
) -> list[tuple[str, Colour]]:
    """A dot on each track, with a tail to where it was in the frame before."""
    ends = np.column_stack([matches[name] for name in ("u", "v", "previous_u", "previous_v")])
    is_followed = (np.abs(ends) < _FAR_PX).all(axis=1)
    tails = np.rint(ends[is_followed] * 2**_SUBPIXEL_BITS).astype(np.int32).reshape(-1, 2, 2)
    kinds = [("tracks", UNJUDGED, tails)]
    if inlier_ids is not None:
        fits = np.isin(matches["track_id"][is_followed], inlier_ids)
        kinds = [("outliers", OUTLIER, tails[~fits]), ("inliers", INLIER, tails[fits])]
    for _, colour, lines in kinds:
        for shapes, width_px in ((lines, 1), (lines[:, [0, 0]], round(5.5 * scale))):
            cv2.polylines(
                picture,
                list(np.ascontiguousarray(shapes)),
                False,
                colour,
                width_px,
                cv2.LINE_AA,
                _SUBPIXEL_BITS,
            )
    return [(f"{name}: {len(lines)}", colour) for name, colour, lines in kinds[::-1]]


def _draw_objects(
    picture: np.ndarray, objects: np.ndarray, shared_ids: np.ndarray | None, scale: float
) -> list[tuple[str, Colour]]:
    is_shared = np.isin(objects["track_id"], [] if shared_ids is None else shared_ids)
    labels: list[Label] = []
    for row, shared in zip(objects, is_shared, strict=True):
        box = np.array([row[side] for side in ("left", "top", "right", "bottom")])
        if not (np.abs(box) < _FAR_PX).all():
            continue
        left, top, right, bottom = np.rint(box).astype(int).tolist()
        colour, text = SHARED if shared else VEHICLE, label(row)
        cv2.rectangle(picture, (left, top), (right, bottom), colour, max(1, round(4 * scale)))
        labels.append(Label(text, left, top, colour))
    _draw_labels(picture, labels, scale)
    caption = [(f"vehicles: {len(objects)}", VEHICLE)]
    return caption + [(f"seen by both: {is_shared.sum()}", SHARED)] * (shared_ids is not None)


def _draw_labels(picture: np.ndarray, labels: list[Label], scale: float) -> None:
    """Each climbs until it covers none of those before it, or meets the top."""
    is_taken = np.zeros(picture.shape[:2], bool)
    for text, left, bottom, colour in labels:
        width, height = _text_size(text, scale)
        left = max(0, min(left, picture.shape[1] - width))
        columns, bottom = slice(left, left + width), max(bottom, height)
        while bottom >= 2 * height and is_taken[bottom - height : bottom, columns].any():
            bottom -= height // 3
        is_taken[bottom - height : bottom, columns] = True
        picture[bottom - height : bottom, columns] = colour
        _write(picture, text, left, bottom, (0, 0, 0), scale)


def label(row: np.void) -> str:
    """An object's range, after the last digits of its id: enough to tell those in view apart."""
    range_m = np.hypot(row["x"], row["y"])
    return f"#{row['track_id'] % 1000}" + (f" {range_m:.0f} m" if np.isfinite(range_m) else "")


def _draw_caption(picture: np.ndarray, parts: list[tuple[str, Colour]], scale: float) -> None:
    """Flows the parts over a dark band at the top."""
    placed, left, bottom = [], picture.shape[1], 0
    for text, colour in parts:
        width, height = _text_size(text, scale)
        if left + width > picture.shape[1]:
            left, bottom = 0, bottom + height
        placed.append(Label(text, left, bottom, colour))
        left += width + (0 if colour == TROUBLE else height // 2)
    picture[:bottom] //= 4
    for text, left, bottom, colour in placed:
        _write(picture, text, left, bottom, colour, scale)


def _text_size(text: str, scale: float) -> tuple[int, int]:
    """With its margins."""
    return cv2.getTextSize(text, _FONT, scale, 1)[0][0] + round(14 * scale), round(40 * scale)


def _write(
    picture: np.ndarray, text: str, left: int, bottom: int, colour: Colour, scale: float
) -> None:
    origin = left + round(7 * scale), bottom - round(10 * scale)
    cv2.putText(picture, text, origin, _FONT, scale, colour, 1, cv2.LINE_AA)
