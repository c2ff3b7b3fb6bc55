import dataclasses
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

import feature_matching_ros
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import check_output, written_whole
from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class Example(Settings):
    height: float = setting(1.0, "", limits=(0, 5))
    count: int = setting(1, "")
    kind: str = setting("a", "", choices=("a", "b"))
    flag: bool = setting(False, "")


def test_numbers_take_their_settings_type():
    example = Example(height=2, count=3.0)
    assert (repr(example.height), repr(example.count)) == ("2.0", "3")


@pytest.mark.parametrize(
    ("name", "value"),
    [("height", 6), ("height", float("nan")), ("count", 1.5), ("kind", "c"), ("flag", 1)],
)
def test_a_wrong_value_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"{name} must be"):
        Example(**{name: value})


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "poses.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), written_whole(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_an_output_never_replaces_a_folder_a_pipe_or_an_input(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(InputError, match="must be a file"), written_whole(path):
            pass
    (tmp_path / "photo.png").touch()
    (tmp_path / "link.png").symlink_to(tmp_path / "photo.png")
    with pytest.raises(InputError, match="one of the inputs"):
        check_output(tmp_path / "link.png", [tmp_path / "missing", tmp_path / "photo.png"])


def test_the_ros_package_has_the_same_version():
    manifest = ElementTree.parse(Path(__file__).parents[2] / "package.xml")
    assert manifest.findtext("version") == feature_matching_ros.__version__
