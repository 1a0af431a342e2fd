"""Decides which processes run while pyext follows children.

gdb stays in all-stop mode, so a stop halts every process, and a command resumes only the selected
one. The scheduler resumes the others in the background:

- during `continue`, at once;
- during a step, once it has taken a while, so that another process rarely cuts it short;
- at the prompt after a breakpoint or a step.

A process whose stop the user has been shown *waits* until the user resumes it or types `continue`.

cuda-gdb cannot resume one process while another runs. There a command resumes all together, except
that a step in a child resumes only that child.
"""

from __future__ import annotations

import contextlib
import time

import gdb

from . import chatter, ctrl_c, killed
from .breakpoints import has_commands
from .console import HookCommand, define_hook, output_of
from .event_loop import EventLoop
from .inferiors import Selection, is_running, select, selection_kept

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from pyext_binding import Core

    from .children import Children
    from .control import GdbControl

SECONDS_OF_STEPPING_ALONE = 0.5
HOOKS = {
    "hook-continue": "pyext before-continue",
    "hook-detach": "pyext before-detach",
    **dict.fromkeys(["hook-kill", "hook-run", "hook-start"], "pyext select-first"),
    **dict.fromkeys(
        ["hookpost-continue", "hookpost-run", "hookpost-detach", "hookpost-kill"], "pyext settle"
    ),
}


class Scheduler:
    _loop: EventLoop

    def __init__(self, control: GdbControl, children: Children) -> None:
        self.is_acting = False  # so the events that gdb sends now are its own doing
        self.is_signalling = False  # the same, and no code of the selected thread runs
        self.serves_editor = False  # The core then decides whether a step outlasts other stops.
        self._is_stepping = False
        self._is_settling = False  # so it is the scheduler's own `continue` that waits
        self._trap_stops = ""  # for the "user", or for the "scheduler" to take the run over
        self._control = control
        self._children = children
        self._has_hooks = False
        self._waiting: set[int] = set()
        self._standing: set[int] = set()  # since the last stop
        self._others_run_at: float | None = 0.0  # the time from which they may
        self._is_continuing = True
        self._resumed: Selection | None = None  # by the user's last command
        self._at_prompt: Selection | None = None  # while the others run on
        self._halt = ""  # why all stand: "breakpoint", "signal", "ctrl-c", or the "end" of a child
        self._halted: gdb.Inferior | None = None  # the process that it was about
        self._shown: gdb.Inferior | None = None  # that of the last stop

    def connect(self, core: Core) -> None:
        self._loop = EventLoop(core, self._catch_up)
        for name, handler in (
            ("cont", self._on_resume),
            ("stop", self._on_stop),
            ("exited", self._on_exit),
            ("before_prompt", self._on_prompt),
        ):
            getattr(gdb.events, name).connect(core.hold_signals(handler))
        HookCommand("before-continue", core, self._before_continue)
        HookCommand("select-first", core, self.select_first)
        HookCommand("settle", core, self._settle)

    def post(self) -> None:
        self._loop.post()

    def select_first(self) -> None:
        """`detach`, `kill` and `run` mean the job, also while one of its children is selected."""
        if self._children.inferiors() and self._children.first:
            self._halt_all()
            if self._children.has(gdb.selected_inferior().num):
                select(self._children.first)

    def hold_only(self, pids: list[int]) -> None:
        """For a front end that knows itself which stops the user is yet to see."""
        self._waiting = {each.num for each in self._children.family() if each.pid in pids}

    def share_requests(self) -> None:
        """Brings what the user has asked for in one process to the others."""
        if not self._children.inferiors() or self.is_acting:
            return
        behind = set(self._control.core.session.processes_behind())
        chosen = [each for each in self._children.family() if each.num in behind]
        if any(map(is_running, chosen)):
            self._halt_all()
        with selection_kept():
            for each in chosen:
                if not is_running(each) and select(each):
                    self._control.notify("requests")

    def stops_at_trap(self, *, is_wanted: bool) -> bool:
        """It also stops where _settle() must take the run over.

        If gdb steps over a breakpoint in a killed process, it waits for that step for ever.
        """
        process = gdb.selected_inferior()
        is_killed = self._children.has(process.num) and killed.is_killed(process)
        if is_wanted and not is_killed:
            self._trap_stops = "user"
        elif is_killed or (self._may_take_over() and killed.needs_own_continue()):
            self._trap_stops = self._trap_stops or "scheduler"
        else:
            return False
        return True

    def _may_take_over(self) -> bool:
        children = self._children
        is_busy = self._is_settling or self._is_stepping or self.is_acting or self._at_prompt
        if is_busy or not self._is_continuing or not children.is_following():
            return False
        # Without `pyext gdb`, the run would end at such a stop. An editor would be shown it.
        if not self._control.is_lazy or self.serves_editor:
            return False
        self._define_hooks()
        in_child = children.has(gdb.selected_inferior().num)
        return children.run_apart and not in_child and not has_commands()

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Around a step of pyext's, which resumes the program with `continue`."""
        self._is_stepping = True
        try:
            yield
        finally:
            self._is_stepping = False

    @contextlib.contextmanager
    def _acting(self) -> Iterator[None]:
        outer, self.is_acting = self.is_acting, True
        try:
            yield
        finally:
            self.is_acting = outer

    def _catch_up(self) -> None:
        """Does what could not be done within an event. It can run at any time, and too often."""
        if self.is_acting:
            return
        self._children.end_restart()
        self._control.delete_spent_traps()
        self._define_hooks()
        if self._at_prompt and self._halt:
            self._return_to_user(self._at_prompt)
        self._children.release_those_leaving()
        self._children.introduce_newborns()
        if self._others_run_at is not None and time.monotonic() >= self._others_run_at:
            self._run_others()

    def _define_hooks(self) -> None:
        if not self._has_hooks:
            self._has_hooks = True
            for hook, call in HOOKS.items():
                define_hook(hook, call)

    def _run_others(self) -> None:
        if gdb.parameter("scheduler-locking") == "on":
            return
        if not self._children.run_apart:
            self._run_all_after_lone_child()
            return
        held = self._waiting | ({self._at_prompt.inferior.num} if self._at_prompt else set())
        free = [e for e in self._children.family() if e.num not in held and not is_running(e)]
        if not free:
            return
        with self._acting(), selection_kept():
            for each in free:
                if select(each):
                    self._standing.discard(each.num)
                    self._resume_in_background()
        self._loop.keep_awake()

    def _resume_in_background(self) -> None:
        try:
            output_of("continue &")
        except gdb.error:
            if not self._children.killed():
                raise
            self.post()

    def _run_all_after_lone_child(self) -> None:
        """A child that was stepped alone has been released, and nothing runs now."""
        family = self._children.family()
        if family and not any(map(is_running, family)) and select(family[0]):
            self._children.run_together(on=bool(self._children.inferiors()))
            with self._acting():
                self._resume_in_background()

    def _halt_all(self) -> None:
        """gdb has no command that stops a process in the background and waits for that."""
        anchor = self._at_prompt.thread if self._at_prompt else None
        if anchor and anchor.is_valid() and any(map(is_running, self._children.family())):
            with selection_kept():
                self._stop_by_signal(anchor)
        self._at_prompt = self._others_run_at = None

    def _stop_by_signal(self, thread: gdb.InferiorThread) -> None:
        """Makes a stopped thread take all SIGINTs of its process. That stop halts all processes."""
        outer = self._control.walking
        self._control.walking = self.is_signalling = True
        self._children.chatter.end_all()
        try:
            with self._acting():
                for text in ctrl_c.take_in_thread(thread):
                    if self._halt not in ("", "ctrl-c"):  # Another stop came first.
                        chatter.pass_on(text)
                        self._leave_waiting()
                    self._halt = ""
        finally:
            self._control.walking, self.is_signalling = outer, False

    def _leave_waiting(self) -> None:
        process = self._halted
        if process and process.is_valid() and process.pid and self._halt != "end":
            self._waiting.add(process.num)
            gdb.write(
                f"[Process {process.pid} waits there. `inferior {process.num}` selects it, "
                "and `continue` resumes all.]\n"
            )

    def _return_to_user(self, selection: Selection) -> None:
        """gdb has selected a process that stopped in the background."""
        self._leave_waiting()
        self._halt = ""
        selection.restore()
        self._shown = selection.inferior
        self._others_run_at = 0.0

    def _before_continue(self) -> None:
        if self.is_acting:
            return
        self._is_continuing = True
        if self._children.killed():
            self._children.release_those_leaving()
        if not self._is_stepping:
            self.share_requests()
            self._waiting.clear()
            if self._children.inferiors():
                self._children.run_together(on=True)

    def _settle(self) -> None:
        """After a command has run the program, goes on past stops that are not for the user."""
        if self.is_acting or self._at_prompt:
            return
        outer, self._is_settling = self._is_settling, True
        try:
            self._go_on()
        finally:
            self._is_settling = outer
        if self._halt == "ctrl-c":
            self._halt = "signal"
            self._take_ctrl_c_once()

    def _go_on(self) -> None:
        if self._is_continuing and not self._halt and self._children.killed():
            self._note_halt("end")  # The user's command has failed.
        self._children.release_those_leaving()
        while self._should_go_on():
            self._halt = ""
            if not (self._resumed and self._resumed.restore()):
                assert self._children.first
                select(self._children.first)
            if not self._is_continuing:
                return
            self._continue()
            self._children.release_those_leaving()

    def _continue(self) -> None:
        """After a command that has failed, some or all threads still run."""
        thread = gdb.selected_thread()
        if thread and thread.is_running():
            free = [each for each in self._children.family() if each.num not in self._waiting]
            thread = killed.stopped_thread(free) or thread
            thread.switch()
        if not thread or not thread.is_running():
            self._wait_with("continue")
            return
        with contextlib.ExitStack() as cleanup:
            with self._acting():
                command = cleanup.enter_context(killed.command_that_only_waits(thread))
            self._standing.clear()
            self._others_run_at = 0.0
            self.post()
            self._loop.keep_awake()
            self._wait_with(command)
        if not self._halt:  # gdb has found that no thread really ran.
            self._note_halt("end")

    def _wait_with(self, command: str) -> None:
        """If a killed child cuts the command short, that counts as a halt at the child's end."""
        losses, failure = self._children.losses, None
        try:
            with ctrl_c.left_to_gdb():
                gdb.execute(command)
        except gdb.error as error:
            failure = error
        if self._children.killed() or self._children.losses != losses:
            if not self._halt:
                self._note_halt("end")
        elif failure:
            raise failure

    def _should_go_on(self) -> bool:
        first = self._children.first
        if not first or not first.is_valid() or not first.pid:
            return False
        if self._halt == "end":
            return True
        stepper = self._resumed.inferior if self._resumed and self._is_stepping else None
        in_child = not self.serves_editor and stepper in self._children.inferiors()
        if self._halt != "breakpoint" or not in_child or stepper == self._halted:
            return False
        self._leave_waiting()
        gdb.write("[The step goes on meanwhile. Ctrl-C ends it, and gives you the prompt.]\n")
        self._is_continuing = True
        return True

    def _take_ctrl_c_once(self) -> None:
        """The terminal sends it to every process, and gdb would stop once for each."""
        family, reporter = self._children.family(), gdb.selected_thread()
        with selection_kept():
            for process in family:
                for thread in ctrl_c.threads_to_take_it(process, but=reporter):
                    self._stop_by_signal(thread)
        self._halt = "signal"
        if family and gdb.selected_inferior() != family[0] and select(family[0]):
            self._shown = family[0]
            gdb.write(f"[All processes have stopped. The first, {family[0].pid}, is selected.]\n")
            self._control.before_stop()
            gdb.execute("frame")

    def _on_prompt(self) -> None:
        if not self._children.first or self.is_acting:
            return
        with killed.sigchld_unblocked():
            self._get_ready_for_prompt()

    def _get_ready_for_prompt(self) -> None:
        self._settle()
        if self._at_prompt and self._halt:
            self._return_to_user(self._at_prompt)
        if self._at_prompt and is_running(gdb.selected_inferior()):
            self._halt_all()  # The user has selected a process that runs.
        self.share_requests()
        if self._halt == "signal" or not self._may_run_at_prompt():
            return
        self._halt, self._at_prompt, self._others_run_at = "", Selection(), 0.0
        self._catch_up()

    def _may_run_at_prompt(self) -> bool:
        thread, family = gdb.selected_thread(), self._children.family()
        return (
            len(family) > 1
            and self._children.run_apart
            and gdb.selected_inferior() in family
            and bool(thread and thread.is_stopped() and ctrl_c.can_take_it(thread))
            # gdb would run them behind the user's back, and they may resume the program.
            and not has_commands()
        )

    def _on_resume(self, _event: Any) -> None:
        number = gdb.selected_inferior().num
        if self.is_signalling:
            self._loop.keep_awake()
        # gdb sends the event for each new thread too.
        if self.is_acting or number not in self._standing:
            return
        self._standing.discard(number)
        self._waiting.discard(number)
        self._resumed, self._at_prompt, self._halt = Selection(), None, ""
        self._others_run_at = 0.0
        if not self._children.inferiors():
            return
        if self._is_continuing and not self._is_stepping:
            self.post()
        else:
            self._others_run_at = time.monotonic() + SECONDS_OF_STEPPING_ALONE
        self._loop.keep_awake(self._others_run_at or None)

    def _note_halt(self, why: str) -> None:
        self._loop.let_sleep()
        self._children.chatter.end_all()
        self._halt, self._halted, self._others_run_at = why, gdb.selected_inferior(), None
        self._standing = {each.num for each in gdb.inferiors()}
        if self._at_prompt and not self.is_acting:
            self.post()

    def _on_stop(self, event: gdb.StopEvent) -> None:
        name = event.stop_signal if isinstance(event, gdb.SignalEvent) else ""
        hit = getattr(event, "breakpoints", ())
        trap_stops, self._trap_stops = self._trap_stops, ""
        is_news = name or trap_stops == "user" or any(e.is_valid() and e.number > 0 for e in hit)
        # gdb also stops when it cannot plant a breakpoint in a killed child.
        if not is_news and (trap_stops or (self._is_continuing and self._children.killed())):
            self._note_halt("end")
            return
        self._note_halt({"": "breakpoint", "SIGINT": "ctrl-c"}.get(name, "signal"))
        process = gdb.selected_inferior()
        if self.is_acting or self._at_prompt:
            return
        self._is_continuing = False
        if self._children.inferiors():
            self._children.run_together(on=not self._children.has(process.num))
        if self._children.inferiors() and not name:
            self._waiting.add(process.num)
        if name == "SIGINT" or any(each.is_valid() and each.commands for each in hit):
            return
        if self._children.has(process.num) and process != self._shown:
            gdb.write(f"[In the child process {process.pid}, which is inferior {process.num}.]\n")
        self._shown = process

    def _on_exit(self, event: gdb.ExitedEvent) -> None:
        process, children = event.inferior, self._children
        self._waiting.discard(process.num)
        if children.has(process.num):
            if not children.is_releasing:
                children.losses += 1
                self._note_halt("end")
            elif self._resumed and self._resumed.inferior == process and not self._at_prompt:
                self._waiting.clear()  # The user has stepped past its end.
                self._others_run_at = 0.0
            children.forget(process.num)
        elif process == children.first:
            children.on_first_ended(
                keep={self._at_prompt.inferior.num} if self._at_prompt else set()
            )
            self._note_halt("end")
            self._waiting.clear()
            self._is_continuing = True
