"""What only cuda-gdb knows. Its commands are used, as releases before 12.4 have no gdb.cuda."""

from __future__ import annotations

import contextlib
import os
import re

import gdb

from pyext_records import DeviceFocus, DeviceFrame

from .console import output_of, output_or_nothing, setting
from .event_loop import EventLoop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from pyext_binding import Core

FOCUS = re.compile(r"kernel (\d+), block (\(.*?\)), thread (\(.*?\))")
# The rows in focus of `info cuda kernels` and `info cuda lanes`.
KERNEL_ROW = re.compile(r"(?m)^\*.*?(\(\d+,\d+,\d+\)) +(\(\d+,\d+,\d+\))")
LANE_ROW = re.compile(r"(?m)^\*.*\(\d+,\d+,\d+\) +(.*?) *$")
SYMBOL = re.compile(r"(.*?)(?: \+ \d+)? in section (?:\.text\.(\S+))?")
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


def _module() -> Any:
    """gdb.cuda, which grows from release to release. None if there is none."""
    return vars(gdb).get("cuda")


def _numbers(triple: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", triple)]


def _file_of(place: gdb.Symtab_and_line) -> str:
    return place.symtab.fullname() if place.symtab else ""


def _frame_at(pc: int) -> DeviceFrame:
    symbol, place = SYMBOL.match(_ask(f"info symbol {pc:#x}")), gdb.find_pc_line(pc)
    return DeviceFrame(
        function=symbol[1] if symbol else "", file=_file_of(place), line=place.line, pc=pc
    )


def _frames() -> list[DeviceFrame]:
    frames = []
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame:
        place, name = frame.find_sal(), frame.name() or ""
        frames.append(
            DeviceFrame(function=name, file=_file_of(place), line=place.line, pc=frame.pc())
        )
        frame = frame.older()
    return frames


def _faulting_instruction() -> DeviceFrame | None:
    """A thread runs on until the GPU notices its fault."""
    pc = None
    # Not every exception has one. Sometimes the warp lacks it, and the SM has it.
    with contextlib.suppress(gdb.error, ValueError):
        pc = int(gdb.newest_frame().read_register("errorpc"))
    with contextlib.suppress(AttributeError, gdb.error, RuntimeError):
        pc = pc or _module().get_focus_physical().sm.errorpc
    return _frame_at(pc) if pc else None


def _thread_in_focus(found: re.Match[str]) -> DeviceFocus:
    frames = _frames()
    # Each kernel has a section of its mangled name.
    kernel = SYMBOL.match(_ask(f"info symbol {frames[-1].pc:#x}"))
    sizes = KERNEL_ROW.search(_ask("info cuda kernels"))
    lane = LANE_ROW.search(_ask("info cuda lanes"))
    exception = lane[1] if lane and lane[1] != "None" else ""
    return DeviceFocus(
        block=_numbers(found[2]),
        thread=_numbers(found[3]),
        frames=frames,
        kernel=kernel[2] or kernel[1] if kernel else "",
        grid_size=_numbers(sizes[1]) if sizes else [0, 0, 0],
        block_size=_numbers(sizes[2]) if sizes else [0, 0, 0],
        exception=exception,
        fault=_faulting_instruction() if exception else None,
    )


def _fault_without_thread() -> DeviceFocus | None:
    """If a warp exits before the GPU notices its fault, only the SM records that."""
    try:
        devices = [each for each in _module().devices() if each.has_exception]
        sms = [sm for device in devices for sm in device.sms() if sm.exception]
        sm = next((each for each in sms if not _has_faulting_lane(each)), None)
        if sm is None:
            return None
        signal = f"CUDA_EXCEPTION_{sm.exception}"
        pc = sm.errorpc
    except (AttributeError, gdb.error, RuntimeError):  # This release cannot tell, or has no GPU.
        return None
    words = re.search(rf"{signal}\s+(?:(?:Yes|No)\s+)+(.*)", _ask(f"info signals {signal}"))
    return DeviceFocus(
        block=[0, 0, 0],
        thread=[0, 0, 0],
        frames=[],
        kernel="",
        grid_size=[0, 0, 0],
        block_size=[0, 0, 0],
        exception=words[1] if words else signal,
        fault=_frame_at(pc) if pc else None,
    )


def _has_faulting_lane(sm: Any) -> bool:
    warps = (warp for warp in sm.warps() if warp.is_valid)
    return any(lane.is_valid and lane.exception for warp in warps for lane in warp.lanes())


def _read_by_expression(address: int, size: int) -> bytes:
    with setting("max-value-size", "unlimited"):
        array = gdb.parse_and_eval(f"*(@global unsigned char (*)[{size}]) {address:#x}")
        # A cast to the host's bytes is refused, as the array is in another address space.
        text = array.format_string(
            raw=True, format="x", max_elements=0, repeat_threshold=0, array_indexes=False
        )
    return bytes(int(number, 16) for number in re.findall(r"0x\w+", text))


class GdbDevice:
    def has_device_memory(self) -> bool:
        # With no context, a read gives garbage and no error.
        return IS_CUDA_GDB and "0x" in _ask("info cuda contexts")

    def read_device(self, address: int, size: int) -> bytes:
        read = getattr(_module(), "read_global_memory", _read_by_expression)
        try:
            return bytes(read(address, size))
        except (gdb.error, RuntimeError):
            return b""

    def device_focus(self) -> DeviceFocus | None:
        found = focus()
        return _thread_in_focus(found) if found else _fault_without_thread()
