import json

import pytest

from benchmarks import two_views
from benchmarks.timing import yardstick
from feature_matching_ros.cli.main import main

SCENE = two_views.scattered(2)


def record(**changes):
    def objects(view):
        attributes = {"attributes": [4.5, 1.8], "attribute_sigma": 0.3}
        return [
            {"position": p, "position_sigma": 0.2, **attributes} for p in view.positions.tolist()
        ]

    return {"id": "a", "ego": objects(SCENE.ego), "other": objects(SCENE.other)} | changes


def run(folder, text):
    (folder / "scenes.jsonl").write_bytes(text.encode() if isinstance(text, str) else text)
    return main(["correspond", str(folder / "scenes.jsonl"), "--out", str(folder / "out.jsonl")])


def answers(folder):
    return [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("form", ["{}\n", "{}", "\ufeff{}\r\n", "\n  \n{}\r\r"])
def test_files_as_editors_save_them(tmp_path, form):
    assert run(tmp_path, form.format(json.dumps(record()))) == 0
    assert answers(tmp_path) == [{"id": "a", "pairs": sorted(map(list, SCENE.truth))}]


def test_ids_are_opaque_and_truth_is_not_read(tmp_path):
    labels = ["strangers-1", 7, "ü\n", "strangers-1"]
    lines = [json.dumps(record(id=label, truth="anything")) for label in labels]
    assert run(tmp_path, "\n".join(lines)) == 0
    pairs = sorted(map(list, SCENE.truth))
    assert answers(tmp_path) == [{"id": label, "pairs": pairs} for label in labels]


def test_an_empty_view_has_no_pairs(tmp_path):
    assert run(tmp_path, json.dumps(record(other=[]))) == 0
    assert answers(tmp_path) == [{"id": "a", "pairs": []}]


ONE = {"position": [1, 2, 0], "position_sigma": 1, "attributes": [1, 2], "attribute_sigma": 1}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "b", "ego": [', "line 2 is not one whole scene"),
        ("[" * 100_000, "line 2 is not one whole scene"),
        ("[]", 'line 2: a scene is a JSON object with "id"'),
        (record(ego=3), "line 2, ego: must be a list of objects"),
        (record(other=[{"position": [1, 2, 3]}]), 'other: an object has no "position_sigma"'),
        (record(other=[ONE | {"position": [1, None, 0]}]), "other: one position holds nan"),
        (record(other=[ONE | {"position": "here"}]), "every position must be made of numbers"),
        (record(other=[ONE | {"attributes": [1]}]), "ego has 2 attributes, and other 1"),
        (record(other=[ONE, ONE | {"attributes": [1]}]), "as many as the others"),
        (record(other=[ONE] * 501), "501 objects are more than the limit of 500"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named_and_earlier_answers_are_kept(tmp_path, capsys, line, cause):
    (tmp_path / "out.jsonl").write_text("before")
    line = line if isinstance(line, str) else json.dumps(line)
    assert run(tmp_path, f"{json.dumps(record())}\n{line}\n") == 1
    assert cause in capsys.readouterr().err
    assert (tmp_path / "out.jsonl").read_text() == "before"


@pytest.mark.parametrize(("text", "cause"), [(b"\n", "no scenes"), (b"\xff\xfe{", "not UTF-8")])
def test_a_file_without_scenes_is_refused(tmp_path, capsys, text, cause):
    assert run(tmp_path, text) == 1
    assert cause in capsys.readouterr().err


def test_the_scenes_are_never_overwritten(tmp_path):
    path = tmp_path / "scenes.jsonl"
    path.write_text(text := json.dumps(record()))
    assert main(["correspond", str(path), "--out", str(path)]) == 1
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("name", "minima", "max_false"),
    [
        ("v2v4real", {"f1": 0.94, "precision": 0.97}, 1),
        ("carla", {"f1": 0.82, "precision": 0.95}, 1),
        ("strangers", {}, 0.02),
    ],
)
def test_recorded_scenes(shared_data, tmp_path, name, minima, max_false):
    scenes = shared_data / "collaboration" / f"{name}.jsonl"
    assert run(tmp_path, scenes.read_bytes()) == 0
    scores = yardstick("score_correspondences", tmp_path / "out.jsonl", scenes)
    assert all(scores[key] >= minima[key] for key in minima), scores
    assert scores["false_scene_share"] <= max_false


def test_a_folder_as_the_output_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scenes.jsonl").write_text(json.dumps(record()))
    assert main(["correspond", "scenes.jsonl", "--out", "."]) == 1
    assert "must be a file, and . is a folder" in capsys.readouterr().err
