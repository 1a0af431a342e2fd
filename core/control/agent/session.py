"""Decides where to stop, and tells the debugger."""

from __future__ import annotations

import _thread
import sys
from posix import getpid

from .debugger import MAILBOX_SIZE, PROTOCOL, Debugger
from .evaluation import evaluate
from .monitoring import Monitoring
from .places import Place, lines_of
from .raises import Raises
from .signals import OWN_FILE, reraise_if_from_signal_handler
from .steps import Step
from .texts import describe, fill_in
from .tracing import Tracing
from .variables import visible_in
from .watchers import Watchers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

LEFT_USERS_CODE = (
    "This thread has left your code. The program runs on until the thread comes back to it."
)
MOST_PLANS = 20_000
SECONDS_BETWEEN_TRIES = 0.1
MOST_TRIES = 20


class Plan:
    """The breakpoints in one code object."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # which keeps its id its own
        self.at_line: dict[int, list[Place]] = {}
        self.at_start: list[Place] = []
        self.wanted = False


class Session:
    protocol = PROTOCOL

    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self.pid = getpid()
        self.lock = vars(_thread)["RLock"]()
        self.changes: list[Callable[[], None]] = []  # to the hooks, which wait for that lock
        self.inside: set[int] = set()  # threads whose lines run for pyext, and not for the program
        self.attachment = 0
        self.version = 0
        self.places: list[Place] = []
        self.plans: dict[int, Plan] = {}
        self.fresh: set[int] = set()  # frames with a breakpoint at their first line
        self.said: set[tuple[int, str]] = set()
        self.step: Step | None = None
        self.logs: dict[int, str] = {}  # the text of each place that is a log point
        self.hit_rules: dict[int, tuple[int, int, int]] = {}  # see control/hit_rule.h
        self.hits: dict[int, int] = {}  # of the places that have one
        self.raises: Raises | None = None
        self.watchers = Watchers(self)
        self.request: dict[str, Any] | None = None  # of py-eval
        self.stop_lock = vars(_thread)["RLock"]()
        self.asleep = False
        self.hooks = Monitoring(self) if sys.version_info >= (3, 12) else Tracing(self)

    def tell(self, kind: str, numbers: str = "", text: str = "", traceback: object = None) -> None:
        """Sends a message, and does as the answer says. With no answer, it removes all hooks."""
        known = self.attachment, self.version
        mailbox = bytearray(MAILBOX_SIZE)
        gone = False
        try:
            gone = not self.debugger.ask(kind, numbers, text, mailbox, self.is_active, traceback)
        finally:  # The debugger counts on its answer, also if a signal handler raises meanwhile.
            if gone:
                self.change(lambda: self.leave(known))
            elif mailbox[0]:
                self.change(lambda: self.configure(*eval(bytes(mailbox[: mailbox.index(0)]), {})))

    def stop(
        self, kind: str, numbers: str, text: str = "", traceback: list[Any] | None = None
    ) -> None:
        """Sends a message at which the user may get the prompt, and serves py-eval from there.

        `traceback` has frames that have ended, each with its line, to be shown as the thread's own.
        """
        lock, thread, served = self.take_stop_lock(), _thread.get_ident(), None
        kept: dict[int, object] = {}  # results that an editor may still look into
        try:
            while True:
                self.tell(kind, numbers, text, traceback)
                request = self.request
                if not request or request["thread"] != thread or request["serial"] == served:
                    return
                stack = self.stack(sys._getframe()) + [frame for frame, _ in traceback or ()]
                self.inside.add(thread)
                try:
                    outcome, text = evaluate(request, stack, kept)
                finally:
                    self.inside.discard(thread)
                served = request["serial"]
                kind, numbers = "value", f"{served} {outcome}"
        finally:
            lock.release()

    def take_stop_lock(self) -> Any:
        """Other threads run during an evaluation. Their stops wait until the user goes on."""
        self.renew_locks_after_fork()
        lock, tries = self.stop_lock, 0
        while not lock.acquire(timeout=SECONDS_BETWEEN_TRIES):
            tries = 0 if self.request and not sys.is_finalizing() else tries + 1
            # The owner may never release it, as when Python shuts down.
            if tries >= MOST_TRIES and lock is self.stop_lock:
                self.stop_lock = vars(_thread)["RLock"]()
            lock = self.stop_lock
        return lock

    def is_inside(self) -> bool:
        return bool(self.inside) and _thread.get_ident() in self.inside

    def is_active(self) -> bool:
        return self.needs_hooks() or bool(self.watchers.wanted)

    def needs_hooks(self) -> bool:
        return bool(self.places or self.step or self.raises or self.request)

    def renew_locks_after_fork(self) -> None:
        """The thread that held one at the fork is not here."""
        if self.pid != getpid():
            self.pid, self.changes, self.request = getpid(), [], None
            self.lock, self.stop_lock = vars(_thread)["RLock"](), vars(_thread)["RLock"]()

    def check_in(self) -> None:
        """The stub calls this, when the debugger has news or may have gone."""
        thread = _thread.get_ident()
        if thread in self.inside:
            self.tell("check")
            return
        self.inside.add(thread)
        try:
            self.tell("check")
        finally:
            self.inside.discard(thread)

    def change(self, action: Callable[[], None]) -> None:
        """Changes to the hooks run one at a time, also when one leads to another."""
        self.renew_locks_after_fork()
        if self.lock._is_owned():
            self.changes.append(action)
            return
        with self.lock:
            self.changes.append(action)
            while self.changes:
                self.changes.pop(0)()

    def leave(self, known: tuple[int, int]) -> None:
        if known == (self.attachment, self.version):  # Else another thread has heard news since.
            self.places, self.plans, self.step, self.asleep = [], {}, None, False
            self.raises = self.request = None
            self.watchers.wanted = []
            self.update_hooks()

    def update_hooks(self) -> None:
        try:
            self.hooks.update()
            self.watchers.update()
        except Exception as error:
            reraise_if_from_signal_handler(error)
            if self.is_active():
                self.tell("failed", text=str(error))
        if not self.is_active() and vars(sys).get("_pyext") is self:
            del vars(sys)["_pyext"]

    def configure(self, attachment: int, version: int, settings: dict[str, Any]) -> None:
        if attachment == self.attachment and version <= self.version:
            return
        # This one may have left, and another have come, while a thread still had a message to send.
        current = vars(sys).setdefault("_pyext", self)
        if current is not self:
            self.leave((self.attachment, self.version))
            current.change(lambda: current.configure(attachment, version, settings))
            return
        if attachment != self.attachment:
            self.said.clear()
            self.places, self.plans, self.step = [], {}, None
        self.attachment, self.version = attachment, version
        self.apply(settings)

    def apply(self, settings: dict[str, Any]) -> None:
        wanted = settings.get("places", [])
        if wanted != [(p.number, p.name, p.line, p.condition) for p in self.places]:
            self.places, self.plans = [Place(*each) for each in wanted], {}
        self.hit_rules = settings.get("hit_rules", {})
        self.logs, self.request = settings.get("logs", {}), settings.get("eval")
        self.raises = Raises(self, settings["raises"]) if "raises" in settings else None
        self.watchers.wanted = settings.get("watches", [])
        step = settings.get("step")
        if not step:
            self.step = None
        elif not self.step or self.step.serial != step["serial"]:
            self.step = Step(step, self.stack(sys._current_frames().get(step["thread"])))
        if self.step and self.step.calls:
            self.step.calls.set_libraries(settings["step"]["calls"]["libraries"])
        self.asleep = settings.get("asleep", False)
        self.update_hooks()

    @staticmethod
    def stack(frame: FrameType | None) -> list[FrameType]:
        """Outermost first, without pyext's own."""
        frames = []
        while frame:
            if frame.f_code.co_filename != OWN_FILE:
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]

    def running(self) -> list[FrameType]:
        return [frame for top in sys._current_frames().values() for frame in self.stack(top)]

    def say_once(self, kind: str, place: Place, text: str, line: int = 0) -> None:
        if (place.number, f"{text}:{line}") not in self.said:
            self.said.add((place.number, f"{text}:{line}"))
            self.tell(kind, f"{place.number} {line}", text)

    def plan(self, frame: FrameType) -> Plan:
        return self.plan_of(frame.f_code, frame.f_globals)

    def plan_of(self, code: CodeType, names: dict[str, object]) -> Plan:
        plans = self.plans
        plan = plans.get(id(code))
        if plan:
            return plan
        if len(plans) > MOST_PLANS:  # which would keep generated code alive
            plans.clear()
        self.hooks.on_new_code()
        plan = Plan(code)
        for place in self.places:
            try:
                self.add_to(plan, place, names)
            except RecursionError:
                raise
            except Exception as error:
                reraise_if_from_signal_handler(error)
                self.say_once(
                    "notice",
                    place,
                    f"Breakpoint {place.number} may be missed in {code.co_filename}: {error!r}",
                )
        plan.wanted = bool(plan.at_line or plan.at_start)
        return plans.setdefault(id(code), plan)

    def add_to(self, plan: Plan, place: Place, names: dict[str, object]) -> None:
        code = plan.code
        if not place.line and place.is_function(code, names):
            plan.at_start.append(place)
            self.say_once("bound", place, code.co_filename, code.co_firstlineno)
        elif place.line and place.in_file(code.co_filename):
            line = place.line_in(code)
            self.say_once("bound", place, code.co_filename, line)
            if line in lines_of(code):
                plan.at_line.setdefault(line, []).append(place)

    def look_for_debugger(self) -> None:
        if self.debugger.is_in_doubt():
            self.tell("check")

    def on_start(self, frame: FrameType) -> None:
        if self.plan(frame).at_start and not self.is_inside():
            self.fresh.add(id(frame))

    def on_line(self, frame: FrameType, line: int) -> None:
        if self.is_inside():
            return
        self.look_for_debugger()
        plan = self.plan(frame)
        places = plan.at_line.get(line, [])
        if id(frame) in self.fresh:
            self.fresh.discard(id(frame))
            places = places + plan.at_start
        if places and self.step and self.step.is_still_on_its_line(frame):
            places = [each for each in places if each.number in self.logs]
        numbers, problem = [], ""
        for place in places:
            failure = ""
            try:
                if place.condition and not eval(place.condition, visible_in(frame)):
                    continue
            except (Exception, SystemExit) as error:
                reraise_if_from_signal_handler(error)
                failure = describe(error)
            if not failure and not self.count_hit(place.number):
                continue
            template = self.logs.get(place.number)
            if template is None:
                numbers.append(str(place.number))
                problem = failure or problem
            else:
                self.tell(
                    "log", f"{place.number} {bool(failure):d}", failure or fill_in(template, frame)
                )
        step = self.step
        if step and step.stops_at_line(frame):
            numbers.append(f"step{step.serial}")
        if numbers:
            self.stop("line", " ".join(numbers), problem)
            self.report_calls(frame)  # A step may have begun at this very instruction.

    def count_hit(self, number: int) -> bool:
        """Returns whether the breakpoint acts at this hit. To ask the debugger would be slow."""
        if number not in self.hit_rules:
            return True
        first, last, period = self.hit_rules[number]
        hit = self.hits[number] = self.hits.get(number, 0) + 1
        return first <= hit <= last and hit % period == 0

    def on_instruction(self, frame: FrameType) -> bool:
        """Returns whether the instruction could matter another time."""
        step = self.step
        if not step or self.is_inside():
            return bool(step)
        matters = step.may_arrive_in(frame)
        if step.has_arrived(frame):
            self.stop("line", f"step{step.serial}")
        return self.report_calls(frame) or matters

    def report_calls(self, frame: FrameType) -> bool:
        """Names the native objects that the next instruction may call. False if it calls none."""
        step = self.step
        operation = step and step.calls and step.calls.operation_at(frame)
        if not step or not step.calls or not operation:
            return False
        if not step.watches_calls_in(frame):
            return True
        if step.calls.is_out_of_date():
            self.tell("call", f"step{step.serial}", "")
            return self.report_calls(frame)
        is_users = step.is_users(frame)
        try:
            found = step.calls.find(frame, operation, is_users=is_users)
        except OSError as error:
            reraise_if_from_signal_handler(error)
            step.calls = None
            self.tell("notice", text=f"This step cannot see calls of native code: {error}")
            return False
        if found:
            self.tell("call", f"step{step.serial} {is_users:d} {found[0]}", found[1])
        return True

    def on_exception(self, frame: FrameType, exception: BaseException, traceback: object) -> None:
        try:
            self.look_for_debugger()
            raises = self.raises  # Another thread may take it away at any moment.
            if raises and not self.is_inside():
                raises.on_exception(frame, exception, traceback)
        except RecursionError:  # There is no room to look at it. The program must get its own.
            return

    def on_leave(self, frame: FrameType, value: object, *, suspends: bool) -> None:
        step = self.step
        if step and step.leave(frame, value, suspends=suspends):
            self.change(self.update_hooks)
            if not step.frame and step.rules is not None and frame.f_code.co_name != "<module>":
                self.tell("notice", text=LEFT_USERS_CODE)


def install() -> None:
    present = vars(sys).get("_pyext")
    # An agent of another release gets no answers, and so takes its own hooks off.
    if present and getattr(present, "protocol", "") != PROTOCOL:
        vars(sys).pop("_pyext", None)
    vars(sys).setdefault("_pyext", Session(Debugger())).check_in()
