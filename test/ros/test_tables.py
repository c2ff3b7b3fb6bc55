import array

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from ros_harness import header
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.tables import table_topic
from feature_matching_ros.support.errors import InputError

ROW = np.dtype([("id", "u4"), ("x", "f4"), ("code", "u1", (3,)), ("seen", "?"), ("t", "f8")])
TABLE = table_topic("table", ROW, max_rows=1000, limits={"x": (-10, 10)})
# Three rows as version 1 wrote them. Bags that hold such tables must open in every release.
VERSION_1 = (
    "00010000010000000065cd1d02000000630000000100000003000000060000000300000069640000000000000600"
    "000001000000020000007800000004000000070000000100000005000000636f6465000000000800000002000000"
    "03000000050000007365656e000000000b000000020000000100000002000000740000000c000000080000000100"
    "0000100000007461626c655f76657273696f6e5f310000000000020000000100000000000000140000003c000000"
    "3c00000000000000000080bf070809010000400065cdcd410100000000000000070809010000400065cdcd410200"
    "00000000803f070809010000400065cdcd4100"
)


def some_rows(count=3):
    rows = np.zeros(count, ROW)
    rows["id"], rows["x"], rows["t"] = np.arange(count), np.linspace(-1, 1, count), 1e9 + 0.5
    rows["code"], rows["seen"] = [7, 8, 9], True
    return rows


def cloud_of(rows):
    return deserialize_message(TABLE.encode(header(1.5), rows), PointCloud2)


@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.parametrize("frame", ["", "a", "ab", "abc", "kamera_ü"])
def test_rows_survive_rclpys_own_serialiser(count, frame):
    rows = some_rows(count)
    cloud = deserialize_message(TABLE.encode(header(1.5, frame), rows), PointCloud2)
    assert (cloud.height, cloud.width, cloud.point_step) == (1, count, ROW.itemsize)
    assert bytes(cloud.data) == rows.tobytes()
    received_header, received = TABLE.decode(serialize_message(cloud))
    assert received_header == header(1.5, frame)
    assert received.dtype == ROW and received.flags.writeable and (received == rows).all()


def test_sensor_msgs_py_reads_a_table():
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    points = point_cloud2.read_points(cloud_of(some_rows()))
    assert points["id"].tolist() == [0, 1, 2] and points["code_2"].tolist() == [9, 9, 9]


def test_version_1_still_opens():
    assert (TABLE.decode(bytes.fromhex(VERSION_1))[1] == some_rows()).all()


def test_another_publishers_layout_is_read_by_name():
    theirs = np.dtype([("t", ">f8"), ("more", ">i2"), ("seen", "u1"), ("code", ">i4", (3,))])
    theirs = np.dtype([*theirs.descr, ("x", ">f8"), ("id", ">i2")])
    rows, sent = some_rows(4), np.zeros(4, theirs)
    for name in ROW.names:
        sent[name] = rows[name]
    datatypes = {"t": 8, "more": 3, "seen": 2, "code": 5, "x": 8, "id": 3}
    fields = [
        PointField(name=name, offset=theirs.fields[name][1], datatype=datatype, count=1)
        for name, datatype in datatypes.items()
    ]
    fields[3].count = 3
    padded = b"".join(half.tobytes() + bytes(5) for half in sent.reshape(2, 2))
    cloud = PointCloud2(height=2, width=2, fields=fields, is_bigendian=True)
    cloud.point_step, cloud.row_step = theirs.itemsize, len(padded) // 2
    cloud.data = array.array("B", padded)
    assert (TABLE.decode(serialize_message(cloud))[1] == rows).all()


@pytest.mark.parametrize(
    ("index", "attribute", "value", "cause"),
    [
        (None, "width", 4, "sizes disagree"),
        (None, "width", 2, "sizes disagree"),
        (None, "width", 2**32 - 1, "the limit is 1000"),
        (None, "height", 2**31, "the limit is 1000"),
        (None, "height", 0, "sizes disagree"),
        (None, "row_step", 2**32 - 1, "sizes disagree"),
        (None, "point_step", 0, "do not fit"),
        (None, "point_step", 2**32 - 1, "do not fit|sizes disagree"),
        (None, "data", array.array("B", bytes(7)), "sizes disagree"),
        (None, "fields", [], "no field id"),
        (1, "offset", 2**32 - 1, "do not fit"),
        (1, "datatype", 99, "unknown datatype"),
        (2, "count", 2**31, "code has 2147483648 values"),
        (5, "name", "table_version_2", "this release reads"),
    ],
)
def test_a_table_that_lies_is_refused(index, attribute, value, cause):
    cloud = cloud_of(some_rows())
    setattr(cloud if index is None else cloud.fields[index], attribute, value)
    with pytest.raises(InputError, match=cause):
        TABLE.decode(serialize_message(cloud))


@pytest.mark.parametrize("value", [np.nan, np.inf, -11])
def test_a_value_out_of_its_limits_is_refused(value):
    rows = some_rows()
    rows["x"][1] = value
    with pytest.raises(InputError, match="x is not a number from -10 to 10"):
        TABLE.decode(TABLE.encode(header(1), rows))


def test_damaged_bytes_give_rows_or_a_named_cause():
    whole, random, refused = TABLE.encode(header(1), some_rows()), np.random.default_rng(0), 0
    for _ in range(3000):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(len(whole), size=2)] = random.integers(256, size=2)
        try:
            _, rows = TABLE.decode(damaged[: random.integers(2 * len(whole))].tobytes())
            assert rows.dtype == ROW and len(rows) <= 1000
        except InputError:
            refused += 1
    assert 1000 < refused < 3000


def test_a_table_recorded_before_a_field_was_added_gets_its_default():
    old = np.array([(1.5,), (2.5,)], [("x", "f4")])
    message = table_topic("t", old.dtype).encode(Header(frame_id="camera"), old)
    extended = np.dtype([("added", "f4"), ("x", "f4")])
    _, rows = table_topic("t", extended, defaults={"added": np.inf}).decode(message)
    assert rows.tolist() == [(np.inf, 1.5), (np.inf, 2.5)]
    with pytest.raises(InputError, match="no field added"):
        table_topic("t", extended).decode(message)
