"""The hooks of Python 3.12 and later. Code without a breakpoint runs at full speed."""

from __future__ import annotations

import sys

from .signals import OWN_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from .session import Session


class Monitoring:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.api: Any = vars(sys)["monitoring"]
        self.tool: int | None = None
        self.watched: dict[int, CodeType] = {}
        events = self.api.events
        self.lines = events.LINE | events.JUMP
        self.callbacks = {
            events.PY_START: self.on_start,
            events.PY_RESUME: self.on_resume,
            events.PY_THROW: self.on_throw,
            events.LINE: self.on_line,
            events.JUMP: self.on_jump,
            events.INSTRUCTION: self.on_instruction,
            events.PY_YIELD: lambda _code, _offset, value: session.on_leave(
                sys._getframe(1), value, suspends=True
            ),
            events.PY_RETURN: lambda *_: session.on_leave(sys._getframe(1), None, suspends=False),
            events.PY_UNWIND: self.on_unwind,
            events.RAISE: self.on_raise,
        }

    def update(self) -> None:
        api, events, session = self.api, self.api.events, self.session
        active = session.needs_hooks()
        if self.tool is None and not active:
            return
        if self.tool is None:
            # Those below 3 are meant for pdb, coverage and profilers.
            self.tool = next((n for n in (4, 3, 2, 0, 1) if api.get_tool(n) is None), None)
            if self.tool is None:
                raise RuntimeError("other tools use all of sys.monitoring")
            api.use_tool_id(self.tool, "pyext")
        for event, callback in self.callbacks.items():
            api.register_callback(self.tool, event, callback if active else None)
        before, self.watched = self.watched, {}
        step = session.step
        everywhere = events.PY_UNWIND if step else 0
        if session.raises:
            everywhere |= events.RAISE | (events.PY_UNWIND if session.raises.uncaught else 0)
        if session.places or (step and (step.into or step.calls)):
            everywhere |= events.PY_START | events.PY_RESUME | events.PY_THROW
        api.set_events(self.tool, everywhere)
        for frame in [*session.running(), *(step.other_frames() if step else ())]:
            if frame:
                self.watch(frame)
        for key, code in before.items():
            if key not in self.watched:
                api.set_local_events(self.tool, code, 0)
        api.restart_events()
        if not active:
            api.free_tool_id(self.tool)
            self.tool = None

    def on_new_code(self) -> None:
        """Does nothing: sys.monitoring covers new threads without the help of `threading`."""

    def watch(self, frame: FrameType) -> None:
        session, events, code = self.session, self.api.events, frame.f_code
        wanted = self.lines if session.plan(frame).wanted else 0
        step = session.step
        if step:
            wanted |= self.lines if step.may_stop_in(frame) else 0
            wanted |= events.INSTRUCTION if step.may_need_instructions(frame) else 0
            if step.frame and step.frame.f_code is code:
                wanted |= events.PY_RETURN | events.PY_YIELD
        if wanted and self.tool is not None:
            self.api.set_local_events(self.tool, code, wanted)
            self.watched[id(code)] = code

    def watch_anew(self, frame: FrameType) -> None:
        if frame.f_code.co_filename == OWN_FILE:
            return
        if self.session.plan(frame).wanted or self.session.step:
            self.session.change(lambda: self.watch(frame))

    def on_start(self, code: CodeType, _offset: int) -> Any:
        frame = sys._getframe(1)
        self.session.look_for_debugger()
        self.session.on_start(frame)
        if id(code) not in self.watched:
            self.watch_anew(frame)
        # Without this event, CPython sends none for the line of a function that has only one.
        return None if id(code) in self.watched else self.api.DISABLE

    def on_resume(self, _code: CodeType, _offset: int) -> Any:
        self.watch_anew(sys._getframe(1))
        return self.api.DISABLE

    def on_instruction(self, _code: CodeType, _offset: int) -> Any:
        session, version = self.session, self.session.version
        matters = session.on_instruction(sys._getframe(1))
        return None if matters or version != session.version else self.api.DISABLE

    def on_raise(self, code: CodeType, _offset: int, exception: BaseException) -> None:
        if code.co_filename != OWN_FILE:
            self.session.on_exception(sys._getframe(1), exception, exception.__traceback__)

    def on_unwind(self, _code: CodeType, _offset: int, exception: BaseException) -> None:
        frame, raises = sys._getframe(1), self.session.raises
        self.session.on_leave(frame, None, suspends=False)
        if raises:
            raises.on_unwind(frame, exception)

    def on_throw(self, *_: object) -> None:
        self.watch_anew(sys._getframe(1))

    def on_line(self, _code: CodeType, line: int) -> Any:
        return self.at_line(sys._getframe(1), line)

    def on_jump(self, code: CodeType, start: int, end: int) -> Any:
        """A loop on one line starts that line again."""
        lines = {
            line
            for first, last, line in code.co_lines()
            if first <= start < last or first <= end < last
        }
        line = lines.pop()
        if end > start or lines or not line:
            return self.api.DISABLE
        return self.at_line(sys._getframe(1), line)

    def at_line(self, frame: FrameType, line: int) -> Any:
        session, version = self.session, self.session.version
        session.on_line(frame, line)
        plan = session.plan(frame)
        step = session.step
        is_stepped = step and step.may_stop_in(frame)
        idle = version == session.version and not is_stepped and not plan.at_start
        return self.api.DISABLE if idle and line not in plan.at_line else None
