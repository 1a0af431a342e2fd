"""A sanitizer's report gets the mixed stack, with no option set."""

import functools
import shutil
import signal
import subprocess

import pytest

from .harness import watched
from .harness.compile import compile_library
from .harness.lab import eventually
from .harness.reports import in_order, line_of, shown
from .harness.supervised import has_ended
from .test_diagnosis import messages

RUNTIMES = {
    "g++": {"address": "libasan.so", "undefined": "libubsan.so", "thread": "libtsan.so"},
    "clang++-22": {
        "address": "libclang_rt.asan-x86_64.so",
        "undefined": "libclang_rt.ubsan_standalone-x86_64.so",
        "thread": "libclang_rt.tsan-x86_64.so",
    },
}


@pytest.fixture(scope="module", params=RUNTIMES)
def build(request, tmp_path_factory):
    """Makes the library for a sanitizer, and finds the runtime that must be loaded first."""
    compiler = request.param
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")

    @functools.lru_cache(maxsize=None)
    def library(sanitizer):
        output = tmp_path_factory.mktemp(sanitizer) / "sanitized.so"
        flags = ["-g", "-O0", "-w", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"]
        compile_library("sanitized.cpp", output, *flags, compiler=compiler)
        name = RUNTIMES[compiler][sanitizer]
        return output, subprocess.getoutput(f"{compiler} -print-file-name={name}")

    return library


def supervise(lab, built, call, status=1, options=""):
    """The processes of the report. The sanitizer's own symbolizer only costs time here."""
    library, runtime = built
    argv = lab.write("debian", f"def work():\n    ctypes.CDLL({str(library)!r}).{call}\nwork()")
    variables = [f"{tool}SAN_OPTIONS=symbolize=0:{options}" for tool in ("A", "UB", "T")]
    return lab.supervise(["env", f"LD_PRELOAD={runtime}", *variables, *argv], status=status)[1]


def assert_reported(process, tool, error, function):
    place = f"{function} at sanitized.cpp:{line_of(function, 'sanitized.cpp')}"
    assert process["findings"][0]["kind"] == "sanitizer"
    assert messages(process)["sanitizer"].startswith(f"{tool} reported {error} in {place}.")
    assert in_order([function, "work", "<module>"], shown(process["threads"][0]))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("overflow(10)", "heap-buffer-overflow"),
        ("free_twice(0)", "double-free"),
        ("write_to(8)", "SEGV"),
    ],
)
def test_address_sanitizer(lab, build, call, error):
    (process,) = supervise(lab, build("address"), call)
    assert_reported(process, "AddressSanitizer", error, call.partition("(")[0])


def test_report_in_color_that_ends_in_abort(lab, build):
    options = "abort_on_error=1:color=always"
    (process,) = supervise(lab, build("address"), "overflow(10)", -signal.SIGABRT, options)
    assert_reported(process, "AddressSanitizer", "heap-buffer-overflow", "overflow")
    assert "\n  WRITE of size 4 at 0x" in messages(process)["sanitizer"]
    assert " 40-byte region " in messages(process)["sanitizer"]


def test_undefined_behavior(lab, build):
    (process,) = supervise(lab, build("undefined"), "add(1)")
    assert_reported(process, "UndefinedBehaviorSanitizer", "add-overflow", "add")


@pytest.mark.wide
def test_data_race(lab, build):
    (process,) = supervise(lab, build("thread"), "race(0)", 66, "halt_on_error=1")
    # Only a function's name tells the kind, and Debian strips Clang's runtime.
    error = "an error" if "clang" in build("thread")[1] else "data race"
    assert_reported(process, "ThreadSanitizer", error, "race")


def test_own_exit_is_not_a_report(lab, build):
    processes = supervise(lab, build("address"), "leave(1)")
    assert not any("sanitizer" in messages(process) for process in processes)


@pytest.mark.parametrize(
    "start", ["", "if os.fork(): os._exit(os.wait()[1] >> 8)\n"], ids=["first", "forked"]
)
@pytest.mark.parametrize(("suppressed", "status"), [("leak:*", 0), ("", 1)], ids=["clean", "leaks"])
def test_leak_check_runs_as_without_pyext(lab, build, start, suppressed, status):
    (lab.folder / "suppressed").write_text(suppressed)
    source = start + "__import__('_thread').start_new_thread(native.pause, ())\n"
    source += "for _ in range(9): ctypes.CDLL(None).malloc(1234)"
    options = "LSAN_OPTIONS=suppressions=suppressed:symbolize=0"
    argv = ["env", f"LD_PRELOAD={build('address')[1]}", options, *lab.write("debian", source)]
    text, _ = lab.supervise(argv, status=status)
    assert ("detected memory leaks" in text) == bool(status)
    assert "ptrace" not in text


def test_watcher_ends_after_it_has_let_a_leak_check_run(lab, build):
    argv = watched.write(lab, "pyext_debug.enable()\nprint(watcher())", "debian")
    options = [f"LD_PRELOAD={build('address')[1]}", "LSAN_OPTIONS=exitcode=0:symbolize=0"]
    output, errors = watched.finished(lab, ["env", *options, *argv])
    assert "ptrace" not in errors
    eventually(lambda: has_ended(int(output)))


def test_leak_check_that_cannot_run_is_explained(lab, build):
    call = "add(0); __import__('_thread').start_new_thread(ctypes.CDLL(None).exit, (0,)); native.pause()"
    (process,) = supervise(lab, build("address"), call)
    assert messages(process)["sanitizer"].startswith("LeakSanitizer could not check for leaks")
