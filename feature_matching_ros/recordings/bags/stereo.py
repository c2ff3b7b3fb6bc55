"""What a bag shows of a stereo pair, beyond its two `camera_info` topics."""

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.frames import FrameTree
from feature_matching_ros.geometry.rectification import Rectifier
from feature_matching_ros.geometry.stereo_layout import needs_extrinsics, pair_from_tf
from feature_matching_ros.imaging.encodings import GreyConverter
from feature_matching_ros.recordings.bags.cameras import Choice, Stream, base_topic, choose_camera
from feature_matching_ros.recordings.bags.files import Bag
from feature_matching_ros.recordings.bags.frames import BagFrames
from feature_matching_ros.recordings.bags.streams import first_calibration
from feature_matching_ros.recordings.recording import Request
from feature_matching_ros.support.errors import InputError

_SAMPLED_FRAMES = 5


def with_baseline_from_tf(
    request: Request, choice: Choice, tree: FrameTree, is_rectified: bool
) -> Request:
    if choice.sensor != "stereo" or choice.second is None:
        return request
    own = choice.image.calibration, choice.second.calibration
    left, right = [*request.calibrations, *own[len(request.calibrations) :]][:2]
    if left is None or right is None or not needs_extrinsics(left, right):
        return request
    frames = choice.image.frame_id, choice.second.frame_id
    pair = pair_from_tf(left, right, tree, frames, is_rectified)
    return dataclasses.replace(request, calibrations=pair) if pair else request


def packed_calibrations(bag: Bag, request: Request) -> list[Calibration]:
    """Those of a left and a right `camera_info`, which may describe the halves of one image."""
    infos = [name for name, topic in bag.topics.items() if topic.type_name.endswith("/CameraInfo")]
    topics = [
        [name for name in infos if base_topic(name) == base_topic(request.topics[key])]
        if key in request.topics
        else [name for name in infos if side in name]
        for key, side in (("camera_info", "left"), ("right/camera_info", "right"))
    ]
    with contextlib.suppress(InputError):
        if all(len(names) == 1 for names in topics):
            return [first_calibration(bag, names[0]) for names in topics]
    return []


def rows_show_rectified(
    bag: Bag, streams: Sequence[Stream], left: Stream, request: Request
) -> bool:
    """Whether a pair is rectified although its calibration has distortion.

    A node that subscribes to one camera cannot compare rows, so this is decided once for all nodes.
    """
    if request.calibrations or left.calibration is None or left.calibration.looks_rectified:
        return False
    plain = Request("stereo", topics={**request.topics, "image": left.topic})
    with contextlib.suppress(InputError):  # there is no pair, or the nodes will name its fault
        pair = choose_camera(str(bag.path), streams, plain)
        frames = BagFrames(bag, pair, plain, request.sync_tolerance_s, {}, ())()
        for frame in itertools.islice(frames, _SAMPLED_FRAMES):
            if frame.image and frame.right and frame.calibration and frame.right_calibration:
                grey = GreyConverter()
                images = grey.convert(*frame.image), grey.convert(*frame.right, side=1)
                return not Rectifier(frame.calibration, frame.right_calibration).is_raw(*images)
    return False
