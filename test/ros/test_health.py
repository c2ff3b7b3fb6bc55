from feature_matching_ros.ros.node import health


def test_a_warning_is_reported_once_however_late_the_report_comes(monkeypatch):
    monkeypatch.setattr(health, "WARNING_SHOWN_S", 0.0)
    logged = []
    node = health.Health("/node", logged.append)
    node.warn("the stamp 1.5 is repeated")
    node.warn("the stamp 1.6 is repeated")
    assert [node.report({}).message for _ in range(2)] == ["the stamp 1.6 is repeated", "waiting"]
    assert logged == ["the stamp 1.5 is repeated"]
