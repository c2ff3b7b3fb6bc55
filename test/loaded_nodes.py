"""What the server of `forked_nodes` loads before it forks."""

import gc

from feature_matching_ros.nodes import main, warm_ups, wiring  # noqa: F401

for node in wiring.NODES.values():
    node.node_class()
for warm_up in warm_ups.WARM_UPS:
    warm_up()
gc.freeze()  # or each child's collector would copy every page
