"""Kernels that find which face each pixel's ray meets.

A face's edges, its inverse depth, and its texture coordinates over its depth are all linear in the
pixel (u, v, 1). So nothing is clipped, even where a face reaches behind the camera.
"""

import math

import numpy as np
from numpy import float32

from feature_matching_ros.support.formulas import dot
from feature_matching_ros.support.kernels import inlined, kernel

FILTER_PX = 1.4  # the width of the box that a pixel averages: its own area and a little lens blur

PROJECTED_FACE = np.dtype(
    [
        ("edges", np.float32, (4, 3)),  # distances in pixels, positive inside
        ("planes", np.float32, (3, 3)),  # 1 / z, s / z and t / z, with s and t from `origin`
        ("origin", np.float32, (2,)),  # the camera, in the texture's coordinates
        ("light", np.float32),
        ("index", np.int32),
        ("left", np.int32),
        ("top", np.int32),
        ("right", np.int32),
        ("bottom", np.int32),
    ]
)


@kernel
def _bound(face: np.void, corners: np.ndarray, matrix: np.ndarray, width: int, height: int) -> bool:
    """Sets the pixels that a face may touch, and says whether there are any."""
    left, top, right, bottom = math.inf, math.inf, -math.inf, -math.inf
    behind = 0
    for at in range(4):
        x = dot(matrix[0], corners[at]) + matrix[0, 3]
        y = dot(matrix[1], corners[at]) + matrix[1, 3]
        z = dot(matrix[2], corners[at]) + matrix[2, 3]
        behind += z < 1e-6
        left, top, right, bottom = (
            min(left, x / z),
            min(top, y / z),
            max(right, x / z),
            max(bottom, y / z),
        )
    if behind:
        left, top, right, bottom = 0.0, 0.0, float(width), float(height)
    if behind == 4 or right < -1 or bottom < -1 or left > width or top > height:
        return False
    face["left"], face["right"] = int(max(left, 0.0)), int(min(right + 2, width))
    face["top"], face["bottom"] = int(max(top, 0.0)), int(min(bottom + 2, height))
    return True


@kernel
def _set_edges(face: np.void, corners: np.ndarray, eye: np.ndarray, rays: np.ndarray) -> None:
    for edge in range(4):
        start, end = corners[edge], corners[(edge + 1) % 4]
        ax, ay, az = end[0] - eye[0], end[1] - eye[1], end[2] - eye[2]
        bx, by, bz = start[0] - eye[0], start[1] - eye[1], start[2] - eye[2]
        x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        a = x * rays[0, 0] + y * rays[1, 0] + z * rays[2, 0]
        b = x * rays[0, 1] + y * rays[1, 1] + z * rays[2, 1]
        c = x * rays[0, 2] + y * rays[1, 2] + z * rays[2, 2]
        length = math.sqrt(a * a + b * b) + 1e-9 * abs(c) + 1e-30
        line = face["edges"][edge]
        line[0], line[1], line[2] = a / length, b / length, c / length


@kernel
def project(
    corners: np.ndarray,
    axes: np.ndarray,
    first_faces: np.ndarray,
    body_order: np.ndarray,
    pixels_from_bodies: np.ndarray,
    body_rays: np.ndarray,
    body_eyes: np.ndarray,
    body_suns: np.ndarray,
    width: int,
    height: int,
    faces: np.ndarray,
) -> int:
    """Fills `faces` with those that look at the camera from inside its view, and counts them."""
    count = 0
    for body in body_order:
        eye, rays, matrix = body_eyes[body], body_rays[body], pixels_from_bodies[body]
        for index in range(first_faces[body], first_faces[body + 1]):
            face, normal = faces[count], axes[index, 0]
            offset = dot(normal, corners[index, 0]) - dot(normal, eye)
            if offset > -1e-6 or not _bound(face, corners[index], matrix, width, height):
                continue
            _set_edges(face, corners[index], eye, rays)
            for plane in range(3):
                x, y, z = axes[index, plane, 0], axes[index, plane, 1], axes[index, plane, 2]
                for term in range(3):
                    along = x * rays[0, term] + y * rays[1, term] + z * rays[2, term]
                    face["planes"][plane, term] = along if plane else along / offset
                if plane:
                    face["origin"][plane - 1] = dot(axes[index, plane], eye)
            face["light"] = 0.74 + 0.06 * normal[2] + 0.36 * max(dot(normal, body_suns[body]), -0.2)
            face["index"] = index
            count += 1
    return count


@inlined
def span(face: np.void, v: int, margin_px: float) -> tuple[int, int]:
    """The columns of a row that are within a margin of a face."""
    start, stop = float32(face["left"]), float32(face["right"] - 1)
    edges = face["edges"]
    for edge in range(4):
        slope, rest = (
            edges[edge, 0],
            edges[edge, 1] * float32(v) + edges[edge, 2] + float32(margin_px),
        )
        if slope > 0:
            start = max(start, -rest / slope)
        elif slope < 0:
            stop = min(stop, -rest / slope)
        elif rest < 0:
            stop = float32(-1)
    if stop < start:
        return 0, 0
    return math.ceil(start), int(stop) + 1


@kernel
def fill_inverse_depth(faces: np.ndarray, inverse_depth: np.ndarray) -> None:
    for index in range(len(faces)):
        face = faces[index]
        plane = face["planes"][0]
        for v in range(face["top"], face["bottom"]):
            start, stop = span(face, v, 1e-3)  # rounding opens no crack between neighbours
            row, slope = inverse_depth[v, start:stop], plane[0]
            first = slope * float32(start) + plane[1] * float32(v) + plane[2]
            for at in range(len(row)):
                here = first + slope * float32(np.int32(at))
                row[at] = here if here > row[at] else row[at]
