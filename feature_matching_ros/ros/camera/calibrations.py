"""A node's calibration: from `camera_info`, from files, and from TF for a pair's baseline."""

from collections.abc import Callable, Sequence

from sensor_msgs.msg import CameraInfo

from feature_matching_ros.geometry.calibration import Calibration
from feature_matching_ros.geometry.calibration_files import read_rig
from feature_matching_ros.geometry.stereo_layout import needs_extrinsics, pair_from_tf
from feature_matching_ros.imaging.compressed import TRANSPORT
from feature_matching_ros.ros.messages.topics import message_topic
from feature_matching_ros.ros.node.base import PerceptionNode
from feature_matching_ros.ros.node.inputs import Input, Source
from feature_matching_ros.ros.tf.mount import Transforms
from feature_matching_ros.support.errors import InputError

_CAMERA_INFO = message_topic("camera_info", CameraInfo)


def calibrations_in(left_file: str, right_file: str) -> Sequence[Calibration | None]:
    """The left and the right one, or None where the files give none."""
    if not left_file:
        return None, read_rig(right_file).cameras[-1] if right_file else None
    rig = read_rig(*dict.fromkeys(filter(None, (left_file, right_file))))
    return rig.left, rig.right


class CalibrationInput:
    """The latest `camera_info` of an image topic, unless a calibration is `given`."""

    def __init__(
        self,
        node: PerceptionNode,
        name: str,
        image_topic: str,
        given: Calibration | None,
        when: Callable[[], bool] | None,
    ) -> None:
        self.calibration, self.fault = given, ""
        self._content = b""
        if node.resolve_topic_name(name) == node.resolve_topic_name(name, only_expand=True):
            name = TRANSPORT.sub("", image_topic).rpartition("/")[0] + "/camera_info"
        source = Source.named(node, name, CameraInfo)
        self.topic = source.topic
        self.input = Input(node, [source], depth=1, latched=None, when=when)
        if given is None:
            node.inputs.append(self.input)

    def update(self) -> None:
        for message in self.input.take():
            # It is decoded only when more than its stamp has changed.
            if (content := message[12:]) != self._content:
                self._content = content
                try:
                    self.calibration = Calibration.from_camera_info(_CAMERA_INFO.decode(message)[1])
                    self.fault = ""
                except InputError as error:
                    self.calibration, self.fault = None, f"{self.topic}: {error}"


class Extrinsics:
    """Completes a pair from TF. A node subscribes to TF for this only if its pair needs it."""

    def __init__(self, node: PerceptionNode) -> None:
        self._node = node
        self._transforms: Transforms | None = None

    def completed(
        self, left: Calibration, right: Calibration, frames: tuple[str, str], is_rectified: bool
    ) -> tuple[Calibration, Calibration] | None:
        """None while the pair needs TF, and TF does not connect its frames."""
        if not needs_extrinsics(left, right):
            return left, right
        self._transforms = transforms = self._transforms or Transforms(self._node)
        transforms.read_static()
        transforms.want(transforms.tree.between(*frames))
        return pair_from_tf(left, right, transforms.tree, frames, is_rectified)
