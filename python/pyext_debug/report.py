"""A report as typed data. Each field is a key of the JSON report, which docs/json.md explains.

An unknown value is None, and a list that is missing is empty. `raw` has the JSON object itself,
with any keys that a later release of pyext has added.
"""

# typing.get_type_hints() evaluates these annotations, which must therefore suit Python 3.8.
import functools
import json
import typing
from dataclasses import dataclass, field
from typing import Any, Dict, List, NewType, Optional, Union

from ._program import Error

Address = NewType("Address", int)  # The JSON report has a hexadecimal string.


@dataclass(frozen=True)
class Record:
    raw: Dict[str, Any] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Frame(Record):
    kind: str  # "python", "native" or "device"
    function: Optional[str]
    file: Optional[str]
    line: Optional[int]
    folded: bool
    locals: Optional[Dict[str, str]]
    annotations: Dict[str, str]
    source: Optional[str]
    interpreter: Optional[int]
    module_path: Optional[str]
    symbol: Optional[str]
    module: Optional[str]
    pc: Optional[Address]
    sp: Optional[Address]
    offset: Optional[Address]
    inlined: bool
    guessed: bool
    wrapper: bool
    recovered: bool
    after_gap: bool
    null_call: bool
    glue: Optional[str]
    node: Optional[str]


@dataclass(frozen=True)
class Caller(Record):
    tid: int
    name: Optional[str]
    call: str
    guess: bool
    frames: List[Frame]


@dataclass(frozen=True)
class DeviceFault(Record):
    function: Optional[str]
    file: Optional[str]
    line: Optional[int]


@dataclass(frozen=True)
class Device(Record):
    block: Optional[List[int]]  # None if the thread has exited
    thread: Optional[List[int]]
    launch: Optional[int]
    other_launches: List[int]
    in_launch: bool
    exception: Optional[str]
    fault: Optional[DeviceFault]
    notes: List[str]


@dataclass(frozen=True)
class Thread(Record):
    tid: Optional[int]
    name: Optional[str]
    gil: Optional[str]  # "holds", "waits" or "none"
    collecting: bool
    python_state: Optional[bool]
    frames: List[Frame]  # innermost first
    unplaced: int
    notes: List[str]
    device: Optional[Device]
    caller: Optional[Caller]


@dataclass(frozen=True)
class AwaitedTask(Record):
    id: Address
    name: Optional[str]


@dataclass(frozen=True)
class Awaited(Record):
    kind: str
    text: str
    tasks: List[AwaitedTask]


@dataclass(frozen=True)
class SuspendedStack(Record):
    kind: str
    name: Optional[str]
    tid: Optional[int]
    id: Optional[Address]
    waits_for: Optional[Awaited]
    notes: List[str]
    frames: List[Frame]
    caller: Optional[Caller]


@dataclass(frozen=True)
class Finding(Record):
    kind: str
    message: str
    tids: List[int]
    facts: Dict[str, Any]
    evidence: List[str]
    remedy: Optional[str]
    guess: bool
    pids: List[int]  # only if it is about several processes


@dataclass(frozen=True)
class JobFinding(Record):
    kind: str
    message: str
    pids: List[int]
    ranks: List[int]  # the suspects
    waiting: List[int]  # the ranks that only wait for them
    hang: bool
    facts: Dict[str, Any]
    evidence: List[str]
    remedy: Optional[str]
    guess: bool


@dataclass(frozen=True)
class Crash(Record):
    signal: str
    address: Optional[Address]
    tid: int


@dataclass(frozen=True)
class Death(Record):
    signal: Optional[str]
    status: Optional[int]
    tid: int
    sender: Optional[int]
    sender_name: Optional[str]
    out_of_memory: bool


@dataclass(frozen=True)
class Collective(Record):
    name: str
    sequence: Optional[int]
    group: Optional[str]


@dataclass(frozen=True)
class Place(Record):
    function: Optional[str]
    file: str
    line: Optional[int]


@dataclass(frozen=True)
class Operand(Record):
    sizes: List[int]
    dtype: Optional[str]


@dataclass(frozen=True)
class Operation(Record):
    kind: str  # "collective", "send" or "receive"
    name: Optional[str]
    sequence: Optional[int]
    state: str  # "pending", "finished" or "failed"
    awaited: bool
    peer: Optional[int]
    tag: Optional[int]
    inputs: List[Operand]
    outputs: List[Operand]
    issued: Optional[float]
    place: Optional[Place]


@dataclass(frozen=True)
class ProcessGroup(Record):
    name: str
    description: Optional[str]
    backend: Optional[str]
    members: List[range]  # The JSON report has [start, stop, step] for each.
    default: bool
    queues_on_device: bool
    last_issued: Optional[int]
    operations: List[Operation]  # oldest first


@dataclass(frozen=True)
class Rendezvous(Record):
    function: str
    group: Optional[str]
    members: List[range]


@dataclass(frozen=True)
class AwaitedWorker(Record):
    pid: Optional[int]
    name: Optional[str]


@dataclass(frozen=True)
class Process(Record):
    pid: int
    host: Optional[str]
    command: List[str]
    rank: Optional[int]
    world_size: Optional[int]
    child_of_rank: Optional[int]
    collective: Optional[Collective]
    python: Optional[str]
    free_threaded: bool
    crash: Optional[Crash]
    death: Optional[Death]
    findings: List[Finding]
    notes: List[str]
    threads: List[Thread]
    suspended: List[SuspendedStack]
    parent: Optional[int]
    time: Optional[float]
    suspension: Optional[str]  # "signal", "debugger" or "frozen"
    job: Optional[str]
    task: Optional[str]
    groups: List[ProcessGroup]
    rendezvous: Optional[Rendezvous]
    awaited_worker: Optional[AwaitedWorker]
    how_to_record: Optional[str]
    signature: Optional[str]


@dataclass(frozen=True)
class UnreadableProcess(Record):
    pid: int
    host: Optional[str]
    name: Optional[str]
    reason: str


@dataclass(frozen=True)
class Report(Record):
    format: int
    processes: List[Process]
    unreadable: List[UnreadableProcess]
    findings: List[JobFinding]

    @staticmethod
    def from_json(text: Union[str, bytes]) -> "Report":
        """Reads what `--json` or `--report` has written. Raises Error if it is something else."""
        try:
            report: Report = _convert(Report, json.loads(text))
        except (ValueError, TypeError, AttributeError) as error:
            raise Error(f"this is not a report of pyext: {error}") from error
        if report.format != 1:
            raise Error("this is not a report of pyext in format 1")
        return report


@functools.lru_cache(maxsize=None)
def _field_types(record: type) -> Dict[str, Any]:
    return {name: kind for name, kind in typing.get_type_hints(record).items() if name != "raw"}


def _convert(kind: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Union:
        return None if value is None else _convert(arguments[0], value)
    if origin is list:
        return [_convert(arguments[0], each) for each in value or ()]
    if kind is Address:
        return int(value, 16)
    if kind is range:
        return range(*value)
    if origin is None and issubclass(kind, Record):
        types = _field_types(kind)
        return kind(value, **{name: _convert(types[name], value.get(name)) for name in types})
    return (origin or kind)() if value is None else value
