"""The running nodes, on a ROS domain of their own, and the player's node among them."""

import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import Header

from feature_matching_ros.ros.messages.topics import Topic
from feature_matching_ros.ros.node.spin import Waiter
from feature_matching_ros.ros.supervision.domain import isolated_domain
from feature_matching_ros.ros.supervision.processes import NodeProcesses
from feature_matching_ros.ros.supervision.readiness import Readiness
from feature_matching_ros.support.errors import InputError

DEPTH = 200
CHECK_EVERY_S = 0.1
EXPLAIN_AFTER_S = 5.0
START_WITHIN_S = 900.0
RESPOND_WITHIN_S = 300.0


class RunningGraph:
    """Make its publishers and subscriptions, then `connect`."""

    def __init__(self, node: Node, processes: NodeProcesses, log: Path) -> None:
        self.node = node
        self._processes, self._log = processes, log
        prefix = node.get_namespace().rstrip("/")
        self._readiness = Readiness(node, [f"{prefix}/{name}" for name in processes.nodes])
        self._waiter: Waiter | None = None
        self._checked_at = 0.0

    def subscribe(self, topic: Topic[Any], callback: Callable[[Header, Any], None]) -> None:
        def deliver(message: bytes) -> None:
            callback(*topic.decode(message))

        self.node.create_subscription(topic.message_type, topic.name, deliver, DEPTH, raw=True)

    def connect(self, is_stopped: Callable[[], bool]) -> None:
        """Waits until no message can be missed."""
        self.close()
        started, has_explained = time.monotonic(), False
        while (missing := self._readiness.missing()) and not is_stopped():
            self.serve()
            waited_s = time.monotonic() - started
            if waited_s > EXPLAIN_AFTER_S and not has_explained:
                print(f"waiting for {missing}: a first run compiles its kernels", file=sys.stderr)
                has_explained = True
            if waited_s > START_WITHIN_S:
                raise InputError(f"gave up waiting for {missing}: see {self._log}")

    def outputs(self, nodes: Collection[str]) -> set[str]:
        """The topics that these nodes publish, once they have started."""
        return {
            link.partition("=")[0]
            for name, report in self._readiness.reports.items()
            if name.rpartition("/")[2] in nodes
            for link in report.values["subscribers"].split(",")
        }

    def serve(self, timeout_s: float = CHECK_EVERY_S) -> None:
        """Handles what has come, or waits for it."""
        self._waiter = self._waiter or Waiter(self.node)
        ready = self._waiter.wait(max(0.0, min(timeout_s, CHECK_EVERY_S)))
        for work in ready:
            work()
        if time.monotonic() - self._checked_at > CHECK_EVERY_S:
            self._checked_at = time.monotonic()
            self._check_processes()

    def serve_until(self, is_done: Callable[[], bool], what: str) -> None:
        """Also takes the responses of services, which `serve` does not."""
        self.close()
        executor = SingleThreadedExecutor(context=self.node.context)
        executor.add_node(self.node)
        deadline = time.monotonic() + RESPOND_WITHIN_S
        try:
            while not is_done():
                if time.monotonic() > deadline:
                    raise InputError(f"gave up waiting for {what}: see {self._log}")
                executor.spin_once(CHECK_EVERY_S)
                self._check_processes()
        finally:
            executor.shutdown()

    def close(self) -> None:
        """Releases the subscriptions, until the next `serve`."""
        if self._waiter:
            self._waiter.close()
        self._waiter = None

    def _check_processes(self) -> None:
        """A node that refuses to start says why on a line that begins with its name."""
        for name, status in self._processes.ended().items():
            lines = self._log.read_text(errors="replace").splitlines()
            causes = [line for line in lines if line.partition(": ")[0] in name.split(",")]
            raise InputError(
                causes[-1] if causes else f"{name} ended with status {status}: see {self._log}"
            )


@contextlib.contextmanager
def running_graph(
    commands: Mapping[str, Sequence[str]], remappings: Mapping[str, str], log: Path
) -> Iterator[RunningGraph]:
    """`remappings` are those that the commands share, so that a name means the same to us."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(isolated_domain())
        processes = stack.enter_context(NodeProcesses(commands, stack.enter_context(log.open("w"))))
        context = rclpy.Context()
        rules = [word for pair in remappings.items() for word in ("-r", ":=".join(pair))]
        try:
            context.init(args=["--ros-args", *rules], initialize_logging=False)
        except RuntimeError as error:
            raise InputError(f"a remapping cannot be used: {error}") from error
        stack.callback(context.shutdown)
        node = Node("replay", context=context, enable_rosout=False, start_parameter_services=False)
        stack.callback(node.destroy_node)
        yield stack.enter_context(contextlib.closing(RunningGraph(node, processes, log)))
