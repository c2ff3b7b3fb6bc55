"""A node's camera: from the driver's topics to rectified grey frames."""

import collections
import dataclasses
import functools
import time
from collections.abc import Callable, Hashable

import numpy as np
from std_msgs.msg import Header

from feature_matching_ros.geometry import remap
from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.camera import Camera
from feature_matching_ros.geometry.checks.depth_registration import (
    check_depth_frame,
    check_depth_intrinsics,
)
from feature_matching_ros.geometry.rectification import Rectifier, is_named_rectified
from feature_matching_ros.geometry.stereo_layout import unpack_pair
from feature_matching_ros.imaging.colour import ColourConverter
from feature_matching_ros.imaging.depth import DepthConverter
from feature_matching_ros.imaging.encodings import GreyConverter
from feature_matching_ros.imaging.images import read_image
from feature_matching_ros.imaging.pairing import Pairing
from feature_matching_ros.ros.camera.calibrations import (
    CalibrationInput,
    Extrinsics,
    calibrations_in,
)
from feature_matching_ros.ros.camera.image_messages import (
    ImageInput,
    ImageMessage,
    published_image_topics,
)
from feature_matching_ros.ros.camera.settings import CameraSettings, PairSettings, SensorSettings
from feature_matching_ros.ros.messages import optional
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.stamps import StampOrder
from feature_matching_ros.support.errors import InputError

__all__ = ["CameraFrame", "CameraInput", "CameraSettings", "PairSettings", "SensorSettings"]

CALIBRATION_WAIT_S = 2.0  # the first images may overtake their camera_info
MAX_LAG_FRAMES = 5  # of one side behind the other, besides what the subscriptions hold
KEPT_ON_DEMAND = 10  # exposures
_SAME_STAMP_NS = 10**6

Exposure = tuple[ImageMessage, ...]


@dataclasses.dataclass(frozen=True)
class CameraFrame:
    """One exposure, rectified. Other nodes may share its arrays: do not write to them."""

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
    Without a `callback`, images do not wake the node, and it asks for them with `take`.
    """

    def __init__(
        self,
        node: PerceptionNode,
        callback: Callable[[Header, CameraFrame], None] | None,
        sensor: PairSettings | None = None,
        *,
        needs_calibration: bool = True,
        colour: bool = False,
        when: Callable[[], bool] | None = None,
    ) -> None:
        settings = node.declare_settings(CameraSettings)
        self._node, self._callback, self._needs_calibration = node, callback, needs_calibration
        self._sensor = sensor = sensor or PairSettings(sensor="mono")
        self._mask = read_image(settings.mask) if settings.mask else None
        self._images, self._infos = list[ImageInput](), list[CalibrationInput]()
        given = calibrations_in(settings.calibration, sensor.right_calibration)
        depth = node.depth if callback else KEPT_ON_DEMAND
        on_ready = self._on_ready if callback else None
        prefixes = {"mono": [""], "stereo": ["", "right/"], "rgbd": ["", "depth/"]}[sensor.sensor]
        for prefix, calibration in zip(prefixes, given, strict=False):
            is_depth = prefix == "depth/"
            image = ImageInput(node, f"{prefix}image", on_ready, when, depth, colour)
            name, calibration = f"{prefix}camera_info", None if is_depth else calibration
            info = CalibrationInput(node, name, image.topic, calibration, when)
            self._images.append(image)
            self._infos.append(info)
        self._depth_info = self._infos.pop() if sensor.sensor == "rgbd" else None
        synchroniser = next(iter(optional.synchronisers().values()))
        self._pairing = Pairing(
            sensor.sync_tolerance_s, depth + MAX_LAG_FRAMES, self._on_unpaired, synchroniser
        )
        self._is_packed = False  # both images of the pair come in one
        self._colour, self._order = colour, StampOrder()
        self._converter = ColourConverter() if colour else GreyConverter()
        self._depth_converter = DepthConverter(sensor.depth_unit_m)
        self._extrinsics = Extrinsics(node)
        self._waiting = collections.deque[Exposure](maxlen=None if callback else KEPT_ON_DEMAND)
        self._first_frame_at: float | None = None
        self._rectifier: tuple[object, Rectifier] | None = None
        node.checks += [self._work if callback else self._receive, self._check_topics]
        remap.warm_up()

    def take(self, until_stamp: float) -> tuple[Header, CameraFrame] | None:
        """The newest exposure that is stamped no later than this, in seconds.

        Only that one is decoded, and older ones are discarded. A bad one raises `InputError`.
        """
        self._receive()
        limit_ns = 1e9 * until_stamp + _SAME_STAMP_NS
        due = [at for at, images in enumerate(self._waiting) if images[0].stamp_ns <= limit_ns]
        if not due or self._awaits_calibration():
            return None
        images = [self._waiting.popleft() for _ in range(due[-1] + 1)][-1]
        return images[0].header, self._frame(*images)

    def _on_ready(self) -> None:
        self._receive()
        self._node.health.count_drops(self._images[0].lost)
        self._images[0].lost = 0
        self._work()

    def _receive(self) -> None:
        taken = [source.take() for source in self._images]
        for side, images in enumerate(taken):
            for image in images:
                if len(taken) == 1 or (side == 0 and self._holds_both(image)):
                    self._waiting.append((image,))
                elif pair := self._pairing.add(side, image):
                    self._waiting.append(pair)

    def _holds_both(self, image: ImageMessage) -> bool:
        """A pair may come side by side on `image`, with nothing on `right/image`."""
        if self._sensor.sensor != "stereo" or self._images[1].input.received:
            self._is_packed = False
        elif not self._is_packed:
            self._infos[0].update()
            if calibration := self._infos[0].calibration:
                try:
                    pixels, _ = self._images[0].pixels(image)
                except InputError:
                    return False
                self._is_packed = unpack_pair(pixels, calibration) is not None
        return self._is_packed

    def _on_unpaired(self, image: ImageMessage) -> None:
        if self._callback:
            first, second = (source.topic for source in self._images)
            cause = f"{first}: {image.fault}" if image.fault else f"no partner for it on {second}"
            self._node.skip(image.header, cause)

    def _work(self) -> None:
        for _ in range(self._node.overtaken(len(self._waiting))):
            self._node.drop(self._waiting.popleft()[0].header)
        while self._waiting and not self._awaits_calibration():
            images = self._waiting.popleft()
            work = functools.partial(self._deliver, images)
            self._node.process(images[0].header, work, self._order)

    def _deliver(self, images: Exposure) -> None:
        assert self._callback
        self._callback(images[0].header, self._frame(*images))

    def _awaits_calibration(self) -> bool:
        for info in self._infos:
            info.update()
        awaited = [info for info in self._infos if not (info.calibration or info.fault)]
        if not awaited:
            return False
        self._first_frame_at = self._first_frame_at or time.monotonic()
        may_come = self._needs_calibration or self._node.count_publishers(awaited[0].topic)
        return bool(may_come) and time.monotonic() - self._first_frame_at < CALIBRATION_WAIT_S

    def _frame(self, first: ImageMessage, second: ImageMessage | None = None) -> CameraFrame:
        image = self._converted(first)
        source = "rectify", self._colour, self._converter.window, first.decoded is None
        rectifier = self._current_rectifier(
            (first.header.frame_id, (second or first).header.frame_id)
        )
        if rectifier is None:
            fits = self._mask is not None and self._mask.shape == image.shape
            return CameraFrame(None, image, mask=self._mask if fits else None)

        def share(key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
            return self._node.once((source, key), first.serialised, compute)

        right = depth_m = None
        if second and self._depth_info:
            depth_m = self._depth_m(first, second, self._depth_info)
        elif second:
            right = self._converter.convert(*self._images[1].pixels(second), side=1)
        fields = dict(vars(rectifier.rectify(image, right, depth_m, share)))
        for warning in fields.pop("warnings"):
            self._node.warn(warning)
        return CameraFrame(**fields)

    def _converted(self, image: ImageMessage) -> np.ndarray:
        pixels, encoding = self._images[0].pixels(image)
        convert = functools.partial(self._converter.convert, pixels, encoding)
        if pixels.dtype != np.uint8 or encoding == "mono8":  # stateful, or too cheap to share
            return convert()
        self._converter.window = None
        return self._node.once(("convert", self._colour), image.serialised, convert)

    def _depth_m(
        self, image: ImageMessage, depth: ImageMessage, info: CalibrationInput
    ) -> np.ndarray:
        topic, calibration = self._images[1].topic, self._infos[0].calibration
        check_depth_frame(image.header.frame_id, depth.header.frame_id, topic)
        info.update()
        if calibration and info.calibration and self._settings.check_calibration:
            check_depth_intrinsics(calibration, info.calibration, topic)
        return self._depth_converter.convert(*self._images[1].pixels(depth))

    @property
    def _settings(self) -> CameraSettings:
        return self._node.parameters[CameraSettings]

    def _current_rectifier(self, frames: tuple[str, str]) -> Rectifier | None:
        for info in self._infos:
            if info.calibration is None and self._needs_calibration:
                topics = published_image_topics(self._node)
                raise InputError(info.fault or f"no camera_info on {info.topic}; {topics}")
            if info.fault:
                self._node.warn(info.fault)
        calibrations = [info.calibration for info in self._infos if info.calibration]
        if len(calibrations) < len(self._infos):
            return None
        if self._rectifier is None or self._rectifier[0] != (calibrations, self._settings):
            return self._new_rectifier(calibrations, frames)
        return self._rectifier[1]

    def _new_rectifier(self, calibrations: list[Calibration], frames: tuple[str, str]) -> Rectifier:
        settings, topic = self._settings, self._images[0].topic
        left, right, mode = calibrations[0], None, settings.rectify
        if len(calibrations) == 2:
            is_rectified = mode == "never" or (mode == "auto" and is_named_rectified(topic))
            pair = self._extrinsics.completed(left, calibrations[1], frames, is_rectified)
            if pair is None:  # it names what is missing, and TF is tried again at the next frame
                return Rectifier(left, calibrations[1])
            mode = mode if pair[0] is left else "always"
            left, right = pair
        rectifier = Rectifier(left, right, mode, topic, self._mask, settings.check_calibration)
        self._rectifier = (calibrations, settings), rectifier
        return rectifier

    def _check_topics(self) -> None:
        if cause := self._topic_fault():
            self._node.warn(f"{cause}; {published_image_topics(self._node)}")

    def _topic_fault(self) -> str:
        for source in self._images[:1] if self._is_packed else self._images:
            if self._node.is_silent(source.input):
                why = "its publisher is silent" if source.input.has_publisher else "no publisher"
                return f"no images on {source.topic} ({why})"
        if self._pairing.is_failing():
            first, second = (source.topic for source in self._images)
            return (
                f"the stamps of {first} and {second} never pair: they differ by "
                f"{1000 * self._pairing.least_offset_s():.1f} ms, where "
                f"{1000 * self._pairing.tolerance_s:.1f} ms is allowed (sync_tolerance_s)"
            )
        return ""
