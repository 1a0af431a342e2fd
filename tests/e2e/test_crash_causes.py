"""A crash is traced to its cause: misuse of the C API, of ctypes or of a buffer. Near misses are not."""

import json
import signal

import pytest

from .harness.compile import compile_library, python_config
from .harness.lab import pyext
from .harness.matrix import program, wide

SEGV, ABRT = signal.SIGSEGV, signal.SIGABRT
SYMPTOMS = {"null_pointer", "wild_pointer", "abort"}


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    return compile_library("foreign.cpp", tmp_path_factory.mktemp("foreign") / "foreign.so", "-g")


@pytest.fixture(scope="module")
def misuse(tmp_path_factory):
    """Gives the folder that has the extension for a Python."""
    folders = {}

    def build(python, *flags):
        if (python, flags) not in folders:
            folder = folders[python, flags] = tmp_path_factory.mktemp("misuse")
            headers = python_config(program(python), "INCLUDEPY")
            compile_library("misuse.cpp", folder / "misuse.so", f"-I{headers}", *flags or ["-g"])
        return folders[python, flags]

    return build


@pytest.fixture
def crash(lab, foreign, misuse):
    """Runs a program to its crash, and gives its report from `pyext run` and from its core."""

    def run(python, source, number, *flags):
        head = f"import gc, mmap, threading\nlib = ctypes.CDLL('{foreign}')\n"
        if "misuse." in source:
            head += f"sys.path.append('{misuse(python, *flags)}')\nimport misuse\n"
        argv = lab.write(python, head + source)
        _, (process,) = lab.supervise(argv, status=-number)
        core = lab.kernel_core(argv, number)
        report = json.loads(pyext("core", core, "--json").stdout)
        core.unlink()
        return process, report["processes"][0]

    return run


def kinds(process):
    return [finding["kind"] for finding in process["findings"]]


def assert_cause(processes, kind, words="", *, guess=False, **facts):
    for process in processes:
        assert kinds(process)[:1] == [kind], process["findings"]
        cause = process["findings"][0]
        assert words in cause["message"]
        assert {name: cause["facts"].get(name) for name in facts} == facts
        assert guess is None or ("[a guess]" in cause["message"]) == guess
        assert set(kinds(process)[1:]) <= SYMPTOMS | {"fatal_error"}


def shown(process):
    return [each["function"] for each in process["threads"][0]["frames"] if not each["folded"]]


def call(function):
    return f"misuse.{function}(lambda: [{{}}, []])"


@pytest.mark.parametrize(
    ("python", "function", "number", "api"),
    [
        ("debian", "call_unlocked", SEGV, "PyObject_CallObject"),
        ("debian", "release_twice", ABRT, "PyEval_SaveThread"),
        ("3.13", "allocate_unlocked", SEGV, "PyBytes_FromStringAndSize"),
        ("3.13", "ask_state_unlocked", ABRT, "PyThreadState_Get"),
        *(
            wide(python, function, SEGV, api)
            for python in ["3.8", "3.10", "3.12", "3.13t", "3.14t", "3.15"]
            for function, api in [
                ("call_unlocked", "PyObject_CallObject"),
                ("raise_unlocked", "PyErr_SetString"),
            ]
        ),
    ],
)
def test_call_without_the_gil(crash, python, function, number, api):
    processes = crash(python, call(function), number)
    assert_cause(processes, "no_gil", "had released the GIL", function=function, api=api)


def test_call_from_a_thread_without_a_state(crash):
    processes = crash("3.13", call("call_from_own_thread"), SEGV)
    assert_cause(processes, "no_gil", "PyGILState_Ensure", function="notify")


def test_return_without_the_gil(crash):
    assert_cause(crash("3.13", call("return_unlocked"), SEGV), "no_gil", "returned", guess=True)


@pytest.mark.wide
def test_call_without_the_gil_from_a_stripped_extension(crash):
    processes = crash("debian", call("raise_unlocked"), SEGV, "-s", "-fvisibility=hidden")
    assert_cause(processes, "no_gil", "code in misuse.so called PyErr_SetString")


@pytest.mark.parametrize("python", ["debian", wide("3.13"), wide("3.14t")])
@pytest.mark.parametrize(
    "function", ["fault_unlocked", "free_raw_unlocked", "pass_null", "fault_at_exit"]
)
def test_a_plain_null_pointer_is_no_misuse(crash, python, function):
    for process in crash(python, call(function), SEGV):
        assert kinds(process) == ["null_pointer"]


@pytest.mark.parametrize("python", ["debian", "3.13", wide("3.8"), wide("3.15")])
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("misuse.give_up(0)", "the table of rows is damaged"),
        ("misuse.give_up_with(b'row %d: no GIL held' % 7)", "row 7: no GIL held"),
    ],
    ids=["constant", "computed"],
)
def test_fatal_error(crash, python, source, message):
    processes = crash(python, source, ABRT)
    assert_cause(processes, "fatal_error", message=message)
    assert {"Py_FatalError", "_Py_FatalErrorFunc"} & set(shown(processes[0]))


@pytest.mark.parametrize(
    ("python", "statement", "number", "name"),
    [
        ("debian", "misuse.borrow_none(0)", ABRT, "None"),
        ("debian", "misuse.release_too_often(ValueError)", SEGV, "the type ValueError"),
        wide("3.8", "misuse.borrow_none(0)", ABRT, "None"),
        wide("3.10", "misuse.release_too_often(True)", ABRT, "True"),
    ],
)
def test_a_static_object_loses_its_references(crash, python, statement, number, name):
    processes = crash(python, f"for _ in range(100_000): {statement}", number)
    assert_cause(processes, "reference_count", object=name)
    assert python != "3.8" or "none_dealloc" in shown(processes[0])


@pytest.mark.parametrize("python", ["debian", "3.13", wide("3.8")])
def test_a_variable_refers_to_a_freed_object(crash, python):
    source = "def load():\n row = bytes(50_000_000)\n misuse.borrow(row)\n len(row)\nload()"
    assert_cause(crash(python, source, SEGV), "reference_count", variable="row", frame="load")


@pytest.mark.parametrize("python", ["debian", "3.13", wide("3.8"), wide("3.15")])
def test_the_collector_meets_a_freed_object(crash, python):
    source = "rows = {'a': misuse.wrap_without_reference(bytes(50_000_000))}\ngc.collect()"
    assert_cause(crash(python, source, SEGV), "freed_object", variable="rows['a'][0]")


@pytest.mark.parametrize(
    ("python", "function", "number", "culprit"),
    [
        ("debian", "keep_in_static", ABRT, "Cache::~Cache"),
        ("3.13", "call_at_exit", SEGV, "say_goodbye"),
        ("3.13", "call_from_late_thread", SEGV, "notify"),
        wide("3.8", "keep_in_static", SEGV, "Cache::~Cache"),
        wide("3.13", "keep_in_static", ABRT, "Cache::~Cache"),
    ],
)
def test_use_after_finalization(crash, python, function, number, culprit):
    processes = crash(python, call(function), number)
    assert_cause(processes, "after_finalization", function=culprit)
    assert ("exit" in shown(processes[0])) == (culprit != "notify")


@pytest.mark.parametrize(
    ("function", "number", "words"),
    [
        ("relock_in_destructor", ABRT, "met a destructor"),
        ("swallow_the_exit", ABRT, "catch (...)"),
        ("drop_while_unwinding", ABRT, "cleanup code"),
        ("use_destroyed_static", SEGV, "was in exit()"),
    ],
)
def test_daemon_thread(crash, function, number, words):
    source = (
        f"threading.Thread(target=misuse.{function}, args=[lambda: [[]]], daemon=True).start()\n"
        "misuse.wait_until_working(0)"
    )
    culprit = "Cache::~Cache" if "drop" in function else function
    processes = crash("debian", source, number)
    assert_cause(processes, "daemon_thread", words, guess=number == SEGV, function=culprit)


def test_a_failed_check_of_the_cxx_library(crash):
    processes = crash("debian", "misuse.index_past_the_end(0)", ABRT, "-g", "-D_GLIBCXX_ASSERTIONS")
    assert_cause(processes, "failed_assert", "was misused, in index_past_the_end at misuse.cpp")


def test_an_unjoined_thread_at_exit_is_no_daemon_thread(crash):
    assert_cause(crash("debian", call("forget_to_join"), ABRT), "terminate", "not joined")


LISTEN = "lib.set_listener(ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda level: print(level)))\n"
REUSE = "rows = [bytes([65 + i % 26]) * (i % 400) for i in range(20000)]\n"


@pytest.mark.parametrize("python", ["debian", "3.13", wide("3.10")])
@pytest.mark.parametrize("later", ["", REUSE], ids=["at once", "reused"])
def test_freed_callback(crash, python, later):
    processes = crash(python, f"{LISTEN}gc.collect()\n{later}lib.emit(3)", SEGV)
    assert_cause(processes, "freed_callback", function="emit")


@pytest.mark.parametrize("python", ["debian", wide("3.13")])
@pytest.mark.parametrize(
    "body", ["ctypes.string_at(8)", "ctypes.c_int.from_address(8).value", "lib.count_rows(None)"]
)
def test_a_crash_in_a_live_callback_is_its_own(crash, python, body):
    source = (
        f"{LISTEN}gc.collect()\nkept = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _: {body})\n"
        "lib.set_listener(kept)\nlib.emit(3)"
    )
    for process in crash(python, source, SEGV):
        assert kinds(process) == ["null_pointer"]


@pytest.mark.parametrize("low", [0x12340000, 0x92340000], ids=["positive", "negative"])
@pytest.mark.parametrize("lacks", ["a restype", "argtypes"])
def test_truncated_pointer(crash, low, lacks):
    setup = "lib.open_table.restype = ctypes.c_void_p\n" if lacks == "argtypes" else ""
    processes = crash("3.13", f"{setup}table = lib.open_table({low})\nlib.count_rows(table)", SEGV)
    assert_cause(processes, "truncated_pointer", f"lacks {lacks}", variable="table")
    assert all(int(each["findings"][0]["facts"]["pointer"], 16) >> 32 for each in processes)


def test_a_small_wild_pointer_was_not_cut(crash):
    for process in crash("3.13", "lib.count_rows(ctypes.c_void_p(0x1234000))", SEGV):
        assert kinds(process) == ["wild_pointer"]


def test_a_large_index_is_no_cut_pointer(crash):
    source = """
import cffi
space, index = mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE | 0x4000), 16_000_000  # MAP_NORESERVE
cffi.FFI().cast("char *", 1)[index]
"""
    for process in crash("incidents", source, SEGV):
        assert kinds(process) == ["wild_pointer"]


def test_a_call_through_cffi_is_no_callback_of_ctypes(crash):
    source = "import cffi\nffi = cffi.FFI()\nffi.cdef('int strlen(char *);')\nffi.dlopen(None).strlen(ffi.NULL)"
    for process in crash("incidents", source, SEGV):
        assert kinds(process) == ["null_pointer"]


@pytest.mark.parametrize("library", ["numpy", wide("torch")])
def test_the_elements_before_a_slice_are_no_header(crash, library):
    source = f"import {library}\npart = {library}.arange(1000)[50:53]\nlib.count_rows(None)"
    for process in crash("torch-2.14", source, SEGV):
        assert kinds(process) == ["null_pointer"]


@pytest.mark.parametrize("kind", ["ctypes.c_void_p", "ctypes.POINTER(ctypes.c_int)"])
def test_a_pointer_outlives_its_buffer(crash, kind):
    source = f"rows = ctypes.cast(ctypes.addressof(ctypes.create_string_buffer(50_000_000)), {kind})\nlib.count_rows(rows)"
    assert_cause(crash("3.13", source, SEGV), "unmapped_buffer", "It was freed", variable="rows")


@pytest.mark.parametrize("python", ["debian", "3.13", wide("3.8"), wide("3.15")])
def test_daemon_thread_inside_a_standard_stream(crash, python):
    source = """
import select
reader, writer = os.pipe()
os.dup2(reader, 0)
os.write(writer, b"y")
threading.Thread(target=sys.stdin.buffer.read, daemon=True).start()
while select.select([0], [], [], 0.01)[0]: pass
"""
    assert_cause(crash(python, source, ABRT), "daemon_thread", "still using sys.stdin")


# Two pages at `start`, with none mapped on either side.
FENCED = """
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
start = libc.mmap(None, 4 * 4096, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0) + 4096
for fence in (start - 4096, start + 8192): libc.munmap(ctypes.c_void_p(fence), 4096)
def draw(pixels):
    %s
draw((ctypes.c_char * 8192).from_address(start))
"""


@pytest.mark.parametrize(
    ("statement", "words", "offset"),
    [
        ("lib.fill(pixels, 9000, 1)", "just past the end", 8192),
        ("lib.fill(pixels, 2, ctypes.c_long(-1))", "1 byte before the start", -1),
    ],
    ids=["past", "before"],
)
def test_buffer_overrun(crash, statement, words, offset):
    source = FENCED % statement
    assert_cause(
        crash("3.13", source, SEGV), "buffer_overrun", words, variable="pixels", offset=offset
    )


def test_a_loop_that_runs_over_other_objects_is_an_overrun(crash):
    source = "import cffi\nffi = cffi.FFI()\nrows = ffi.new('char[]', 8_000_000)\nlib.fill(ctypes.c_void_p(int(ffi.cast('size_t', rows))), ctypes.c_long(1 << 40), 1)"
    assert_cause(crash("incidents", source, SEGV), "buffer_overrun", guess=True, function="fill")


def test_a_wild_pointer_far_from_any_buffer(crash):
    for process in crash("3.13", FENCED % "lib.count_rows(ctypes.c_void_p(1 << 45))", SEGV):
        assert kinds(process) == ["wild_pointer"]


SHARED = """
import numpy
class Model:
    def __init__(self):
        memory = mmap.mmap(-1, 1 << 20)
        self.tables = [numpy.ndarray(1 << 17, buffer=memory)]
        memory.close()
    def total(self):
        return self.tables[0].sum()
Model().total()
"""


def test_unmapped_buffer(crash):
    processes = crash("torch-2.14", SHARED, SEGV)
    assert_cause(processes, "unmapped_buffer", variable="self.tables[0]", size=1 << 20)


def test_read_only_buffer(crash):
    source = FENCED % "libc.mprotect(pixels, 8192, mmap.PROT_READ); lib.fill(pixels, 1, 1)"
    assert_cause(crash("3.13", source, SEGV), "read_only_buffer", variable="pixels")


def test_a_bus_error_names_the_buffer(crash):
    source = """
with open("data.bin", "wb+") as file:
    file.truncate(20000)
    shard = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
shard[9000]
"""
    processes = crash("3.13", source, signal.SIGBUS)
    assert_cause(processes, "bus_error", "byte 9,000 of `shard`", variable="shard")


HEAP = """
import array
def draw():
    others = [bytes(size) for size in range(2000)]
    pixels = %s
    lib.fill(ctypes.byref(ctypes.c_char.from_buffer(pixels)), 100_040, 1)
    %s
draw()
"""
ALLOCATE = "[bytearray(50_000) for _ in range(1000)]"


@pytest.mark.parametrize(
    "buffer",
    [
        "ctypes.create_string_buffer(100_000)",
        "bytearray(100_000)",
        wide("array.array('d', [0]) * 12_500"),
    ],
)
def test_heap_damage_has_a_suspect(crash, buffer):
    processes = crash("3.13", HEAP % (buffer, ALLOCATE), ABRT)
    assert_cause(processes, "heap_damage", "0x4141414141414141", guess=True, variable="pixels")


def test_heap_damage_by_a_buffer_that_is_gone(crash):
    processes = crash("3.13", HEAP % ("bytearray(100_000)", "del pixels"), ABRT)
    assert_cause(processes, "heap_damage", variable=None)


def test_damage_after_a_small_buffer(crash):
    source = """
blocks = [ctypes.create_string_buffer(400) for _ in range(200)]
blocks.sort(key=ctypes.addressof)
at = next(i for i in range(199) if ctypes.addressof(blocks[i + 1]) - ctypes.addressof(blocks[i]) == 400)
name = blocks[at]
del blocks
lib.fill(name, 408, 1)
def allocate():
    return [bytes(400 - sys.getsizeof(b'')) for _ in range(1000)]
allocate()
"""
    assert_cause(crash("debian", source, SEGV), "heap_damage", guess=True, variable="name")


HANDLERS = {
    "raises": (0, SEGV),
    "aborts": (1, ABRT),
    "kills": (2, SEGV),
    "passes on": (3, SEGV),
    "faults": (4, SEGV),
    "returns": (5, SEGV),
}
FAULTHANDLER = "__import__('faulthandler').enable()\n"


@pytest.mark.parametrize("chain", ["alone", "after faulthandler", wide("before faulthandler")])
@pytest.mark.parametrize("handler", HANDLERS)
def test_the_first_fault_outlasts_its_handlers(crash, handler, chain):
    way, number = HANDLERS[handler]
    own = f"lib.handle_faults({way})\n"
    setup = {"alone": own, "after faulthandler": own + FAULTHANDLER}.get(chain, FAULTHANDLER + own)
    for process in crash("3.13", setup + "lib.count_rows(ctypes.c_void_p(0x1234000))", number):
        assert process["crash"]["signal"] == number.name
        assert process["crash"]["address"] == "0x1234010"
        assert kinds(process) == ["wild_pointer"]


def test_the_first_fault_outlasts_a_handler_on_its_own_stack(crash):
    source = FAULTHANDLER + "lib.handle_faults(7)\nlib.count_rows(ctypes.c_void_p(0x1234000))"
    for process in crash("3.13", source, SEGV):
        assert process["crash"]["address"] == "0x1234010"


def test_the_first_fault_outlasts_a_handler_that_exits(lab, foreign):
    source = f"lib = ctypes.CDLL('{foreign}')\nlib.handle_faults(6)\nlib.count_rows(None)"
    text, _ = lab.supervise(lab.write("3.13", source), status=3)
    assert "A null pointer: count_rows" in text
    assert "A signal handler caught that SIGSEGV" in text


def test_cffi_buffer(crash):
    source = f"""
import cffi
ffi = cffi.FFI()
ffi.cdef("void fill(void*, long, long);")
weights = ffi.new("double[]", 12_500)
ffi.dlopen(lib._name).fill(weights, 100_040, 1)
{ALLOCATE}
"""
    processes = crash("binders", source, ABRT)
    assert_cause(processes, "heap_damage", "100,000 bytes", guess=True, variable="weights")


def test_freed_cffi_callback(crash):
    # cffi links a freed closure by its first word. An illegal instruction there fixes the signal.
    source = """
import cffi
ffi = cffi.FFI()
address = int(ffi.cast("long", ffi.callback("void(int)", print)))
gc.collect()
ctypes.memmove(address, b"\\x0f\\x0b", 2)
lib.set_listener(ctypes.c_void_p(address))
lib.emit(3)
"""
    assert_cause(crash("binders", source, signal.SIGILL), "freed_callback", "a cffi callback")
