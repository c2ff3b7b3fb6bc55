"""The parameters that every node has."""

import dataclasses

from feature_matching_ros.support.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class NodeSettings(Settings):
    queue_size: int = setting(
        1,
        "Frames that may wait for a busy node. At 1 the newest wins, which keeps the latency low. "
        "A node that has time to spare lets one more wait.",
        limits=(1, 100),
        live=False,
    )
    max_gap_s: float = setting(
        5.0, "After a longer gap in the stamps, the node starts afresh.", limits=(0.1, 1e6)
    )
    stall_timeout_s: float = setting(
        20.0,
        "A node that is stuck for this long ends, so that it is restarted.",
        limits=(1, 1e6),
        live=False,
    )
