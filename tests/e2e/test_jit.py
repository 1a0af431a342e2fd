"""Names, lines and stacks of code that a JIT compiler has made."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import pyext
from .harness.matrix import PYEXT, wide
from .harness.reports import assert_matches_truth, assert_whole, functions, in_order, shown

NUMBA = """import numba
stop = native.stop_here
stop.argtypes, stop.restype = [ctypes.c_void_p], None
@numba.njit(debug=True)
def gather(text):
    stop(text)
    return 1
@numba.njit(debug=True)
def score(text):
    return gather(text) * 2
text = ctypes.create_string_buffer(1)
score(ctypes.addressof(text))
"""


@pytest.mark.wide
@pytest.mark.parametrize("viewer", ["dump", "core", "run", "gdb", "lldb"])
def test_numba(lab, viewer):
    argv = lab.write("kernels", NUMBA)
    if viewer == "run":
        _, (report,) = lab.supervise(argv, status=-signal.SIGSEGV)
    else:
        report = lab.view(viewer, argv).report
    assert_whole(report)
    frames = [f for f in report["threads"][0]["frames"] if f["module"] == "[jit]"]
    assert [(f["function"], Path(f["file"]).name, f["line"]) for f in frames[:2]] == [
        ("__main__::gather", "program.py", 7),
        ("__main__::score", "program.py", 11),
    ]


def backtrace_in_pyext_gdb(lab, *arguments):
    command = [PYEXT, "gdb", "-nx", "-batch", *map(str, arguments)]
    options = {"env": lab.crashing_env, "cwd": lab.folder, "timeout": TIMEOUT, "text": True}
    return subprocess.check_output(command, stderr=subprocess.STDOUT, **options)


@pytest.mark.wide
@pytest.mark.parametrize("way", ["run", "attach"])
def test_gdbs_own_backtrace_with_lazy_symbols(lab, way):
    argv = lab.write("kernels", NUMBA)
    if way == "run":
        text = backtrace_in_pyext_gdb(lab, "-ex", "run", "-ex", "bt", "--", *argv)
    else:
        with lab.running(argv) as child:
            text = backtrace_in_pyext_gdb(lab, "-p", child.pid, "-ex", "bt")
    assert re.search(r"__main__::gather.*program.py:7\n.*__main__::score.*program.py:11\n", text)


TRAMPOLINES = """
sys.activate_stack_trampoline("perf")
def inner(): native.stop_here(truth())
def outer(): inner()
outer()
"""


@pytest.fixture
def perf_maps(lab):
    yield
    Path(f"/tmp/perf-{lab.truth()['pid']}.map").unlink()


@pytest.mark.usefixtures("perf_maps")
@pytest.mark.parametrize("viewer", ["dump", "core", "run"])
def test_perf_trampolines(lab, viewer):
    argv = lab.write("3.13", TRAMPOLINES)
    if viewer == "run":
        _, (report,) = lab.supervise(argv, status=-signal.SIGSEGV)
    else:
        report = lab.view(viewer, argv).report
    assert_whole(report)
    assert_matches_truth(report, lab.truth())
    (thread,) = report["threads"]
    assert shown(thread)[-4:] == ["stop_here", "inner", "outer", "<module>"]
    assert in_order([f"py::inner:{argv[1]}", f"py::outer:{argv[1]}"], functions(thread))


@pytest.mark.usefixtures("perf_maps")
def test_a_perf_map_of_an_earlier_process_is_ignored(lab):
    with lab.running(lab.write("3.13", TRAMPOLINES)) as child:
        path = Path(f"/tmp/perf-{child.pid}.map")
        path.write_text(
            "junk\n\n12 zz\n0 ffffffffffffffff all\x1b[2J\n0 ffffffffffffffff unfinished"
        )
        text = pyext("dump", child.pid).stdout
        assert "C++ all" in text
        assert "\x1b" not in text
        os.utime(path, (1, 1))
        assert "C++ all" not in pyext("dump", child.pid).stdout


HOT_PYTHON = """assert sys._jit.is_enabled()
class Stop:
    def __radd__(self, _): native.stop_here(truth()); return 0
def work(items):
    for item in items: sum(item)
work([(1,)] * 50_000 + [(Stop(),)])
"""


@pytest.mark.parametrize(
    ("python", "viewer"), [("3.14", "dump"), ("3.14", "core"), wide("3.15", "dump")]
)
def test_cpythons_jit(lab, python, viewer):
    lab.env["PYTHON_JIT"] = "1"
    view = lab.view(viewer, lab.write(python, HOT_PYTHON))
    assert_whole(view.report)
    assert_matches_truth(view.report, view.truth)
    natives = [f for f in view.report["threads"][0]["frames"] if f["kind"] == "native"]
    assert any(frame["module"] in (None, "[jit]") for frame in natives)
