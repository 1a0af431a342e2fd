"""What only cuda-gdb knows. Its commands are used, as releases before 12.4 have no gdb.cuda."""

from __future__ import annotations

import contextlib
import os
import re

import gdb

from pyext_records import DeviceFocus, DeviceFrame

from .console import output_of, output_or_nothing, setting
from .event_loop import EventLoop
from .values import content_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyext_binding import Core

FOCUS = re.compile(r"kernel (\d+), block (\(.*?\)), thread (\(.*?\))")
IS_CUDA_GDB = bool(output_or_nothing("help info cuda"))


def _ask(command: str) -> str:
    """Even a question can select the innermost frame."""
    try:
        level = gdb.selected_frame().level()
    except gdb.error:
        return ""
    answer = output_or_nothing(command)
    if level:
        output_of(f"select-frame level {level}")
    return answer


def focus() -> re.Match[str] | None:
    return FOCUS.search(_ask("cuda kernel block thread")) if IS_CUDA_GDB else None


@contextlib.contextmanager
def attaching(core: Core) -> Iterator[None]:
    """Within `attach`, cuda-gdb reads commands, and quits at the end of its input. Without a GPU's
    driver it also sleeps until an event comes, before it sees that its five seconds are over."""
    if not IS_CUDA_GDB:
        yield
        return
    os.dup2(os.pipe()[0], 0)
    loop = EventLoop(core, lambda: None)
    loop.keep_awake()
    try:
        yield
    finally:
        loop.let_sleep()


def open_dump(core: str, dump: str) -> None:
    if not IS_CUDA_GDB:
        raise gdb.error("only cuda-gdb reads a GPU's dump. Set PYEXT_DEBUGGER to cuda-gdb.")
    output_of(f"target core {core} {dump}")


def focus_on(earlier: re.Match[str]) -> None:
    output_of(f"cuda kernel {earlier[1]} block {earlier[2]} thread {earlier[3]}")


@contextlib.contextmanager
def on_the_host(*, already: bool) -> Iterator[None]:
    """Leaves the GPU's thread for the host's, and then comes back to its frame."""
    before = None if already else focus()
    if not before:
        yield
        return
    level = gdb.selected_frame().level()
    output_of(f"thread {gdb.selected_thread().num}")
    try:
        yield
    finally:
        focus_on(before)
        output_of(f"select-frame level {level}")


class GdbDevice:
    def has_device_memory(self) -> bool:
        # With no context, a read gives garbage and no error.
        return IS_CUDA_GDB and "0x" in _ask("info cuda contexts")

    def read_device(self, address: int, size: int) -> bytes:
        try:
            if "cuda" in vars(gdb):
                return bytes(vars(gdb)["cuda"].read_global_memory(address, size))
            cast = f"*(@global unsigned char (*)[{size}]) {address:#x}"
            with setting("max-value-size", "unlimited"):
                return content_of(gdb.parse_and_eval(cast))
        except (gdb.error, RuntimeError):
            return b""

    def device_focus(self) -> DeviceFocus | None:
        found = focus()
        if not found:
            return None
        frames = []
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame:
            place = frame.find_sal()
            file = place.symtab.fullname() if place.symtab else ""
            frames.append(
                DeviceFrame(function=frame.name() or "", file=file, line=place.line, pc=frame.pc())
            )
            frame = frame.older()
        block, thread = ([int(n) for n in re.findall(r"\d+", found[i])] for i in (2, 3))
        return DeviceFocus(block=block, thread=thread, frames=frames)
