"""A node's camera: from the driver's topics to rectified grey frames."""

import collections
import dataclasses
import functools
import time
from collections.abc import Callable

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.geometry.depth_registration import check_depth_frame
from feature_matching_ros.geometry.rectification import RECTIFY_MODES, Rectifier
from feature_matching_ros.imaging.colour import ColourConverter
from feature_matching_ros.imaging.encodings import GreyConverter, depth_metres
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.imaging.pairing import SYNC_TOLERANCE_S
from feature_matching_ros.ros.camera.image_messages import (
    CalibrationInput,
    ImageInput,
    ImageMessage,
    published_image_topics,
)
from feature_matching_ros.ros.camera.pairing import Pairing
from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.stamps import StampOrder
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings, setting

CALIBRATION_WAIT_S = 2.0  # the first images may overtake their camera_info
_SECOND_IMAGE = {"stereo": "right", "rgbd": "depth", "mono": None}


@dataclasses.dataclass(frozen=True)
class CameraSettings(Settings):
    rectify: str = setting(
        "auto",
        "Whether the images need rectifying. `auto`: not if the topic has `rect` in its name; "
        "otherwise as `camera_info` says, and as a stereo pair's rows show.",
        choices=RECTIFY_MODES,
    )
    calibration: str = setting(
        "", "A YAML file of `camera_calibration` that overrides `camera_info`.", live=False
    )
    mask: str = setting(
        "", "A picture of the image's size: black where not to look, as on the hood.", live=False
    )


@dataclasses.dataclass(frozen=True)
class SensorSettings(Settings):
    sensor: str = setting(
        "stereo",
        "`stereo` adds `right/image` to `image`, `rgbd` adds `depth/image`, and `mono` nothing.",
        choices=tuple(_SECOND_IMAGE),
        live=False,
    )


@dataclasses.dataclass(frozen=True)
class PairSettings(SensorSettings):
    right_calibration: str = setting("", "As `calibration`, for the right camera.", live=False)
    sync_tolerance_s: float = setting(
        SYNC_TOLERANCE_S,
        "The most by which the stamps of a pair may differ. A third of the frame period caps it.",
        limits=(1e-6, 0.5),
        live=False,
    )


@dataclasses.dataclass(frozen=True)
class CameraFrame:
    """One exposure, rectified. Its arrays may be read-only."""

    camera: Camera | None  # None only for a node that can do without a calibration
    image: np.ndarray  # 8-bit grey, or BGR for a node that asks for colour
    right: np.ndarray | None = None
    depth_m: np.ndarray | None = None
    mask: np.ndarray | None = None  # nonzero where the image is usable; None if all of it is
    # TF and `Mount` know the optical frame. `camera` looks from the rectified one.
    optical_from_rectified: np.ndarray = dataclasses.field(default_factory=lambda: np.eye(4))


class CameraInput:
    """Takes a node's frames from `image`, as `PerceptionNode.listen` does from other topics.

    The node lists `CameraSettings` in its SETTINGS. One that wants depth passes its `sensor`.
    """

    def __init__(
        self,
        node: PerceptionNode,
        callback: Callable[[Header, CameraFrame], None],
        sensor: PairSettings | None = None,
        *,
        needs_calibration: bool = True,
        colour: bool = False,
        when: Callable[[], bool] | None = None,
    ) -> None:
        settings = node.declare_settings(CameraSettings)
        self._node, self._callback, self._needs_calibration = node, callback, needs_calibration
        self._mask = read_image(settings.mask) if settings.mask else None
        self._images = [ImageInput(node, "image", self._on_ready, when)]
        self._infos = [
            CalibrationInput(node, "camera_info", self._images[0], settings.calibration, when)
        ]
        self._second = _SECOND_IMAGE[sensor.sensor] if sensor else None
        self._pairing: Pairing | None = None
        if sensor and self._second:
            self._add_second_image(self._second, sensor, when)
        self._colour, self._order = colour, StampOrder()
        self._converter = ColourConverter() if colour else GreyConverter()
        self._waiting: collections.deque[tuple[ImageMessage, ...]] = collections.deque()
        self._first_frame_at: float | None = None
        self._rectifier: tuple[object, Rectifier] | None = None
        node.checks += [self._work, self._check_topics]

    def _add_second_image(
        self, name: str, sensor: PairSettings, when: Callable[[], bool] | None
    ) -> None:
        image = ImageInput(self._node, f"{name}/image", self._on_ready, when)
        self._images.append(image)
        if name == "right":
            file = sensor.right_calibration
            self._infos.append(CalibrationInput(self._node, "right/camera_info", image, file, when))
        synchroniser = next(iter(optional.synchronisers().values()))
        self._pairing = Pairing(
            synchroniser, sensor.sync_tolerance_s, self._node.depth, self._on_unpaired
        )

    def _on_ready(self) -> None:
        for side, source in enumerate(self._images):
            for image in source.take():
                if self._pairing is None:
                    self._waiting.append((image,))
                elif pair := self._pairing.add(side, image):
                    self._waiting.append(pair)
        self._node.health.count_drops(self._images[0].input.take_overrun())
        self._work()

    def _on_unpaired(self, image: ImageMessage) -> None:
        first, second = (source.topic for source in self._images)
        cause = f"{first}: {image.fault}" if image.fault else f"no partner for it on {second}"
        self._node.skip(image.header, cause)

    def _work(self) -> None:
        while len(self._waiting) > self._node.node_settings.queue_size:
            self._node.drop(self._waiting.popleft()[0].header)
        while self._waiting and not self._awaits_calibration():
            images = self._waiting.popleft()
            work = functools.partial(self._deliver, *images)
            self._node.process(images[0].header, work, self._order)

    def _awaits_calibration(self) -> bool:
        for info in self._infos:
            info.update()
        awaited = [info for info in self._infos if not (info.calibration or info.fault)]
        if not awaited:
            return False
        self._first_frame_at = self._first_frame_at or time.monotonic()
        may_come = self._needs_calibration or self._node.count_publishers(awaited[0].topic)
        return bool(may_come) and time.monotonic() - self._first_frame_at < CALIBRATION_WAIT_S

    def _deliver(self, first: ImageMessage, second: ImageMessage | None = None) -> None:
        image = self._converter.convert(*self._images[0].pixels(first, self._colour))
        rectifier = self._current_rectifier()
        if rectifier is None:
            fits = self._mask is not None and self._mask.shape == image.shape
            frame = CameraFrame(None, image, mask=self._mask if fits else None)
        else:
            right = depth_m = None
            if second and self._second == "depth":
                frames = first.header.frame_id, second.header.frame_id
                check_depth_frame(*frames, self._images[1].topic)
                depth_m = depth_metres(*self._images[1].pixels(second))
            elif second:
                right = self._converter.convert(*self._images[1].pixels(second))
            frame = CameraFrame(**vars(rectifier.rectify(image, right, depth_m)))
        self._callback(first.header, frame)

    def _current_rectifier(self) -> Rectifier | None:
        calibrations = [info.calibration for info in self._infos if info.calibration]
        for info in self._infos:
            if info.calibration is None and self._needs_calibration:
                topics = published_image_topics(self._node)
                raise InputError(info.fault or f"no camera_info on {info.topic}; {topics}")
            if info.fault:
                self._node.warn(info.fault)
        if len(calibrations) < len(self._infos):
            return None
        mode = self._node.parameters[CameraSettings].rectify
        if self._rectifier is None or self._rectifier[0] != (calibrations, mode):
            left, right = (*calibrations, None)[:2]
            assert left is not None
            rectifier = Rectifier(left, right, mode, self._images[0].topic, self._mask)
            self._rectifier = (calibrations, mode), rectifier
        return self._rectifier[1]

    def _check_topics(self) -> None:
        if cause := self._trouble():
            self._node.warn(f"{cause}; {published_image_topics(self._node)}")

    def _trouble(self) -> str:
        for source in self._images:
            if self._node.is_silent(source.input):
                why = "its publisher is silent" if source.input.has_publisher else "no publisher"
                return f"no images on {source.topic} ({why})"
        if self._pairing and self._pairing.is_failing():
            first, second = (source.topic for source in self._images)
            return (
                f"the stamps of {first} and {second} never pair: they differ by "
                f"{1000 * self._pairing.least_offset_s():.1f} ms, where "
                f"{1000 * self._pairing.tolerance_s:.1f} ms is allowed (sync_tolerance_s)"
            )
        return ""
