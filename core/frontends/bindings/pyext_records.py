"""The data that passes between a plugin and the core. Each record has a C++ struct of its name."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dataclasses import dataclass as record
else:
    # Importing dataclasses would slow the start of gdb.
    def record(kind: type) -> type:
        names = set(kind.__annotations__)

        def initialise(self: object, **fields: object) -> None:
            if fields.keys() != names:
                raise TypeError(f"{kind.__name__} takes {sorted(names)}, not {sorted(fields)}")
            vars(self).update(fields)

        kind.__init__ = initialise
        return kind


# From a plugin to the core. core/inspect/target/debugger.h explains the fields.


@record
class Origin:
    pid: int
    local: bool
    core_path: str


@record
class DebuggedProcess:
    number: int
    is_child: bool


@record
class SignalInfo:
    number: int
    code: int
    address: int


@record
class Mapping:
    start: int
    end: int
    offset: int
    path: str


@record
class DeviceFrame:
    function: str
    file: str
    line: int
    pc: int


@record
class DeviceFocus:
    block: list[int]
    thread: list[int]
    frames: list[DeviceFrame]  # none if the thread that faulted has exited
    kernel: str
    grid_size: list[int]
    block_size: list[int]
    exception: str
    fault: DeviceFrame | None


@record
class NativeValue:
    printer: int
    content: bytes


@record
class NativeVariable:
    """core/frontends/dap/native_variables.h explains the fields."""

    name: str
    type: str
    text: str
    expression: str
    handle: int
    line: int
    is_pointer: bool
    needs_preview: bool
    member_count: int
    item_count: int | None
    number: int | None
    known: NativeValue | None


@record
class Breakpoint:
    number: int
    location: str
    condition: str
    enabled: bool
    bound: bool
    temporary: bool
    hits: int
    ignore: int


# From the core to a plugin.


@record
class TypedLocation:
    text: str
    file: str
    line: int
    function: str
    condition: str


@record
class Reply:
    stop: bool
    text: str


@record
class BacktraceFrame:
    sp: int
    address: int
    function: str
    file: str
    line: int
    variables: list[tuple[str, str]]  # the name and the text of each


@record
class Backtrace:
    frames: list[BacktraceFrame]
    at_python_line: bool


@record
class Description:
    summary: str
    children: list[tuple[str, str]]  # the name and the text of each


@record
class Printer:
    pattern: str
    pointee_pattern: str
    has_children: bool
    replaces_enumerator: bool


@record
class Option:
    name: str
    letter: str
    value: str
    help: str


@record
class Command:
    name: str
    help: str
    options: list[Option]
    keywords: list[str]
    only_after_pyext: bool
    takes_expression: bool
    changes_process: bool


# Between the debug adapter and a plugin's driver. core/frontends/dap/driver.h explains the fields.


@record
class Job:
    command: list[str]
    folder: str
    environment: list[str]
    streams: list[str]
    wrapper: str


@record
class Halt:
    pid: int
    tid: int
    signal: str
    breakpoints: list[int]
    exit_status: int


@record
class Binding:
    is_bound: bool
    line: int
    problem: str
