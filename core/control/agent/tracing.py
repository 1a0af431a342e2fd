"""The hooks of Python 3.11 and earlier.

A profile function sees each call and return. It sets a trace function only for a frame that has a
breakpoint or a step, and passes every event on, so coverage and pdb keep theirs.
"""

from __future__ import annotations

import _weakref
import sys
from posix import getpid

from .modules import c_api, c_module, monotonic, partial
from .places import RESUME
from .sleep import Sleep
from .time_limit import TimeLimit
from .variables import ALWAYS_WRITES_BACK, refresher_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .session import Session

# Up to Python 3.11, a function that does nothing ends with this instruction.
RETURN_VALUE = (lambda: None).__code__.co_code[-2]
REPLACED = (
    "A profiler has replaced pyext's hook, so this thread misses Python breakpoints. "
    "`py-break --enable` puts it back."
)


class FrameHook:
    def __init__(self, tracing: Tracing, frame: FrameType) -> None:
        self.tracing, self.session = tracing, tracing.session
        self.other = frame.f_trace
        self.raised = False

    def __call__(self, frame: FrameType, event: str, value: Any) -> Any:
        _refresher = refresher_for(frame, self.other)
        if self.other and event != "opcode":
            self.other = self.other(frame, event, value) or self.other
        if event == "opcode":
            self.session.on_instruction(frame)
        elif event == "line":
            self.raised = False
            self.session.on_line(frame, frame.f_lineno)
        elif event == "exception":
            self.raised = value[0] is not StopIteration
            if self.session.raises:
                self.session.on_exception(frame, value[1], value[2])
        elif event == "return":
            here = frame.f_code.co_code[frame.f_lasti]
            ends = self.raised or here == RETURN_VALUE
            self.session.on_leave(frame, value, suspends=not ends)
            frame.f_trace_lines = True  # A generator may go on under another debugger.
            raises = self.session.raises
            if raises and here != RETURN_VALUE:
                raises.await_excepthook(frame)
        # CPython makes the result the frame's hook.
        return self if self.tracing.active else self.other


class ThreadHooks:
    def __init__(self, tracing: Tracing, other_profile: Any, other_trace: Any) -> None:
        self.tracing, self.session, self.sleep = tracing, tracing.session, tracing.sleep
        self.other_profile, self.other_trace = other_profile, other_trace
        self.holds_trace = False
        self.guard: Any = None
        self.pid = 0

    def for_setprofile(self) -> Any:
        """Tells the user if the program puts another function in its place."""
        hook = self.profile
        self.guard, self.pid = _weakref.ref(hook, self.on_dropped), getpid()
        return hook

    def on_dropped(self, guard: object) -> None:
        if self.pid != getpid():  # A forked child drops the hooks of the other threads.
            return
        caller = sys._getframe().f_back
        if guard is not self.guard or sys.is_finalizing() or not caller:
            return
        # A thread that got this hook as it started replaces it with `start_thread`.
        if caller.f_globals.get("_profile_hook") != self.tracing.start_thread:
            self.session.tell("notice", text=REPLACED)

    def trace(self, frame: FrameType, event: str, value: object) -> Any:
        _refresher = ALWAYS_WRITES_BACK and refresher_for(frame, self.other_trace)
        if not self.guard or not self.guard():  # There is no profile function to do this.
            self.session.look_for_debugger()
            if not self.tracing.active:
                self.session.change(self.tracing.retire)
        return self.other_trace and self.other_trace(frame, event, value)

    def profile(self, frame: FrameType, event: str, value: object) -> None:
        _refresher = ALWAYS_WRITES_BACK and refresher_for(frame, self.other_profile)
        if callable(self.other_profile):
            self.other_profile(frame, event, value)
        session, running = self.session, frame.f_back if event == "return" else frame
        if event == "c_call" or not running or (session.inside and session.is_inside()):
            return
        if monotonic() > session.debugger.next_look:
            session.look_for_debugger()
        plan = session.plans.get(id(running.f_code)) or session.plan(running)
        step, raises = session.step, session.raises
        if plan.wanted or (step and step.follows(running)) or (raises and raises.follows(running)):
            if event == "call" and is_starting(frame):
                session.on_start(frame)
            self.tracing.hook(running)
            if sys.gettrace() != self.trace:
                self.other_trace = sys.gettrace()
                sys.settrace(self.trace)
            self.holds_trace = True
        elif self.holds_trace:
            self.holds_trace = False
            if sys.gettrace() == self.trace:
                sys.settrace(self.other_trace)
        elif self.tracing.active:
            self.sleep.left -= 1
            if self.sleep.left <= 0:
                self.sleep.consider(self.other_profile)
        if not self.tracing.active:
            session.change(self.tracing.retire)


def hooks_behind(function: object) -> ThreadHooks | None:
    owner = getattr(function, "__self__", None)
    return owner if isinstance(owner, ThreadHooks) else None


def is_starting(frame: FrameType) -> bool:
    """And not a generator that goes on."""
    here = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return frame.f_lasti < 0 or here == bytes([RESUME or 0, 0])


def in_this_thread(*calls: Any) -> list[Any]:
    return [function(*arguments) for function, *arguments in calls]


def in_every_thread(change: Callable[[Any], None]) -> None:
    """Hooks belong to a thread state. No bytecode may run while another's is swapped in."""
    itertools = c_module("itertools")
    chain, repeat, takewhile = itertools.chain, itertools.repeat, itertools.takewhile
    swap, own = c_api("PyThreadState_Swap", 1), c_api("PyThreadState_Get", 0)()
    interpreter = c_api("PyInterpreterState_Head", 0)()
    first = partial(c_api("PyInterpreterState_ThreadHead", 1), interpreter)
    following = c_api("PyThreadState_Next", 1)

    def listing(states: list[Any]) -> list[Any]:
        """Steps that fill it, with no bytecode at which a thread could end."""
        head = map(partial.__call__, [first])
        return [
            partial(states.extend, head),
            partial(states.extend, takewhile(bool, map(following, states))),
        ]

    def call_in(state: int, *calls: Any) -> list[Any]:
        steps = {
            state: [partial(swap, state), *(partial(*each) for each in calls), partial(swap, own)]
        }
        alive: list[int] = []
        if_alive = chain.from_iterable(map(steps.get, alive, repeat([])))
        return list(map(partial.__call__, chain(listing(alive), if_alive)))[3:-1] or [None] * len(
            calls
        )

    states: list[int] = []
    list(map(partial.__call__, listing(states)))
    for state in states:
        change(partial(call_in, state))


class Tracing:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.threading: Any = None  # the module, once the program has imported it
        self.other_start: Any = None
        self.sleep = Sleep(session)
        self.active = False

    def hook(self, frame: FrameType) -> None:
        hook = frame.f_trace
        if not isinstance(hook, FrameHook):
            hook = frame.f_trace = FrameHook(self, frame)
        step = self.session.step
        frame.f_trace_lines = bool(step or hook.other or self.session.plan(frame).wanted)
        frame.f_trace_opcodes = bool(step and step.needs_instructions(frame))

    def start_thread(self, frame: FrameType, event: str, value: object) -> None:
        _refresher = ALWAYS_WRITES_BACK and refresher_for(frame, self.other_start)
        hooks = ThreadHooks(self, self.other_start, None)
        sys.setprofile(hooks.for_setprofile())
        hooks.profile(frame, event, value)

    def update_new_threads(self) -> None:
        threading = sys.modules.get("threading")
        if threading and "_profile_hook" in vars(threading):
            self.threading = threading
        if self.threading:
            if self.threading._profile_hook != self.start_thread:
                self.other_start = self.threading._profile_hook
            self.threading._profile_hook = self.start_thread if self.active else self.other_start

    def on_new_code(self) -> None:
        """Notices a late import of `threading`, at the latest when Thread.start first runs."""
        if self.active and not self.threading:
            self.session.change(self.update_new_threads)

    def update(self) -> None:
        session = self.session
        active = self.active = session.needs_hooks() and not session.asleep
        self.update_new_threads()
        for frame in session.running():
            if isinstance(frame.f_trace, TimeLimit):
                continue
            if active and (session.plan(frame).wanted or session.step or session.raises):
                self.hook(frame)
            else:
                self.unhook([frame])
        change = self.arm if active else self.disarm
        # Leaving must load nothing. Without _ctypes, other threads retire their own hooks.
        leaves_alone = not session.needs_hooks() and "_ctypes" not in sys.modules
        if len(sys._current_frames()) > 1 and not leaves_alone:
            in_every_thread(change)
        else:
            change(in_this_thread)

    def retire(self) -> None:
        """A thread removes its own hooks, if it still has some when none are wanted."""
        if not self.active:
            self.unhook(self.session.running())
            self.disarm(in_this_thread)

    @staticmethod
    def unhook(frames: list[FrameType]) -> None:
        for frame in frames:
            if isinstance(frame.f_trace, FrameHook):
                frame.f_trace, frame.f_trace_opcodes = frame.f_trace.other, False
                frame.f_trace_lines = True

    def arm(self, call: Any) -> None:
        profile, trace = call((sys.getprofile,), (sys.gettrace,))
        if isinstance(trace, TimeLimit):  # The hooks are renewed when the evaluation has ended.
            return
        tracer = hooks_behind(trace)
        hooks = hooks_behind(profile) or ThreadHooks(self, profile, None)
        hooks.other_trace = tracer.other_trace if tracer else trace
        hooks.holds_trace = True
        call((sys.setprofile, hooks.for_setprofile()), (sys.settrace, hooks.trace))

    def disarm(self, call: Any) -> None:
        """The program, or CPython after an exception, may have replaced either function."""
        profiler, tracer = map(hooks_behind, call((sys.getprofile,), (sys.gettrace,)))
        if tracer:
            call((sys.settrace, tracer.other_trace))
        if profiler:
            profiler.guard, other = None, profiler.other_profile
            call((sys.setprofile, other if callable(other) else None))
            if hasattr(other, "getstats"):  # cProfile, which cannot be called
                call((other.enable,))
