import dataclasses
import json
import re

import cv2
import numpy as np

from feature_matching_ros.cli.main import main
from feature_matching_ros.replay import demo


def test_the_demo_shows_every_feature_and_is_right(fresh_nodes, tmp_path, monkeypatch, capsys):
    half_lap = dataclasses.replace(demo.second_lap(), frames=135)
    monkeypatch.setattr(demo, "second_lap", lambda: half_lap)
    assert main(["demo", "--out", str(tmp_path), "--video"]) == 0
    output = capsys.readouterr().out

    def printed(pattern):
        return float(re.search(pattern.replace("N", r"([\d.]+)"), output)[1])

    summary = json.loads((tmp_path / "summary.json").read_text())
    frames = summary["frames"]
    assert summary["tracked"] == frames == len(half_lap)
    assert printed("N % drift") <= 0.3 and printed("N frames a second") > 0
    poses, truth = (np.loadtxt(tmp_path / name) for name in ("poses.txt", "truth.txt"))
    assert np.abs(poses - truth).max() < 0.5
    assert printed("N vehicle tracks") > 10
    assert printed("N map fixes") > 0.95 * frames and printed("map fixes is N m") < 0.25
    assert printed("loops closed: N") == 1
    assert printed("N poses of the peer") > 0.5 * frames and printed("position is N m") < 1
    assert str(tmp_path) in output
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") >= 6
    assert cv2.VideoCapture(str(tmp_path / "video.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == frames
