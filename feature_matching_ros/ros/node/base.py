"""The base of every node: settings, typed topics, and what happens around each frame."""

import functools
import itertools
import threading
import time
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from rclpy.node import Node
from std_msgs.msg import Header
from std_srvs.srv import Empty

from feature_matching_ros.ros.messages.topics import Output, Topic, Value, header_of, seconds
from feature_matching_ros.ros.node.health import Health
from feature_matching_ros.ros.node.inputs import Input, Source
from feature_matching_ros.ros.node.intra_process import SHARED_RESULTS, Result
from feature_matching_ros.ros.node.parameters import Parameters, SomeSettings
from feature_matching_ros.ros.node.reporting import DiagnosticsPublisher, StatusPublisher
from feature_matching_ros.ros.node.settings import NodeSettings
from feature_matching_ros.ros.node.stamps import Jump, StampOrder
from feature_matching_ros.ros.node.status import DROPPED, SKIPPED
from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.settings import Settings

SILENCE_S = 2.5
MIN_DEPTH = 5
SIDE_DEPTH = 100


class PerceptionNode(Node):  # type: ignore[misc]
    """Subscriptions open after the constructor has ended, so kernels are compiled by then.

    A callback that raises InputError skips its frame: the cause is logged and published.
    """

    # Every kind of settings that the node declares, so that they are known before it starts.
    SETTINGS: ClassVar[tuple[type[Settings], ...]] = ()
    own_arguments: Sequence[str] = ()  # ROS arguments besides the process's; set before `__init__`

    def __init__(self, name: str) -> None:
        super().__init__(name, cli_args=list(self.own_arguments))
        self.inputs: list[Input] = []
        self._side_inputs: list[Input] = []
        self.outputs: list[Output[Any]] = []
        self.checks: list[Callable[[], None]] = []  # called a few times a second
        self.on_destroy: list[Callable[[], None]] = []
        self.diagnostic_values: Callable[[], Mapping[str, str]] = dict  # added to /diagnostics
        self.frame_stamp: float | None = None  # of the present frame, or the last one
        self.has_local_messages = False
        self.has_spare_time = False  # its thread has lately been idle for much of the time
        self.thread_id = 0  # of the thread that serves the node
        self.full_name = f"{self.get_namespace().rstrip('/')}/{self.get_name()}"
        self.health = Health(self.full_name, self.get_logger().warning)
        self.parameters = Parameters(self, self._apply_settings)
        self.node_settings = self.parameters.declare(NodeSettings)
        # From the clock, so that a restarted node does not repeat one.
        self._epochs = itertools.count(time.time_ns() // 10**6)
        self.epoch = next(self._epochs)
        self.diagnostics = DiagnosticsPublisher(self)
        self._status = StatusPublisher(self)
        self._outcome: tuple[str, str, dict[str, object]] = ("ok", "", {})
        self._is_handling_message = False
        self._wake_up = self.create_guard_condition(lambda: None)
        self._stamp_at_check: float | None = None
        self._uses_sim_time = False
        self.create_service(Empty, "~/reset", self._on_reset)

    def declare_settings(self, kind: type[SomeSettings]) -> SomeSettings:
        """Makes a parameter of each field.

        A live change replaces these settings in each attribute of the node that is one, or that
        has one as its `.settings`. `self.parameters[kind]` is always current too.
        """
        if kind not in self.SETTINGS:
            raise TypeError(f"{kind.__name__} is missing from {type(self).__name__}.SETTINGS")
        return self.parameters.declare(kind)

    def advertise(self, topic: Topic[Value]) -> Output[Value]:
        self.outputs.append(output := Output(self, topic, self.depth))
        return output

    def listen(
        self,
        topic: Topic[Value],
        callback: Callable[[Header, Value], None],
        *,
        required: bool = True,
        every: bool = False,
        sparse: bool = False,
        when: Callable[[], bool] | None = None,
    ) -> None:
        """Takes the node's frames from a topic: each gets a status, and stamps only go forward.

        The newest frame wins, unless `every` is needed. Silence is warned of if it is `required`.
        Gaps in a `sparse` topic reset nothing. With `when`, it subscribes only while that holds.
        """
        if topic.message_type is None:
            return
        order = StampOrder(sparse)

        def on_ready() -> None:
            if not (messages := source.take()):
                return
            self._serve(self._side_inputs)  # only now has all that was sent before them arrived
            self.health.count_drops(source.take_overrun())
            overtaken = 0 if every else self.overtaken(len(messages))
            for index, message in enumerate(messages):
                header = header_of(message)
                if index < overtaken:
                    self.drop(header)
                else:
                    work = functools.partial(self._deliver, topic, message, callback)
                    self.process(header, work, order)

        depth = SIDE_DEPTH if every else self.depth
        source = Input(self, [self.source_of(topic)], on_ready, depth=depth, when=when)
        self.inputs.append(source)
        if required:
            self.checks.append(lambda: self._check_silence(source))

    def subscribe(
        self,
        topic: Topic[Value],
        callback: Callable[[Header, Value], None],
        *,
        best_effort: bool = False,
        when: Callable[[], bool] | None = None,
    ) -> None:
        """Takes each message of a side topic, before any frame that waits with it.

        They get no status and their stamps never reset the node. A bad one is named and skipped.
        Over a lossy link, `best_effort` keeps a lost message from holding back fresh ones.
        """
        if topic.message_type is None:
            return

        def on_ready() -> None:
            for message in source.take():
                self._handle_message(functools.partial(self._deliver, topic, message, callback))

        sources = [self.source_of(topic)]
        source = Input(
            self,
            sources,
            on_ready,
            depth=SIDE_DEPTH,
            latched=topic.latched,
            best_effort=best_effort,
            when=when,
        )
        self.inputs.insert(0, source)
        self._side_inputs.insert(0, source)

    def report(self, state: str, cause: str = "", **values: object) -> None:
        """Says how the present frame went, if not just "ok". A cause makes it a warning."""
        self._outcome = state, cause, self._outcome[2] | values

    def warn(self, cause: str) -> None:
        """Logs a warning, throttled, and shows it in `/diagnostics` for a few seconds.

        One that a message gave rise to is also in the next status.
        """
        self.health.warn(cause)
        if self._is_handling_message:
            self._status.add_warning(cause)

    def once(self, key: Hashable, message: bytes, compute: Callable[[], Result]) -> Result:
        """Shares a result among composed nodes. It may depend only on `key` and `message`."""
        return SHARED_RESULTS.get(self, key, message, compute)

    def wake(self) -> None:
        """Makes the node's thread call `serve_inputs`, for a message from this process."""
        self.has_local_messages = True
        if self.thread_id != threading.get_ident():
            self._wake_up.trigger()

    def serve_inputs(self) -> None:
        """Those of frames are all read, as an earlier frame may have come through DDS."""
        self.has_local_messages = False
        sides = self._side_inputs
        self._serve(each for each in self.inputs if each.local_queue.messages or each not in sides)

    def reset(self) -> None:
        """Override to clear the state. Called by `~/reset`, and when the stamps jump back."""

    def resume_after_gap(self) -> None:
        """Called when the stamps jump forward."""
        self.reset()

    def begin_epoch(self) -> None:
        """Makes known that what follows does not continue what went before."""
        self.epoch = next(self._epochs)

    @property
    def queue_size(self) -> int:
        """How many frames may wait. Older ones are dropped."""
        return self.node_settings.queue_size

    def overtaken(self, waiting: int) -> int:
        """How many of the waiting frames to drop. One that is only briefly late is caught up on."""
        excess = max(0, waiting - self.queue_size)
        return 0 if excess == 1 and self.has_spare_time else excess

    @property
    def depth(self) -> int:
        return max(MIN_DEPTH, self.node_settings.queue_size)

    def source_of(self, topic: Topic[Any]) -> Source:
        return Source.named(self, topic.name, topic.message_type)

    def process(self, header: Header, work: Callable[[], None], order: StampOrder) -> None:
        """Does one frame's work, and publishes its status whatever happens."""
        started, stamp = time.perf_counter(), seconds(header)
        counts = [output.published for output in self.outputs]
        self._outcome, self.frame_stamp = ("ok", "", {}), stamp

        def admit_and_work() -> None:
            gap_s = stamp - (order.last or 0.0)
            self._follow_jump(order.admit(stamp, self.node_settings.max_gap_s), gap_s)
            work()

        failure = self._handle_message(admit_and_work)
        state, cause, values = (SKIPPED, failure, {}) if failure else self._outcome
        if cause and not failure:
            self.warn(cause)
        milliseconds = 1000 * (time.perf_counter() - started)
        now = self.now_s()
        self.health.count_frame(state, milliseconds, now - stamp if now else None)
        if self._status.output.wanted:
            pairs = zip(self.outputs, counts, strict=False)
            names = [output.topic.name for output, count in pairs if output.published > count]
            self._status.publish(header, state, cause, milliseconds, names, values)
        self._status.forget_warnings()

    def skip(self, header: Header, cause: str) -> None:
        """Accounts for a frame that cannot be worked on."""
        self.health.count_frame(SKIPPED, 0.0, None)
        self._status.publish(header, SKIPPED, cause)

    def drop(self, header: Header) -> None:
        self.health.count_drops(1)
        self._status.publish(header, DROPPED, "a newer frame was waiting")

    def attempt(self, work: Callable[[], object]) -> str:
        """Does the work. If that fails, warns of the cause and returns it."""
        try:
            work()
        except InputError as error:
            cause = str(error)
        except Exception as error:  # a fault of ours must not stop a moving vehicle's other frames
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"internal error: {error!r} at {place.filename}:{place.lineno}"
        else:
            return ""
        self.warn(cause)
        return cause

    def is_silent(self, source: Input) -> bool:
        """Whether messages are overdue. They are not while a bag is paused."""
        if not source.subscription or time.monotonic() - source.received_at < SILENCE_S:
            return False
        if self._uses_sim_time and source.received and self.frame_stamp is not None:
            return self.now_s() - self.frame_stamp > SILENCE_S
        return True

    def housekeeping(self) -> bool:
        """Follows the publishers, runs the checks, and publishes `/diagnostics`.

        Returns whether the node is steady: frames have come, and no connection has changed.
        """
        has_frames = self.frame_stamp != self._stamp_at_check
        self._stamp_at_check = self.frame_stamp
        self._uses_sim_time = self.get_parameter("use_sim_time").value
        # Counted before connecting, since an input may open only once an output has a subscriber.
        outputs = (*self.outputs, self._status.output)
        counts = {out.publisher.topic_name: out.subscribers for out in outputs if out.publisher}
        for source in self.inputs:
            self.attempt(source.connect)
        for check in self.checks:
            self.attempt(check)
        has_changed = self.diagnostics.update(counts)
        return has_frames and not has_changed

    def destroy_node(self) -> None:
        for work in self.on_destroy:
            self.attempt(work)
        super().destroy_node()

    def now_s(self) -> float:
        """ROS time in seconds; zero until a simulated clock has been received."""
        return 1e-9 * self.get_clock().now().nanoseconds if self._uses_sim_time else time.time()

    def _serve(self, sources: Iterable[Input]) -> None:
        for source in sources:
            if source.on_ready:
                self.attempt(source.on_ready)

    def _deliver(
        self, topic: Topic[Value], message: bytes, callback: Callable[[Header, Value], None]
    ) -> None:
        try:
            header, value = topic.decode(message)
        except InputError as error:
            raise InputError(f"{topic.name}: {error}") from error
        callback(header, value)

    def _handle_message(self, work: Callable[[], None]) -> str:
        self._is_handling_message = True
        failure = self.attempt(work)
        self._is_handling_message = False
        return failure

    def _follow_jump(self, jump: Jump, gap_s: float) -> None:
        if jump is not Jump.NONE:
            cause = "the stamps jumped back" if jump is Jump.BACK else f"no frame for {gap_s:.1f} s"
            self.warn(f"{cause}: starting afresh")
            self.begin_epoch()
            (self.reset if jump is Jump.BACK else self.resume_after_gap)()

    def _check_silence(self, source: Input) -> None:
        if self.is_silent(source):
            topic = source.source.topic
            if not source.has_publisher:
                self.warn(f"nothing publishes {topic}")
            elif source.received:
                self.warn(f"{topic} has fallen silent: its publisher is stuck or has no input")
            else:
                self.warn(f"nothing has arrived on {topic} yet")

    def _apply_settings(self, settings: Settings) -> None:
        for name, member in list(vars(self).items()):
            if type(member) is type(settings):
                setattr(self, name, settings)
            elif type(getattr(member, "settings", None)) is type(settings):
                member.settings = settings

    def _on_reset(self, _: Empty.Request, response: Empty.Response) -> Empty.Response:
        self.begin_epoch()
        self.attempt(self.reset)
        return response
