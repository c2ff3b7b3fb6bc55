import pytest

from feature_matching_ros.ros.node.stamps import StampOrder
from feature_matching_ros.support.errors import InputError


def verdicts(stamps):
    order, found = StampOrder(), []
    for stamp in stamps:
        try:
            found.append(order.admit(stamp, max_gap_s=5).name.lower())
        except InputError as error:
            found.append(next(w for w in ("zero", "repeated", "order") if w in str(error)))
    return " ".join(found)


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([0, 0.1, 0.2], "none none none"),
        ([0, 0, 0], "none zero zero"),
        ([9, 9.1, 0, 9.2], "none none zero none"),
        ([9, 9.1, 9.1, 9.2], "none none repeated none"),
        ([9, 9.1, 9.3, 9.2, 9.4], "none none none order none"),
        ([9, 9.1, 9.2, 9, 9.1], "none none none back none"),
        ([0, 0.1, 0.2, 0, 0.1], "none none none back none"),
        ([9, 9.8, 9.1, 9.2, 9.3, 9.4], "none none order order back none"),
        ([9, 9.1, 3, 3.1], "none none back none"),
        ([9, 9.1, 60, 60.1], "none none forward none"),
        ([9, 9.1, 1e9, 9.3, 9.4], "none none forward forward none"),
    ],
)
def test_verdicts(stamps, expected):
    assert verdicts(stamps) == expected
