"""Makes gdb follow the children that the core picks, and lets them go again.

core/control/children.h has the design. scheduler.py decides which of the processes run.
"""

from __future__ import annotations

import gdb

from .chatter import Chatter
from .console import connection_type, ide_protocol, output_or_nothing
from .inferiors import ChangedSettings, can_run_apart, is_running, select, selection_kept
from .killed import is_killed
from .traps import Trap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyext_binding import Core

    from .control import GdbControl


class FollowChildren(gdb.Parameter):
    """With "on", breakpoints also hit in the child processes that run Python.
    With "auto", they do so under `pyext gdb`, unless an IDE drives it.
    With "off", children run untouched, and pyext says nothing of them."""

    set_doc = "Set whether breakpoints hit in child processes."
    show_doc = "Show whether breakpoints hit in child processes."

    def __init__(self) -> None:
        super().__init__("pyext follow-children", gdb.COMMAND_RUNNING, gdb.PARAM_AUTO_BOOLEAN)
        self.value = None

    def get_set_string(self) -> str:
        return ""

    def get_show_string(self, value: str) -> str:
        return f"Whether breakpoints hit in child processes is {value}."


class Children:
    """All go by the numbers of their inferiors."""

    def __init__(self, control: GdbControl) -> None:
        self.first: gdb.Inferior | None = None  # the process that the user started or attached to
        self.is_releasing = False
        self.losses = 0  # grows with each child that ends before it was released
        self.run_apart = True  # known from the first birth on
        self.chatter = Chatter()
        self._control = control
        self._setting: FollowChildren | None = None
        self._birth = ""  # how the next child will start
        self._followed: dict[int, gdb.Inferior] = {}
        self._newborn: dict[int, str] = {}  # with the event that the core has yet to get
        self._starting: set[int] = set()  # another program, which has no C library yet
        self._first_instructions: dict[int, Trap] = {}
        self._forked_at = 0  # the pc of a child that needs one of those, and has no thread yet
        self._leaving: set[int] = set()
        self._during_birth = ChangedSettings()
        self._restart_trap: Trap | None = None
        self._during_restart = ChangedSettings()
        self._while_following = ChangedSettings()

    def connect(self, core: Core) -> None:
        self._setting = FollowChildren()
        gdb.events.new_inferior.connect(core.hold_signals(self._on_new_inferior))

    def has(self, number: int) -> bool:
        return number in self._followed

    def inferiors(self) -> list[gdb.Inferior]:
        return list(self._followed.values())

    def family(self) -> list[gdb.Inferior]:
        """Empty until a child has been followed."""
        first = [self.first] if self.first and self.first.is_valid() and self.first.pid else []
        return first + self.inferiors()

    def killed(self) -> list[gdb.Inferior]:
        """Those of whose end gdb has yet to hear."""
        return list(filter(is_killed, self.inferiors()))

    def is_following(self) -> bool:
        return bool(self._followed) or self._birth not in ("", "unfollowed")

    def policy(self) -> str:
        wanted = self._setting.value if self._setting else None
        if wanted is False or connection_type() != "native":
            return "ignore"
        if not self._birth and (
            gdb.parameter("follow-fork-mode") != "parent" or not gdb.parameter("detach-on-fork")
        ):
            return "ignore"  # The user sees to the children.
        by_default = self._control.is_lazy and not ide_protocol()
        return "follow" if (wanted or by_default) and not gdb.parameter("non-stop") else "tell"

    def expect(self, birth: str) -> None:
        may_have_vforked = self._birth in ("spawn", "unfollowed") and self._control.in_callback
        if may_have_vforked and self._followed and self.run_apart:
            self._restart_threads()
        self._birth = birth
        self._during_birth.restore()
        if birth:
            self._during_birth.set("print inferior-events", on=False)
        if birth not in ("", "unfollowed"):
            if not self.has(gdb.selected_inferior().num):
                self.first = gdb.selected_inferior()
            self._during_birth.set("detach-on-fork", on=False)
            self.run_apart = can_run_apart()
            self.run_together(on=True)
        if birth == "spawn" and self.run_apart:  # The parent waits until the child has run.
            self._during_birth.set("schedule-multiple", on=True)

    def _restart_threads(self) -> None:
        """gdb stops threads for a vfork, and can forget to resume them: those of another process
        that had an event meanwhile, and in gdb 12 and 13 those of a followed child's parent.

        It does resume all after stepping over a breakpoint in place, so this arranges such a step.
        """
        self.end_restart()
        owner, pc = gdb.selected_inferior().num, gdb.newest_frame().pc()
        self._restart_trap = Trap("trap", pc, owner, self._control.core, lambda: False)
        self._during_restart.set("displaced-stepping", on=False)
        self._control.scheduler.post()

    def end_restart(self) -> None:
        if self._restart_trap:
            self._control.retire(self._restart_trap)
        self._restart_trap = None
        self._during_restart.restore()

    def run_together(self, *, on: bool) -> None:
        """If they cannot run apart: whether the next command resumes all, or only one."""
        if not self.run_apart:
            self._while_following.set("schedule-multiple", on=on)

    def introduce_newborns(self) -> None:
        """gdb leaves a forked child stopped. Its breakpoints must be in before it runs."""
        for number in list(self._newborn) if self.run_apart else ():
            with selection_kept():
                if select(self._followed[number]):
                    self._control.notify(self._newborn.pop(number))
            self.chatter.end(number)

    def on_new_thread(self, number: int) -> None:
        if self._forked_at:
            pc, self._forked_at = self._forked_at, 0
            trap = Trap("trap", pc, number, self._control.core, self._on_first_instruction)
            self._first_instructions[number] = trap

    def _on_first_instruction(self) -> bool:
        """If they cannot run apart, a forked child runs at once, into this trap."""
        number = gdb.selected_inferior().num
        with self._control.callback():
            self._control.retire(self._first_instructions.pop(number))
            self._control.notify(self._newborn.pop(number))
        self.chatter.end(number)
        return False

    def after_hit(self, number: int) -> None:
        if number in self._starting:
            self.chatter.begin(number)
        else:
            self.chatter.end(number)

    def on_exec(self, number: int) -> None:
        if self.has(number):
            self._starting.add(number)
            self.chatter.begin(number)

    def on_c_library(self, number: int) -> None:
        if number not in self._newborn:
            self._starting.discard(number)

    def release_soon(self, pid: int) -> None:
        """gdb cannot detach while it handles a breakpoint."""
        self._leaving.update(each.num for each in self.inferiors() if each.pid == pid)

    def release_those_leaving(self) -> None:
        self._leaving.update(each.num for each in self.killed())
        while self._leaving:
            self._release(self._followed[self._leaving.pop()])

    def release_all(self) -> None:
        self._leaving.update(self._followed)
        self.release_those_leaving()

    def on_first_ended(self, keep: set[int]) -> None:
        """Those in `keep` stay in gdb, as processes in their own right."""
        self.expect("")
        for number in keep:
            self.forget(number)
        self._leaving.update(self._followed)

    def forget(self, number: int) -> None:
        self._followed.pop(number, None)
        self._newborn.pop(number, None)
        if number in self._first_instructions:
            self._control.retire(self._first_instructions.pop(number))
        self._starting.discard(number)
        self._leaving.discard(number)
        self.chatter.end(number)
        if not self._followed and not self._birth:
            self._while_following.restore()

    def _release(self, child: gdb.Inferior) -> None:
        number = child.num  # gdb may delete the inferior as it detaches.
        if gdb.selected_inferior() == child and self.first:
            select(self.first)
        with selection_kept():
            if not is_killed(child) and select(child) and not is_running(child):
                self._control.notify("leaving")
            self.is_releasing = True
            if not is_killed(child):
                output_or_nothing(f"detach inferiors {number}")
            if is_killed(child):  # gdb then reaps it, and its parent gets the true status.
                self.losses += 1
                output_or_nothing(f"kill inferiors {number}")
        self.is_releasing = False
        self.forget(number)

    def _on_new_inferior(self, event: gdb.NewInferiorEvent) -> None:
        if self._birth in ("", "unfollowed") or self._control.scheduler.is_acting:
            return
        child = event.inferior
        self._followed[child.num] = child
        if self._birth != "spawn":  # which the core hears of at its exec
            self._newborn[child.num] = self._birth
        if self._birth != "spawn" and not self.run_apart:
            self._forked_at = gdb.newest_frame().pc()
        if self._birth != "forked":
            self._starting.add(child.num)
        self.chatter.begin(child.num)
        self._while_following.set("print thread-events", on=False)
