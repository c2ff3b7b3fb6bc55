"""Rigid bodies made of flat, painted quadrilaterals."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Colour = tuple[float, float, float]  # red, green and blue, from 0 to 255


class Paint(NamedTuple):
    """A colour under three layers of random tiles: fine grain, the tiles themselves, and stains."""

    colour: Colour
    tile_m: tuple[float, float] = (0.3, 0.3)
    contrast: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclasses.dataclass
class Body:
    """Faces in the body's own frame. Of two faces in one plane, the later is painted on top."""

    world_from_body: np.ndarray
    corners: list[np.ndarray] = dataclasses.field(default_factory=list)
    paints: list[Paint] = dataclasses.field(default_factory=list)

    def face(self, corners: ArrayLike, paint: Paint) -> np.ndarray:
        """Adds a convex quadrilateral, whose corners run anticlockwise as seen from outside."""
        self.corners.append(np.asarray(corners, float))
        self.paints.append(paint)
        return self.corners[-1]

    def patch(self, face: np.ndarray, extent: Sequence[float], paint: Paint) -> np.ndarray:
        """Paints the part of a face from left, bottom to right, top, given as fractions of it."""
        left, bottom, right, top = extent
        places = ((left, bottom), (right, bottom), (right, top), (left, top))
        weights = [((1 - s) * (1 - t), s * (1 - t), s * t, (1 - s) * t) for s, t in places]
        return self.face(np.array(weights) @ face, paint)

    def walls(self, lower: np.ndarray, upper: np.ndarray, paint: Paint) -> list[np.ndarray]:
        """Joins two level, anticlockwise outlines whose sides are parallel."""
        return [
            self.face([lower[side - 1], lower[side], upper[side], upper[side - 1]], paint)
            for side in (*range(1, len(lower)), 0)
        ]

    def block(self, lower: np.ndarray, upper: np.ndarray, paint: Paint) -> list[np.ndarray]:
        """Joins two rectangles under a lid. Returns the right, front, left and rear faces."""
        self.face(upper, paint)
        return self.walls(lower, upper, paint)


def rectangle(rear: float, front: float, half_width: float, height: float) -> np.ndarray:
    """A level outline, with x forward."""
    sides = ((rear, -half_width), (front, -half_width), (front, half_width), (rear, half_width))
    return np.array([(x, y, height) for x, y in sides])


def ring(radius: float, height: float, sides: int) -> np.ndarray:
    """A level, regular outline."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), [height] * sides])
