import subprocess
import sys
from pathlib import Path

import pytest

from feature_matching_ros.nodes import wiring
from feature_matching_ros.nodes.reference import parameter_page
from feature_matching_ros.support.errors import InputError

ODOMETRY = wiring.select("odometry")


def names(*arguments, **options):
    return [node.name for node in wiring.select(*arguments, **options)]


def test_groups():
    assert names() == [*names("odometry"), "vehicle_detector"]
    assert names(with_map=True) == [*names(), "map_localizer", "navigation_filter"]
    assert names(" View, collaboration,") == ["object_matcher", "visualizer"]
    with pytest.raises(InputError, match=r"odometery.*odometry, vehicles"):
        wiring.select("odometery")


def test_a_parameter_goes_to_the_nodes_that_have_it_in_its_own_type():
    given = ["sensor:=mono", "camera_height:=2", "camera_mount:=[1, 0, 1.5, 0, 0, 0]"]
    given += ["use_sim_time:=True", "feature_matcher:max_gap_s:=1e1", "base_frame:=1"]
    routed = wiring.route_parameters(ODOMETRY, wiring.assignments(given))
    assert routed["feature_extractor"] == {"sensor": "mono", "use_sim_time": True}
    assert routed["feature_matcher"].items() >= {"use_sim_time": True, "max_gap_s": 10.0}.items()
    estimators = routed["pose_estimator"]
    assert repr(estimators["camera_mount"]) == "[1.0, 0.0, 1.5, 0.0, 0.0, 0.0]"
    assert (repr(estimators["camera_height"]), estimators["base_frame"]) == ("2.0", "1")


def test_a_parameter_of_a_node_that_is_not_started_is_passed_over():
    routed = wiring.route_parameters(wiring.select("feature_matcher"), {"sensor": "mono"})
    assert routed == {"feature_matcher": {}}
    given = {"planar": True, "ratio": 0.5, "use_sim_time": True}
    assert wiring.unused_parameters(wiring.select("feature_matcher"), given) == {
        "planar": "odometry"
    }


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("camera_hieght:=1", "no parameter camera_hieght: did you mean camera_height"),
        ("feature_matcher:sensor:=mono", "no parameter sensor"),
        ("matcher:ratio:=0.5", "names no node"),
        ("sensor:=lidar", "sensor must be one of stereo, rgbd, mono"),
        ("ratio:=7", "ratio must be from"),
        ("planar:=[", "planar cannot be"),
        ("use_sim_time:=3", "use_sim_time must be true or false"),
        ("planar=true", "NAME:=VALUE"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(given, cause):
    with pytest.raises(InputError, match=cause):
        wiring.commands(ODOMETRY, wiring.assignments([given]))


def test_a_parameter_file(tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text(
        "\ufeff/front/feature_matcher: {ros__parameters: {max_gap_s: 2}}\r\n"
        "/**: {ros__parameters: {max_gap_s: 9}}\r\n"
        "rear: {pose_estimator: {ros__parameters: {max_gap_s: 3}}}\r\n"
        "driver: {ros__parameters: {exposure: 3}}\r\n"
    )
    routed = wiring.route_parameters(ODOMETRY, wiring.read_parameters(path, "/front"))
    assert [own["max_gap_s"] for own in routed.values()] == [9, 2, 9]
    path.write_text("sensor: mono")
    with pytest.raises(InputError, match=r"robot\.yaml has no ros__parameters"):
        wiring.read_parameters(path)


def test_importing_the_wiring_loads_neither_ros_nor_numpy():
    code = (
        "import sys, feature_matching_ros.nodes.wiring; print({'rclpy', 'numpy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_nodes_that_share_a_parameter_agree_on_its_type_and_default():
    defaults = {}
    for node in wiring.NODES.values():
        for name, field in node.fields().items():
            assert repr(defaults.setdefault(name, field.default)) == repr(field.default), name


def test_the_page_of_parameters_is_current():
    page = Path(__file__).parents[2] / "docs" / "parameters.md"
    assert page.read_text() == parameter_page(), "generate it again, as its first lines say"
