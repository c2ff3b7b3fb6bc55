"""Bodies packed for the kernels, and one camera's view of them."""

import copy
import dataclasses
import functools
from collections.abc import Sequence

import cv2
import numpy as np

from feature_matching_ros.geometry import Camera
from feature_matching_ros.imaging.images import check_size
from feature_matching_ros.simulation import raster, shading
from feature_matching_ros.simulation.bodies import Body
from feature_matching_ros.support.errors import InputError

_GREY_FROM_BGR = np.array([[0.114, 0.587, 0.299]], np.float32)
_SKY_BGR = np.array([[240, 226, 212], [226, 160, 96]], np.float32)  # at the horizon, and overhead
_SUN_ELEVATION_RAD = 0.8


@dataclasses.dataclass(frozen=True)
class Light:
    """The sun, and how the sensor takes its light."""

    exposure: float = 1.0
    noise: float = 0.0  # the sigma of each pixel, in grey levels
    sun_azimuth_rad: float = 3.9  # anticlockwise from the world's x


DAYLIGHT = Light()


class Scene:
    """The ground and the bodies on it, with each body's faces from the topmost down."""

    def __init__(self, ground: Body, bodies: Sequence[Body], seed: int) -> None:
        bodies = [ground, *bodies]
        self._ground, self._bodies, self._seed = ground, bodies[1:], seed
        self.world_from_bodies = np.array([body.world_from_body for body in bodies])
        self.first_faces = np.cumsum([0] + [len(body.corners) for body in bodies])
        self.corners = np.array([face for body in bodies for face in body.corners[::-1]])
        self.axes = _face_axes(self.corners)
        paints = [paint for body in bodies for paint in body.paints[::-1]]
        self.colours = np.array([paint.colour[::-1] for paint in paints], np.float32)
        self.greys = self.colours @ _GREY_FROM_BGR.T
        self.textures = np.array([paint.tile_m + paint.contrast for paint in paints], np.float32)
        self.seeds = np.random.default_rng(seed).integers(2**32, size=len(paints), dtype=np.uint32)
        self.seeds[: self.first_faces[1]] = self.seeds[0]  # no seams between the road's pieces

    def with_bodies(self, bodies: Sequence[Body]) -> "Scene":
        return Scene(self._ground, [*self._bodies, *bodies], self._seed)

    def with_last_at(self, world_from_bodies: Sequence[np.ndarray]) -> "Scene":
        """The same scene with its last few bodies moved."""
        moved = copy.copy(self)
        staying = len(self.world_from_bodies) - len(world_from_bodies)
        moved.world_from_bodies = np.concatenate(
            [self.world_from_bodies[:staying], np.reshape(world_from_bodies, (-1, 4, 4))]
        )
        return moved


def _face_axes(corners: np.ndarray) -> np.ndarray:
    """Each face's normal, then the two axes of its texture, of which the first is level."""
    normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    level = np.cross([0, 0, 1], normals)
    level[np.abs(normals[:, 2]) > 0.9999] = (1, 0, 0)
    level /= np.linalg.norm(level, axis=1, keepdims=True)
    return np.stack([normals, level, np.cross(normals, level)], axis=1)


class View:
    """A scene as one pinhole camera sees it. Pixel centres are at whole coordinates."""

    def __init__(
        self,
        scene: Scene,
        world_from_camera: np.ndarray,
        camera: Camera,
        size: tuple[int, int],
        light: Light,
    ) -> None:
        check_size(*size)
        if np.shape(world_from_camera) != (4, 4) or not np.isfinite(world_from_camera).all():
            raise InputError("a camera's pose must be 4x4 finite numbers")
        self._scene, self._light = scene, light
        world_from_pixels = world_from_camera.astype(float)
        world_from_pixels[:3, :3] = world_from_camera[:3, :3] @ np.linalg.inv(camera.matrix)
        self._rise = world_from_pixels[2, :3].astype(np.float32)
        self._faces = _projected(scene, world_from_pixels, size, light)
        self._inverse_depth = np.zeros(size[::-1], np.float32)
        raster.fill_inverse_depth(self._faces, self._inverse_depth)

    @functools.cached_property
    def depth_m(self) -> np.ndarray:
        """The z of what each pixel's centre sees, as float32. The sky is at infinity."""
        with np.errstate(divide="ignore"):
            return 1 / self._inverse_depth

    def image(self, colour: bool = False, noise_seed: int = 0) -> np.ndarray:
        """8-bit grey, or BGR."""
        scene, light = self._scene, self._light
        colours, sky = (
            (scene.colours, _SKY_BGR) if colour else (scene.greys, _SKY_BGR @ _GREY_FROM_BGR.T)
        )
        height, width = self._inverse_depth.shape
        radiance = np.zeros((len(sky[0]), height, width), np.float32)
        uncovered = np.ones((height, width), np.float32)
        farthest = cv2.erode(self._inverse_depth, np.ones((3, 3), np.uint8))
        shading.paint(
            self._faces, colours, scene.textures, scene.seeds, farthest, uncovered, radiance
        )
        planes = np.empty(radiance.shape, np.uint8)
        seed = np.uint32(noise_seed % 2**32)
        exposure, noise = np.float32(light.exposure), np.float32(light.noise)
        shading.expose(
            radiance, uncovered, farthest, sky, self._rise, exposure, noise, seed, planes
        )
        return cv2.merge(list(planes)) if colour else planes[0]


def _projected(
    scene: Scene, world_from_pixels: np.ndarray, size: tuple[int, int], light: Light
) -> np.ndarray:
    """The faces in view, from the nearest body to the farthest."""
    to_eye = world_from_pixels[:3, 3] - scene.world_from_bodies[:, :3, 3]
    ranges = np.linalg.norm(to_eye, axis=1)
    ranges[0] = np.inf  # the ground lies under everything
    azimuth, level = light.sun_azimuth_rad, np.cos(_SUN_ELEVATION_RAD)
    sun = [level * np.cos(azimuth), level * np.sin(azimuth), np.sin(_SUN_ELEVATION_RAD)]
    body_from_world = scene.world_from_bodies[:, :3, :3].transpose(0, 2, 1)
    faces = np.empty(len(scene.corners), raster.PROJECTED_FACE)
    count = raster.project(
        scene.corners,
        scene.axes,
        scene.first_faces,
        np.argsort(ranges),
        np.linalg.inv(world_from_pixels) @ scene.world_from_bodies,
        body_from_world @ world_from_pixels[:3, :3],
        np.einsum("bij,bj->bi", body_from_world, to_eye),
        body_from_world @ sun,
        int(size[0]),
        int(size[1]),
        faces,
    )
    return faces[:count]
