"""gdb's process, as the core wants to see it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import gdb

from pyext_records import Mapping, NativeValue, Origin, SignalInfo

from . import conditions, ctrl_c
from .console import connection_type, filename_of, output_of, output_or_nothing, setting
from .device import GdbDevice, focus, on_the_host
from .frames import shares_callers_stack_pointer, stack_pointer
from .values import native_value
from .watchpoints import GdbWatchpoints

WORD = (1 << 64) - 1
MAPPING = re.compile(
    r"^\s*(0x\w+)\s+(0x\w+)\s+0x\w+\s+(0x\w+)\s+(?:[rwxsp-]{4}\s+)?(/.*?|\[vdso\])\s*$",
    re.MULTILINE,
)
CORE_PATH = re.compile(r"core dump file:\s+`(.*)', \s*file type")


def tid_of(thread: gdb.InferiorThread) -> int:
    pid, lwp, tid = thread.ptid
    return lwp or tid or pid


class GdbAdapter(GdbWatchpoints, GdbDevice):
    def __init__(self) -> None:
        super().__init__()
        self._threads: dict[int, gdb.InferiorThread] = {}

    def stop_count(self) -> int:
        inferior = gdb.selected_inferior()
        return hash((self.state.changes, inferior.num, inferior.pid)) & WORD

    def origin(self) -> Origin | None:
        inferior = gdb.selected_inferior()
        kind = connection_type()
        if not kind or not self.threads():
            return None
        core = CORE_PATH.search(output_of("info target")) if "core" in kind else None
        local = "core" not in kind and "remote" not in kind
        return Origin(pid=inferior.pid, local=local, core_path=core[1] if core else "")

    def threads(self) -> list[int]:
        threads = gdb.selected_inferior().threads()
        self._threads = {tid_of(thread): thread for thread in threads if not thread.is_exited()}
        return list(self._threads)

    def selected_thread(self) -> int:
        thread = gdb.selected_thread()
        return tid_of(thread) if thread else 0

    def registers(self, tid: int, names: list[str]) -> dict[str, int]:
        values = {}
        with on_the_host(already=self.in_callback), self._in_thread(tid):
            frame = gdb.newest_frame()
            for name in names:
                try:  # noqa: SIM105 - `suppress` would double the time of this loop
                    values[name] = int(frame.read_register(name)) & WORD
                except (ValueError, gdb.error):
                    pass
        return values

    def signal(self, tid: int) -> SignalInfo | None:
        try:
            with on_the_host(already=self.in_callback), self._in_thread(tid):
                info = gdb.convenience_variable("_siginfo")
                if info is None:
                    return None
                address = info["_sifields"]["_sigfault"]["si_addr"]
                return SignalInfo(
                    number=int(info["si_signo"]),
                    code=int(info["si_code"]),
                    address=int(address) & WORD,
                )
        except gdb.error:
            return None

    def read(self, address: int, size: int) -> bytes:
        try:
            return bytes(gdb.selected_inferior().read_memory(address, size))
        except (gdb.error, OverflowError):
            return b""

    def mappings(self) -> list[Mapping]:
        # A GPU's dump that is opened alone has no host process, and cuda-gdb refuses the command.
        ask = output_or_nothing if connection_type() == "cudacore" else output_of
        return [
            Mapping(start=int(start, 16), end=int(end, 16), offset=int(offset, 16), path=path)
            for start, end, offset, path in MAPPING.findall(ask("info proc mappings"))
        ]

    def files(self) -> list[str]:
        files = [filename_of(file) for file in gdb.objfiles() if not file.owner]
        # Only this list keeps the link by which a virtual environment's python was started.
        files += re.findall(r"(?m)^\*.*? (/.*?) *$", output_or_nothing("info inferiors"))
        return list(filter(None, [*files, self.interpreter.program]))

    def selected_frame(self) -> int:
        return 0 if focus() else stack_pointer(gdb.selected_frame())

    def select_frame(self, sp: int, depth: int) -> bool:
        if focus():
            return False
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame and stack_pointer(frame) != sp:
            frame = frame.older()
        nested = [frame]
        while frame and shares_callers_stack_pointer(frame):
            frame = frame.older()
            nested.append(frame)
        chosen = nested[max(len(nested) - 1 - depth, 0)]
        if chosen:
            chosen.select()
        return chosen is not None

    def evaluate(self, expression: str) -> NativeValue | None:
        with setting("may-call-functions", "off"):
            if gdb.parameter("may-call-functions"):
                raise gdb.error(
                    "gdb refuses `set may-call-functions off`, so a C++ expression could run code "
                    "in the program. pyext has not evaluated it. Use gdb's own `print`."
                )
            return native_value(gdb.parse_and_eval(expression))

    def set_tensor_condition(self, number: int, condition: str) -> None:
        conditions.set_tensor_condition(number, condition)

    def interrupted(self) -> bool:
        return ctrl_c.is_wanted_out()

    @contextlib.contextmanager
    def _in_thread(self, tid: int) -> Iterator[None]:
        """Selects a thread, and then the user's thread and frame again."""
        thread = self._threads.get(tid)
        if thread is None or not thread.is_valid():
            raise gdb.error("gdb does not know this thread")
        if thread.is_running() and not self.in_callback:
            raise gdb.error("the thread is running; stop it with `interrupt`")
        chosen = gdb.selected_thread()
        if thread == chosen:
            yield
            return
        frame = gdb.selected_frame() if chosen and chosen.is_stopped() else None
        thread.switch()
        try:
            yield
        finally:
            if chosen and chosen.is_valid():
                chosen.switch()
            if frame and frame.is_valid():
                frame.select()
