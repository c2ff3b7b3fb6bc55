import html
import json
import os
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from feature_matching_ros.evaluation.report import headline, write_report
from feature_matching_ros.evaluation.results import FrameResult, NodeStatus, Results
from feature_matching_ros.evaluation.trajectory_plot import trajectory_svg
from feature_matching_ros.evaluation.warning_intervals import most_common_causes, warning_intervals
from feature_matching_ros.geometry.poses import base_from_optical, pose_from

MARKUP = '<img src=x id="injected"></title> & {{ 7 * 7 }} $é$'
# The page allows no script, so this runs in a page that frames it.
PROBE = """<iframe src="report.html" style="width: %dpx; height: 900px"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.querySelector("h1").innerText,
    text: page.body.innerText,
    injected: all("#injected").length,
    images: all("img").map(image => image.naturalWidth),
    charts: all("svg").map(chart => chart.getBoundingClientRect().height),
    labels: all("svg text").map(label => label.textContent),
    fetched: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}</script>"""


def drive(count=150, lost=range(40, 45), scale=1.02):
    """A metre a frame along z, measured too long."""
    results = Results(MARKUP, "stereo", ["pose_estimator", "map_localizer"], seconds=3.0)
    results.truth = np.array([pose_from(np.eye(3), (5, 0, 7 + at)) for at in range(count)])
    for at in range(count):
        frame = FrameResult(at, f"{at:06d}", 10**18 + at * 10**8, tracked=at not in lost)
        frame.pose = pose_from(np.eye(3), (0, 0, scale * at))
        frame.speed_mps, frame.position_sigma_m = 10.0, 0.01 * at
        cause = "" if frame.tracked else f"only {at} tracks {MARKUP}"
        frame.statuses["pose_estimator"] = NodeStatus(
            "lost" if cause else "tracking", cause, 1.5, {"inliers": 300}
        )
        frame.fix = results.truth[at] if at % 10 == 5 else None
        results.frames.append(frame)
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()
    results.debug_images = {0: jpeg, 41: jpeg}
    return results


def test_the_headline_has_the_drift_and_the_counts():
    statistics = {each.label: each.value for each in headline(drive())}
    assert statistics["frames tracked"] == "145 of 150"
    assert statistics["drift in position"] == "2.00 %"
    assert statistics["map fixes"] == "15"
    assert statistics["frames a second"] == "50"


def test_frames_in_a_row_with_one_cause_are_one_interval():
    results = drive(lost=[*range(40, 45), 46])
    results.frames[42].fault = "the file is cut short"
    found = [
        (each.warning.source, each.first.number, each.last.number)
        for each in warning_intervals(results)
    ]
    assert found == [("pose_estimator", 40, 44), ("recording", 42, 42), ("pose_estimator", 46, 46)]
    assert most_common_causes(results, 1) == [(f"only 40 tracks {MARKUP}", 6)]


def test_the_odometry_and_the_map_are_plotted_on_the_same_axes():
    """The drive goes along the camera's z, which is the map's y."""
    results, map_from_first = drive(), base_from_optical((500, 0, 1, 0, 0, np.pi / 2))
    for frame in results.frames:
        frame.fix = None if frame.fix is None else map_from_first @ frame.pose
    panels = trajectory_svg(results).split('id="axes_')[1:]
    left, right = (re.findall(r">(−?[\d.]+|., m)</text>", panel) for panel in panels)
    assert left == right and {"x, m", "y, m", "500", "140"} <= {*left}


def test_every_warning_is_listed(tmp_path):
    write_report(drive(lost=range(0, 150, 2)), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count('class="cause"') == 75


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_replay_that_gave_nothing_still_has_a_page(tmp_path, count):
    frames = [FrameResult(at, str(at), 0, fault="not an image") for at in range(count)]
    write_report(
        Results("bad \udcff name", "mono", ["pose_estimator"], frames), tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    assert f"0 of {count}" in page
    assert page.count("not an image") == min(count, 1)


def test_a_long_drive_makes_a_small_page(tmp_path):
    write_report(drive(20_000), tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 500_000


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
@pytest.mark.parametrize("width", [1200, 380])
def test_the_page_in_a_browser(tmp_path, width):
    results = drive()
    results.warnings = [f"warned of {MARKUP}"]
    results.frames[0].name = f"named {MARKUP}"
    write_report(results, tmp_path / "report.html")
    (tmp_path / "probe.html").write_text('<meta charset="utf-8">' + PROBE % width)
    flags = ["--headless", "--disable-gpu", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # it refuses to start as root otherwise
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    command = ["chromium", *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    page = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
    assert page["title"] == MARKUP and not page["injected"]
    for text in (f"warned of {MARKUP}", f"named {MARKUP}", f"only 40 tracks {MARKUP}", "40–44"):
        assert text in page["text"]
    assert page["images"] == [64, 64]
    assert len(page["charts"]) == 2 and min(page["charts"]) > 200
    assert {"truth", "odometry", "lost", "map fixes", "Speed, m/s", "Inliers"} <= {*page["labels"]}
    assert page["fetched"] == [] and page["overflow"] == 0
