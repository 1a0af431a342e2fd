"""On Python 3.11, takes the hooks off while the debugger can watch for calls instead.

core/control/hook_watchpoints.h has the debugger's half.
"""

from __future__ import annotations

import sys

from .modules import c_module
from .places import codes_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from .session import Session

RESUMABLE = 0x20 | 0x80 | 0x200  # generators and coroutines, which go on without a call
LONGEST_WAIT = 1 << 22


class Sleep:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.gc = c_module("gc")
        # In events. It grows, as each sleep and waking costs far more than an event.
        self.wait = self.left = 1 << 12 if sys.version_info[:2] == (3, 11) else sys.maxsize
        self.waker = self.wake

    def is_needed(self) -> bool:
        session = self.session
        if session.raises or session.request:
            return True
        return bool(session.step) or any(session.plan(frame).wanted for frame in session.running())

    def wanted_codes(self) -> list[CodeType]:
        session = self.session
        roots = [(frame.f_code, frame.f_globals) for frame in session.running()]
        function = type(codes_in)
        roots += [
            (each.__code__, each.__globals__)
            for each in self.gc.get_objects()
            if type(each) is function
        ]
        found = {
            id(code): code
            for root, names in roots
            if any(place.may_be_in(root) for place in session.places)
            for _, code in codes_in(root)
            if session.plan_of(code, names).wanted
        }
        return list(found.values())

    def consider(self, other_profile: object) -> None:
        self.left = self.wait
        if other_profile or self.gc.get_freeze_count() or self.is_needed():
            return
        self.wait = self.left = min(self.wait * 2, LONGEST_WAIT)
        codes = self.wanted_codes()
        if any(code.co_flags & RESUMABLE for code in codes):
            return
        codes.append(sys.modules["_frozen_importlib"]._call_with_frames_removed.__code__)
        self.session.tell("asleep", " ".join(str(id(each)) for each in [self.waker, *codes]))
        if self.session.asleep and self.is_needed():  # Another thread was quicker.
            self.session.tell("awake")

    def wake(self, frame: FrameType, event: Any, value: object) -> None:
        sys.setprofile(None)
        self.session.tell("awake")
        profile = sys.getprofile()
        if profile:
            profile(frame, event, value)
