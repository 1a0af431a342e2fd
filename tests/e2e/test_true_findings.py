"""A crash that resembles another gets its own finding or none, and a failed diagnosis is noted."""

import json
import signal

import pytest

from .harness.compile import compile_library
from .harness.lab import pyext
from .harness.matrix import wide

SEGV, ABRT, FPE = signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE
TRAP = "floating_point_trap"
ITEMS = "odd.divide_by_item(-2**31, (ctypes.c_int * 4)(5, 5, 5, %d), word(2))"
# The call, the signal, and the kind and some words of the only finding.
CRASHES = {
    "unjoined in catch": ("odd.in_catch_block(0)", ABRT, "terminate", "in a catch block"),
    "abort in catch": ("odd.in_catch_block(1)", ABRT, None, ""),
    "thrown in catch": ("odd.in_catch_block(2)", ABRT, "uncaught_exception", "no more data"),
    "rethrown in catch": ("odd.in_catch_block(3)", ABRT, "uncaught_exception", "handled"),
    "noexcept": ("odd.leave_noexcept()", ABRT, "uncaught_exception", "no more data"),
    "bare throw": ("odd.rethrow_nothing()", ABRT, "terminate", "`throw;`"),
    "thread exit": ("odd.exit_through_noexcept()", ABRT, "terminate", "pthread_exit()"),
    "old assert": ("odd.survive_an_assert(); os.abort()", ABRT, None, ""),
    "old assert, kill": ("odd.survive_an_assert(); os.kill(os.getpid(), 6)", ABRT, None, ""),
    "overflow": ("odd.trap_product(real(1e300), real(1e300))", FPE, TRAP, "an overflow"),
    "underflow": ("odd.trap_product(real(1e-300), real(1e-300))", FPE, TRAP, "an underflow"),
    "invalid": ("odd.trap_product(real(1e999), real(0))", FPE, TRAP, "an invalid operation"),
    "real by zero": ("odd.trap_quotient(real(1), real(0))", FPE, TRAP, "point division by zero"),
    "x87": ("odd.trap_x87(real(1))", FPE, TRAP, "point division by zero"),
    "sent SIGFPE": ("os.kill(os.getpid(), 8)", FPE, None, ""),
    "INT_MIN / -1": ("odd.divide_by_register(-2**31, -1)", FPE, "division_overflow", "not fit"),
    "INT_MIN / 0": ("odd.divide_by_register(-2**31, 0)", FPE, "division_by_zero", "by zero in"),
    "by item -1": (ITEMS % -1, FPE, "division_overflow", "not fit"),
    "by item 0": (ITEMS % 0, FPE, "division_by_zero", "by zero in"),
    "by global": ("odd.divide_by_global()", FPE, "division_overflow", "not fit"),
    "large array": ("odd.large_array()", SEGV, "stack_overflow", "large local array"),
    "large alloca": ("odd.allocate(word(100 << 20))", SEGV, "stack_overflow", "use 102,"),
    "absurd alloca": ("odd.allocate(word(1 << 33))", SEGV, "wild_pointer", "far from any stack"),
    "lost stack": ("odd.lose_the_stack(word(0x1234000))", SEGV, "wild_pointer", "0x1233ff8"),
    "impossible stack": (
        "odd.lose_the_stack(word(0xdead << 48))",
        signal.SIGBUS,
        "wild_pointer",
        "cannot exist",
    ),
    "above a stack": (
        "odd.stray_on_small_stack(True)",
        SEGV,
        "buffer_overrun wild_pointer",
        "write_upward",
    ),
    "below a stack": ("odd.stray_on_small_stack(False)", SEGV, "wild_pointer", "write_upward"),
    "privileged": ("odd.halt()", SEGV, "illegal_instruction", "privileged instruction in halt"),
    "return to null": ("odd.return_to(word(0))", SEGV, "null_pointer", "or returned to"),
    "impossible return": ("odd.return_to(word(0xdead << 48))", SEGV, "wild_pointer", "returned"),
    "in a handler": ("odd.fault_in_a_handler()", SEGV, "null_pointer", "write_upward"),
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    library = tmp_path_factory.mktemp("odd") / "odd.so"
    compile_library("odd_faults.cpp", library, "-g", "-fno-stack-clash-protection")
    return f"odd, real, word = ctypes.CDLL('{library}'), ctypes.c_double, ctypes.c_uint64\n"


def assert_finding(process, kind, words):
    assert [finding["kind"] for finding in process["findings"]] == (kind or "").split()
    assert all(words in finding["message"] for finding in process["findings"])


@pytest.mark.parametrize(
    "handler", ["", "__import__('faulthandler').enable()\n"], ids=["plain", "faulthandler"]
)
@pytest.mark.parametrize("case", CRASHES)
def test_crash_gets_only_its_own_finding(lab, odd, case, handler):
    source, number, kind, words = CRASHES[case]
    argv = lab.write("3.13", odd + handler + source)
    _, (process,) = lab.supervise(argv, status=-number)
    assert_finding(process, kind, words)
    report = json.loads(pyext("core", lab.kernel_core(argv, number), "--json").stdout)
    assert_finding(report["processes"][0], kind, words)


@pytest.mark.parametrize("viewer", ["gdb", "lldb", wide("gdb:core")])
def test_debugger_names_the_floating_point_trap(lab, odd, viewer):
    argv = lab.write("3.13", odd + CRASHES["overflow"][0])
    if viewer == "gdb:core":
        outputs = lab.debug("gdb", ["pyext diagnose"], argv=argv, core=lab.kernel_core(argv, FPE))
    else:
        outputs = lab.view(viewer, argv, ["pyext diagnose"]).outputs
    assert outputs[0].startswith("A floating-point trap: an overflow in trap_product")


def test_an_old_fault_is_not_blamed_for_the_same_signal_from_outside(lab, odd, faults):
    source = f"""
import faulthandler, mmap, time
running, parent = mmap.mmap(-1, 1), os.getpid()
running[0] = 0
if os.fork() == 0:
    while not running[0]: time.sleep(0.01)
    os.kill(parent, 11)
    os._exit(0)
running[0] = 0
ctypes.CDLL("{faults}").fault_and_survive()
faulthandler.enable()
odd.spin(ctypes.byref(ctypes.c_char.from_buffer(running)))
"""
    _, (process,) = lab.supervise(lab.write("3.13", odd + source), status=-SEGV)
    assert (process["findings"], process["crash"]["address"]) == ([], None)


def test_an_allocator_that_the_loader_calls_is_no_static_initializer(lab, faults):
    (lab.folder / "allocator.cpp").write_text("""
extern "C" {
void* __libc_calloc(unsigned long, unsigned long);
int* volatile broken;
volatile int armed;
void* calloc(unsigned long count, unsigned long size) {
  if (armed) *broken = 1;
  return __libc_calloc(count, size);
}
void* dlopen(const char*, int);
void load(const char* path) { armed = 1; dlopen(path, 2); }
}""")
    allocator = compile_library(lab.folder / "allocator.cpp", lab.folder / "allocator.so")
    argv = lab.write("3.13", f"ctypes.CDLL(None).load(b'{faults}')")
    _, (process,) = lab.supervise(["env", f"LD_PRELOAD={allocator}", *argv], status=-SEGV)
    assert_finding(process, "null_pointer", "calloc")


WORKER = """
def _worker_loop(worker_id):
    ctypes.POINTER(word).in_dll(ctypes.CDLL(None), "environ")[0] = 8192
    odd.abort_with_message_at(word(4096))
os.environ["RANK"] = "5"
_worker_loop(3)
"""


def test_a_failed_diagnosis_leaves_a_note_and_the_others(lab, odd):
    (lab.folder / "torch/utils/data/_utils").mkdir(parents=True)
    argv = lab.write("3.13", odd + WORKER, "torch/utils/data/_utils/worker.py")
    text, (process,) = lab.supervise(argv, status=-ABRT)
    assert_finding(process, "dataloader", "worker 3")
    assert process["rank"] == 5
    rank, cause = process["notes"]
    assert "could not be sure of the rank" in rank
    assert "could not find the cause of the crash: <unreadable at 0x1004" in cause

    core = lab.kernel_core(argv, ABRT)
    texts = [text, pyext("core", core).stdout, pyext("core", core, "-x", "diagnose").stdout]
    texts += lab.debug("gdb", ["pyext diagnose"], argv=argv, core=core)
    for each in texts:
        assert "It was DataLoader worker 3." in each
        assert cause in each
