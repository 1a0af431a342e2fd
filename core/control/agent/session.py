"""Decides where to stop, and tells the debugger."""

from __future__ import annotations

import _thread
import sys
from posix import getpid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    from .debugger import Debugger
    from .monitoring import Monitoring
    from .places import Place, lines_of
    from .signals import OWN_FILE, reraise_if_from_signal_handler
    from .tracing import Tracing
    from .variables import visible_in

COROUTINE = 0x80
MOST_PLANS = 20_000


class Plan:
    """The breakpoints in one code object."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # which keeps its id its own
        self.at_line: dict[int, list[Place]] = {}
        self.at_start: list[Place] = []
        self.wanted = False


class Session:
    def __init__(self) -> None:
        self.debugger = Debugger()
        self.pid = getpid()
        self.lock = vars(_thread)["RLock"]()
        self.changes: list[Callable[[], None]] = []  # to the hooks, which wait for that lock
        self.inside: set[int] = set()  # threads that run check_in, whose lines are not the user's
        self.attachment = 0
        self.version = 0
        self.places: list[Place] = []
        self.plans: dict[int, Plan] = {}
        self.fresh: set[int] = set()  # frames with a breakpoint at their first line
        self.said: set[tuple[int, str]] = set()
        self.mode = ""  # "step", "next", "finish", or "arrive" once the frame has been left
        self.thread = 0
        self.asleep = False
        self.frame: FrameType | None = None
        self.hooks = Monitoring(self) if sys.version_info >= (3, 12) else Tracing(self)

    def tell(self, kind: str, numbers: str = "", text: str = "") -> None:
        """Sends a message, and does as the answer says. With no answer, it removes all hooks."""
        known = self.attachment, self.version
        mailbox = bytearray(1 << 16)
        gone = False
        try:
            gone = not self.debugger.ask(kind, numbers, text, mailbox, self.is_active)
        finally:  # The debugger counts on its answer, also if a signal handler raises meanwhile.
            if gone:
                self.change(lambda: self.leave(known))
            elif mailbox[0]:
                self.change(lambda: self.configure(*eval(bytes(mailbox[: mailbox.index(0)]), {})))

    def is_active(self) -> bool:
        return bool(self.places or self.mode)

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
        if self.pid != getpid():  # The thread that held the lock at a fork is not here.
            self.pid, self.lock, self.changes = getpid(), vars(_thread)["RLock"](), []
        if self.lock._is_owned():
            self.changes.append(action)
            return
        with self.lock:
            self.changes.append(action)
            while self.changes:
                self.changes.pop(0)()

    def leave(self, known: tuple[int, int]) -> None:
        if known == (self.attachment, self.version):  # Else another thread has heard news since.
            self.places, self.plans, self.mode, self.frame, self.asleep = [], {}, "", None, False
            self.update_hooks()

    def update_hooks(self) -> None:
        try:
            self.hooks.update()
        except Exception as error:
            reraise_if_from_signal_handler(error)
            if self.is_active():
                self.tell("failed", text=str(error))
        if not self.is_active() and vars(sys).get("_pyext") is self:
            del vars(sys)["_pyext"]

    def configure(self, attachment: int, version: int, *settings: Any) -> None:
        if attachment == self.attachment and version <= self.version:
            return
        # This one may have left, and another have come, while a thread still had a message to send.
        current = vars(sys).setdefault("_pyext", self)
        if current is not self:
            self.leave((self.attachment, self.version))
            current.change(lambda: current.configure(attachment, version, *settings))
            return
        if attachment != self.attachment:
            self.said.clear()
            self.places, self.plans = [], {}
        self.attachment, self.version = attachment, version
        self.apply(*settings)

    def apply(self, places: list[Any], mode: str, thread: int, depth: int, asleep: int) -> None:
        wanted = [
            (n, bytes.fromhex(name).decode(), line, bytes.fromhex(test).decode())
            for n, name, line, test in places
        ]
        if wanted != [(p.number, p.name, p.line, p.condition) for p in self.places]:
            self.places, self.plans = [Place(*each) for each in wanted], {}
        stack = self.stack(sys._current_frames().get(thread))
        self.debugger.walks = mode == "walk"
        self.mode = "next" if mode == "walk" else mode
        self.thread, self.asleep = thread, bool(asleep)
        self.frame = stack[min(depth, len(stack) - 1)] if mode and stack else None
        if mode and self.frame is None:
            self.mode = "step"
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

    def steps_in(self, frame: FrameType) -> bool:
        if self.mode == "step":
            return _thread.get_ident() == self.thread and frame.f_code.co_filename != OWN_FILE
        return frame is self.frame

    def look_for_debugger(self) -> None:
        if self.debugger.is_in_doubt():
            self.tell("check")

    def on_start(self, frame: FrameType) -> None:
        if self.plan(frame).at_start:
            self.fresh.add(id(frame))

    def on_line(self, frame: FrameType, line: int) -> None:
        if self.inside and _thread.get_ident() in self.inside:
            return
        self.look_for_debugger()
        plan = self.plan(frame)
        places = plan.at_line.get(line, [])
        if id(frame) in self.fresh:
            self.fresh.discard(id(frame))
            places = places + plan.at_start
        numbers, problem = [], ""
        for place in places:
            try:
                if place.condition and not eval(place.condition, visible_in(frame)):
                    continue
            except (Exception, SystemExit) as error:
                reraise_if_from_signal_handler(error)
                problem = f"{type(error).__name__}: {error}"
            numbers.append(str(place.number))
        if self.mode in ("step", "next", "arrive") and self.steps_in(frame):
            numbers.append("step")
        if numbers:
            self.tell("line", " ".join(numbers), problem)

    def on_instruction(self, frame: FrameType) -> None:
        if self.mode == "arrive" and frame is self.frame and frame.f_lineno:
            self.tell("line", "step")

    def on_leave(self, frame: FrameType, *, suspends: bool) -> None:
        """A step stays with a coroutine that waits, and otherwise goes on in the caller."""
        if (
            frame is not self.frame
            or self.mode == "step"
            or (suspends and frame.f_code.co_flags & COROUTINE)
        ):
            return
        self.frame = frame.f_back
        self.mode = "arrive" if self.mode == "finish" else self.mode
        if self.frame is None:
            self.mode = "step"
        self.change(self.update_hooks)


def install() -> None:
    present = vars(sys).get("_pyext")
    if present and not hasattr(present, "check_in"):  # The first release has left it.
        vars(sys).pop("_pyext", None)
    vars(sys).setdefault("_pyext", Session()).check_in()
