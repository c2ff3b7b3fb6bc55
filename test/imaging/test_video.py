import camera_habits as habits
import numpy as np
import pytest

from feature_matching_ros.imaging.video import VideoDecoder, codec_of

IMAGES = [np.roll(np.tile(np.arange(0, 240, 3, np.uint8), (64, 1)), 7 * n, 1) for n in range(12)]


def decoded(packets, codec="h264"):
    """The numbers of the frames that came out right, and of those that were named as faults."""
    decoder = VideoDecoder(codec)
    ready = [frame for number, data in packets for frame in decoder.decode(data, number)]
    ready += decoder.flush()
    for number, frame in ready:
        assert frame.fault or np.abs(frame.pixels - IMAGES[number].astype(int)).mean() < 1
    return [n for n, frame in ready if not frame.fault], [n for n, frame in ready if frame.fault]


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
def test_each_frame_keeps_its_own_stamp(encoder, b_frames):
    packets = habits.video_packets(IMAGES, encoder, b_frames=b_frames)
    assert decoded(packets, codec_of(encoder)) == (list(range(12)), [])


def test_a_frame_comes_out_with_its_own_packet():
    decoder = VideoDecoder("h264")
    for number, data in habits.video_packets(IMAGES):
        assert [tag for tag, _ in decoder.decode(data, number)] == [number]


def test_a_stream_that_is_joined_late_starts_at_a_key_frame():
    assert decoded(habits.video_packets(IMAGES)[2:]) == (list(range(5, 12)), [2, 3, 4])


def test_frames_after_a_corrupt_packet_are_named_until_the_next_key_frame():
    packets = habits.video_packets(IMAGES)
    packets[2] = 2, b"not a video"
    assert decoded(packets)[1] == [2, 3, 4]


def test_parameter_sets_may_come_in_a_message_of_their_own():
    (_, first), *rest = habits.video_packets(IMAGES)
    slice_at = first.index(b"\0\0\x01\x65")
    assert decoded([(0, first[:slice_at]), (0, first[slice_at:]), *rest]) == (list(range(12)), [])


def test_still_images_are_no_video():
    assert not any(map(codec_of, ("jpeg", "rgb8; png compressed bgr8", "16UC1; compressedDepth")))
