import json
import subprocess
import sys

import numpy as np
import pytest

from feature_matching_ros.evaluation.drift import drift
from feature_matching_ros.geometry import poses
from feature_matching_ros.recordings.pose_files import read_poses, write_kitti, write_tum
from feature_matching_ros.recordings.text_tables import read_columns, read_numbers, write_table
from feature_matching_ros.support.errors import InputError

POSES = np.array([poses.exp(twist) for twist in np.random.default_rng(0).normal(size=(6, 6))])
STAMPS_NS = [1_700_000_000_123_456_789 + 10**8 * number for number in range(6)]


def test_evo_and_we_read_back_both_formats(tmp_path):
    evo = pytest.importorskip("evo.tools.file_interface")
    write_kitti(tmp_path / "poses.txt", POSES)
    write_tum(tmp_path / "poses.tum", dict(zip(STAMPS_NS, POSES, strict=True)))
    for found in (
        evo.read_kitti_poses_file(tmp_path / "poses.txt").poses_se3,
        evo.read_tum_trajectory_file(tmp_path / "poses.tum").poses_se3,
        read_poses(tmp_path / "poses.txt").poses,
        read_poses(tmp_path / "poses.tum").poses,
    ):
        assert np.allclose(found, POSES, atol=1e-8)
    assert (tmp_path / "poses.tum").read_text().startswith("1700000000.123456789 ")


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 -3e-1\n4 5.25 6",
        "\ufeff1.5,2,-0.3\r\n\r\n4, 5.25, 6,\r\n",
        "Drive of 3 May\nx;y;z\n1,5;2;-0,3\n;;\n4;5,25;6\n",
        "# x, y, z\n1.5\t2\t-0.3\n# a remark\n4\t5.25\t6\n",
        "### ### ###\n# 1 2\n1.5 2 -0.3\n#7 8 9\n# was #N/A\n4 5.25 6\n",
        '"1,5","2","-0,3"\r"4","5,25","6"',
        "  1,5   2  -0,3\n  4   5,25  6\n",
    ],
)
def test_numbers_are_the_same_however_they_were_saved(text, tmp_path):
    (tmp_path / "table").write_bytes(text.encode())
    assert read_numbers(tmp_path / "table", [3]).tolist() == [[1.5, 2, -0.3], [4, 5.25, 6]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"1 2 3\n", "line 1: 3 values, not 8 or 12"),
        (b"0 0 0 0 0 0 0 1\n0 0 0 0 0 0 1\n", "line 2: 7 values"),
        (b"0 0 nan 0 0 0 0 1\n", "line 1: 'nan'"),
        (b"0 0 x 0 0 0 0 1\n", "line 1: 'x'"),
        (b"0 0 0 0 0 0 0 1\n#DIV/0! 0 0 0 0 0 0 1\n", "line 2: '#DIV/0!'"),
        (b"t;x;y;z;qx;qy;qz;qw\n" + b"#NV;" * 8 + b"\n1;0;0;0;0;0;0;1", "line 2: '#NV'"),
        (b"#####,0,0,0,0,0,0,1\n1,0,0,0,0,0,0,1", "line 1: '#####'"),
        (b"0 NA NA NA NA NA NA NA\n1 0 0 0 0 0 0 1\n", "line 1: 'NA'"),
        (b"0.5;1,234;0;0;0;0;0;1\n", "line 1: '1,234' is ambiguous"),
        (b"1 2 3 4 5 6 7 8 9 10 11 12\n", "pose 1 holds no rotation"),
        ("0 0 0 0 0 0 0 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_pose_file_is_named_with_its_fault(content, cause, tmp_path):
    (tmp_path / "poses.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"poses\.txt.*{cause}"):
        read_poses(tmp_path / "poses.txt")


@pytest.mark.parametrize(
    "text",
    [
        "# timestamp tx ty tz qx qy qz qw\n9 1 2 3 0 0.6 0 0.8",
        "#time [s],p_x [m],p_y [m],p_z [m],q_w [],q_x [],q_y [],q_z []\n9,1,2,3,0.8,0,0.6,0",
        "A drive\nQW;QZ;QY;QX;Z;Y;X;T\n0,8;0;0,6;0;3;2;1;9",
    ],
)
def test_a_header_gives_the_order_of_tum_columns(text, tmp_path):
    (tmp_path / "poses.txt").write_text(text)
    (pose,), (stamp,) = read_poses(tmp_path / "poses.txt")
    assert [stamp, *pose[:3, 3], *poses.quaternion(pose)] == pytest.approx(
        [9, 1, 2, 3, 0, 0.6, 0, 0.8]
    )


def test_columns_are_found_by_name(tmp_path):
    (tmp_path / "labels.csv").write_text('Labels\n\nLeft ; note; IMAGE\n3,5;;"a;b"\n')
    (row,) = read_columns(tmp_path / "labels.csv", ["image", "left"])
    assert (row.line, row.cells[0], row.number(1)) == (4, "a;b", 3.5)


def test_a_name_never_becomes_a_formula(tmp_path):
    write_table(tmp_path / "out.csv", ["image", "x"], [["=1+1", "-2.5"], ["a,b", -1]])
    assert (tmp_path / "out.csv").read_text() == 'image,x\n\'=1+1,-2.5\n"a,b",-1\n'


def test_drift_is_the_error_of_scale_on_a_straight_road():
    truth = np.array([poses.pose_from(np.eye(3), (0, 0, metres)) for metres in range(250)])
    estimate = truth.copy()
    estimate[:, 2, 3] *= 1.02
    assert drift(estimate, truth) == (pytest.approx(2), 0, (100, 200))
    assert drift(estimate[:30], truth).lengths_m == (25,)
    assert drift(estimate[:30], truth, [100]) is None


def test_drift_agrees_with_an_independent_scorer(shared_data, tmp_path):
    file = shared_data / "drives/street/poses.txt"
    truth = read_poses(file).poses
    strays = np.random.default_rng(0).normal(size=(len(truth), 6)).cumsum(axis=0) * 1e-3
    write_kitti(tmp_path / "poses.txt", estimate := truth @ [poses.exp(each) for each in strays])
    scorer = shared_data.parent / "yardsticks/score_trajectory.py"
    theirs = json.loads(
        subprocess.check_output([sys.executable, scorer, tmp_path / "poses.txt", file])
    )
    expected = theirs["translation_percent"], theirs["rotation_deg_per_100m"]
    assert drift(estimate, truth)[:2] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("others", [["speed"], ["index", "v_x", "v_y", "v_z"]])
def test_a_header_finds_the_pose_among_other_columns(tmp_path, others):
    header = [*others, "q_w", "q_x", "q_y", "q_z", "timestamp [ns]", "p_x", "p_y", "p_z"]
    row = [9] * len(others) + [0, 0, 0, 1, 1_500_000_000, 1, 2, 3]
    (tmp_path / "poses.csv").write_text(f"{','.join(header)}\n{','.join(map(str, row))}\n")
    (pose,), stamps = read_poses(tmp_path / "poses.csv")
    assert stamps.tolist() == [1.5]
    assert pose[:3].tolist() == [[-1, 0, 0, 1], [0, -1, 0, 2], [0, 0, 1, 3]]
