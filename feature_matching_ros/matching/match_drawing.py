"""Draws two photos and their matches."""

import cv2
import numpy as np

from feature_matching_ros.matching.relating import Relation

# In BGR, from Okabe and Ito's colours, which colour-blind eyes can tell apart.
INLIER_COLOUR, OUTLIER_COLOUR = (233, 180, 86), (0, 94, 213)
_LONGEST_SIDE_PX = 1600
_MAX_LINES = 80  # of each colour; the other matches get only circles
_CAPTION_PX = 30


def side_by_side(source: np.ndarray, target: np.ndarray, relation: Relation) -> np.ndarray:
    """From two (height, width) uint8 photos, a BGR image with a caption."""
    scale = min(1.0, _LONGEST_SIDE_PX / max(*source.shape, *target.shape))
    left, right = (_scaled(photo, scale) for photo in (source, target))
    height, split = max(len(left), len(right)), left.shape[1]
    canvas = np.zeros((height + _CAPTION_PX, split + right.shape[1], 3), np.uint8)
    canvas[: len(left), :split], canvas[: len(right), split:] = left[..., None], right[..., None]
    ends = np.stack([relation.source * scale, relation.target * scale + (split, 0)], axis=1)
    inliers = relation.fit.inliers
    for name, chosen, colour, caption_u in (
        ("outliers", ~inliers, OUTLIER_COLOUR, 170),
        ("inliers", inliers, INLIER_COLOUR, 10),
    ):
        lines = np.rint(ends[chosen]).astype(np.int32)
        cv2.polylines(
            canvas, list(lines[:: 1 + len(lines) // _MAX_LINES]), False, colour, 1, cv2.LINE_AA
        )
        for u, v in lines.reshape(-1, 2).tolist():
            cv2.circle(canvas, (u, v), 3, colour, 1, cv2.LINE_AA)
        caption = f"{len(lines)} {name}", (caption_u, height + _CAPTION_PX - 9)
        cv2.putText(canvas, *caption, cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
    return canvas


def _scaled(photo: np.ndarray, scale: float) -> np.ndarray:
    size = [max(1, round(side * scale)) for side in photo.shape[::-1]]
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
