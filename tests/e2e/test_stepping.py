"""py-break and the Python steps, against sys.settrace."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.debuggers import is_lldb
from .harness.lab import eventually, script
from .harness.matrix import GENERATIONS, PROGRAMS, PYTHONS, mostly_wide, wide

SOURCE = (PROGRAMS / "lines.py").read_text().splitlines()
LINE = {text.rpartition("# line: ")[2]: n for n, text in enumerate(SOURCE, 1) if "# line: " in text}
MATRIX = [
    *(
        wide("gdb", *each.values) if hasattr(each, "values") else ("gdb", each)
        for each in mostly_wide(PYTHONS, "3.7", "debian", "3.12", "3.14t")
    ),
    wide("lldb", "3.7"),
    ("lldb", "3.15"),
    wide("lldb-21", "3.13"),
    wide("gdb-18", "3.11"),
    wide("cuda-gdb-13", "3.12"),
]
OLD_AND_NEW = ["3.10", "3.13"]


def true_lines(python):
    return [
        tuple(each)
        for each in json.loads(subprocess.check_output(script(python, "lines.py", "trace")))
    ]


def stops(outputs):
    found = re.findall(r"Py  (\S+) at (?:lines|program)\.py:(\d+)", "".join(outputs))
    return [(name.rpartition(".")[2], int(line)) for name, line in found]


def debug(lab, python, commands, debugger="gdb", argv=None):
    return lab.debug(debugger, commands, argv=argv or script(python, "lines.py"), launcher=True)


@pytest.mark.parametrize(("debugger", "python"), MATRIX)
def test_hits_and_steps_are_the_line_events(lab, debugger, python):
    events = true_lines(python)
    wanted = [event for event in events if event[1] in LINE.values()]
    assert len(LINE) > 10
    commands = [f"py-break lines.py:{line}" for line in LINE.values()]
    commands += ["run", *["continue"] * len(wanted)]
    outputs = debug(lab, python, commands, debugger)
    assert stops(outputs) == wanted
    assert "exited" in outputs[-1]
    assert "".join(outputs).count("hooks into Python") == 1

    commands = ["py-break --temporary lines.work", "run", *["py-step"] * (len(events) - 1)]
    assert stops(debug(lab, python, commands, debugger)) == events


@pytest.mark.parametrize("python", OLD_AND_NEW)
def test_next_and_finish(lab, python):
    own = [event for event in true_lines(python) if event[0] == "work"]
    commands = ["py-break --temporary work", "run", *["py-next"] * (len(own) - 1)]
    assert stops(debug(lab, python, commands)) == own

    commands = [
        f"py-break --temporary lines.py:{LINE[name]}" for name in ("yield", "raise", "await")
    ]
    commands += [
        "run",
        "py-finish",
        "continue",
        "py-next",
        "py-finish",
        "continue",
        "py-next",
        "py-next",
    ]
    assert stops(debug(lab, python, commands)) == [
        ("numbers", LINE["yield"]),
        ("work", LINE["for"]),
        ("fail", LINE["raise"]),
        ("guarded", LINE["except"] - 1),
        ("work", LINE["add"]),
        ("wait_twice", LINE["await"]),
        ("wait_twice", LINE["await"] + 1),
        ("wait_twice", LINE["await"] + 2),
    ]


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
@pytest.mark.parametrize("python", OLD_AND_NEW)
def test_conditions_counts_and_the_list(lab, debugger, python):
    commands = [
        f"py-break lines.py:{LINE['add']} if number - 1 == 0",
        "py-break --ignore 2 guarded",
        f"py-break lines.py:{LINE['yield'] + 1}",
        "py-break lines.py:999",
        "py-break nowhere.at_all",
        f"py-break lines.py:{LINE['last']} if missing",
        "py-break work",
        "py-break --disable 7",
        "run",
        "py-print number",
        "continue",
        "py-locals",
        "py-break --delete 1 2",
        "continue",
        "continue",
        "py-break",
        "continue",
    ]
    *_, first, number, _, variables, _, moved, failed, listed, end = debug(
        lab, python, commands, debugger
    )
    assert f"line {LINE['yield'] + 1} has no code, so it is at " in first
    assert "has no code at or after line 999" in first
    assert (number.split()[-1], variables) == ("1", "number = 2\n")
    assert stops([moved]) == [("numbers", LINE["yield"] + 2)]
    assert "Its condition failed with NameError" in failed
    assert "7   work: pending, disabled; hit 0 times" in listed
    assert "5 (nowhere.at_all) never bound" in end


@pytest.mark.parametrize(
    ("debugger", "python"),
    [("gdb", "3.10"), ("lldb", "3.13"), wide("gdb", "3.13"), wide("lldb", "3.10")],
)
def test_from_native_code_back_to_python(lab, debugger, python):
    argv = lab.write(
        python,
        "def nothing(): pass\nfor _ in range(3):\n    native.call_back(Callback(nothing))\n    done = 1",
    )
    commands = [
        "b call_back",
        "run",
        "py-finish",
        "py-next",
        "py-next",
        "py-next",
        "py-next",
        "py-step",
        "continue",
    ]
    outputs = debug(lab, python, commands, debugger, argv)
    assert stops(outputs) == [("<module>", line) for line in (4, 5, 3, 4)] + [("nothing", 2)]
    assert "call_back" in outputs[6]
    assert "call_back" in outputs[8]


BUSY = """
import threading
stop = False
def spin():
    count = 0
    while not stop:
        count += 1
def other():
    spin()
__import__("signal").signal(2, lambda *_: globals().update(stop=True))
print("stopped", flush=True)
if sys.argv[1] == "alone":
    spin()
else:
    thread = threading.Thread(target=other, daemon=True)
    thread.start()
    while thread.is_alive(): thread.join(0.05)
tools = [sys.monitoring.get_tool(n) for n in range(6)] if hasattr(sys, "monitoring") else []
print("left", [each for each in (sys.getprofile(), sys.gettrace(), vars(sys).get("_pyext"), *tools) if each])
"""


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
@pytest.mark.parametrize("python", [wide("3.8"), "debian", "3.14t"])
@pytest.mark.parametrize("threads", [wide("alone"), "beside"])
def test_attach_to_a_busy_loop_and_leave_nothing(lab, debugger, python, threads):
    with lab.running([*lab.write(python, BUSY), threads], finishes=False) as child:
        commands = [
            "py-break program.py:8",
            "continue",
            "py-print count",
            "continue",
            "py-print count",
            "detach",
        ]
        outputs = lab.debug(debugger, commands, pid=child.pid, launcher=not is_lldb(debugger))
        assert stops(outputs) == [("spin", 8)] * 2
        assert int(outputs[4].split()[-1]) == int(outputs[2].split()[-1]) + 1
        child.send_signal(2)
        assert child.stdout.read() == "left []\n"


@pytest.mark.parametrize("python", OLD_AND_NEW)
def test_another_tracer_still_sees_every_line(lab, python):
    argv = script(python, "lines.py", "trace")
    commands = [
        f"py-break lines.py:{LINE['call']}",
        "run",
        "py-next",
        "continue",
        "continue",
        "continue",
    ]
    outputs = debug(lab, python, commands, argv=argv)
    assert len(stops(outputs)) == 4
    assert json.dumps(true_lines(python)) in outputs[-1]


def test_bad_input(lab):
    commands = ["py-step", "py-break lines.py", "py-break --delete 3", "py-break --ignore x work"]
    outputs = debug(lab, "3.13", commands)
    for output, words in zip(
        outputs,
        ["there is no process", "neither FILE:LINE", "no Python breakpoint 3", "takes a count"],
    ):
        assert words in output
    argv = lab.write("3.13", "native.stop_here(b'')")
    assert "cannot run" in lab.view("gdb:core", argv, ["py-next"]).outputs[0]


@pytest.mark.parametrize("python", ["3.11", "debian"])
def test_hooks_are_off_until_a_function_with_a_breakpoint_is_called(lab, python):
    source = """import threading
def spin():
    any(sys.getprofile() is None for _ in range(5_000_000))
    print("hook", sys.getprofile(), flush=True)
def watched():
    return 1
spin(), watched()
spin(), threading.Thread(target=watched).run()
spin(), (thread := threading.Thread(target=watched)).start(), thread.join()
spin(), __import__("late")
spin()
"""
    (lab.folder / "late.py").write_text("value = 1\n")
    commands = ["py-break program.py:7", "py-break late.py:1", "run", *["continue"] * 4]
    outputs = debug(lab, python, commands, argv=lab.write(python, source))
    assert stops(outputs) == [("watched", 7)] * 3
    assert "<module> at late.py:1" in outputs[5]
    assert "".join(outputs).count("hook None") == 5
    assert "profiler" not in "".join(outputs)
    assert "exited normally" in outputs[6]


@pytest.mark.parametrize("debugger", ["gdb", "cuda-gdb-13"])
def test_gdbs_own_break_in_a_python_file(lab, debugger):
    commands = [
        f"break lines.py:{LINE['add']} if number > 0",
        "run",
        "py-print number",
        "disable 1",
        "continue",
    ]
    outputs = debug(lab, "3.13", commands, debugger)
    assert outputs[2].split()[-1] == "1"
    assert "exited normally" in outputs[4]


@pytest.mark.parametrize("python", mostly_wide(GENERATIONS, "3.10", "3.12"))
def test_function_of_one_line(lab, python):
    argv = lab.write(python, "def short(): return 1\nfor _ in range(4): short()")
    outputs = debug(lab, python, ["py-break program.py:2", "run", *["continue"] * 5], argv=argv)
    assert stops(outputs) == [("<module>", 2)] + [("short", 2)] * 4


@pytest.mark.parametrize("python", [wide("3.8"), "3.11", wide("3.13"), "3.14t"])
def test_threads_that_hit_at_once(lab, python):
    source = """import threading
sys.setswitchinterval(1e-5)
together = threading.Barrier(4)
def once():
    return 1
def work():
    together.wait()
    for _ in range(25): once()
threads = [threading.Thread(target=work) for _ in range(4)]
[each.start() for each in threads], [each.join() for each in threads]
"""
    commands = ["py-break --ignore 999 program.py:6", "run", "py-break"]
    assert "hit 100 times" in debug(lab, python, commands, argv=lab.write(python, source))[-1]


@pytest.mark.parametrize("python", OLD_AND_NEW)
def test_detach_while_the_hooks_are_being_put_in(lab, python):
    source = "native.stop_here(b'')\nprint('well')"
    with lab.running(lab.write(python, source), finishes=False) as child:
        commands = ["py-break program.py:3", "tbreak Py_CompileString", "continue", "detach"]
        child.send_signal(signal.SIGSTOP)
        child.stdin.close()
        outputs = lab.debug("gdb", ["handle SIGSTOP nostop nopass", *commands], pid=child.pid)
        assert "Temporary breakpoint 1, " in outputs[3]
        child.send_signal(signal.SIGCONT)
        assert (child.stdout.read(), child.wait()) == ("well\n", 0)


@pytest.mark.parametrize("python", OLD_AND_NEW)
def test_a_signal_that_waits_still_reaches_the_program(lab, python):
    source = """import time
try:
    print("stopped", flush=True), time.sleep(999)
except KeyboardInterrupt:
    caught = True
"""
    with lab.running(lab.write(python, source), finishes=False) as child:
        eventually(lambda: ") S " in Path(f"/proc/{child.pid}/stat").read_text())
        outputs = lab.debug("gdb", ["py-break program.py:6", "signal SIGINT"], pid=child.pid)
    assert stops(outputs) == [("<module>", 6)]


@pytest.mark.parametrize("python", ["3.10", "binders", "3.13"])
def test_beside_pdb_mocks_and_a_profiler(lab, python):
    source = """import cProfile, io, pdb, unittest.mock
def inner(limit, items):
    return limit
def outer():
    inner(1, [2])
    return 0
with unittest.mock.patch("builtins.open"): outer()
seen = io.StringIO()
pdb.Pdb(stdin=io.StringIO("n\\ns\\nc\\n"), stdout=seen, nosigint=True).runcall(outer)
print("pdb", seen.getvalue().count("program.py("))
cProfile.Profile().runcall(abs, 1)
"""
    commands = [
        "py-break program.inner if any(x > limit for x in items)",
        "run",
        "continue",
        "continue",
    ]
    argv = lab.write(python, source)
    outputs = debug(lab, python, commands, argv=argv)
    assert stops(outputs) == [("inner", 4)] * 2
    assert "failed" not in "".join(outputs)
    assert subprocess.check_output(argv, env=lab.env, text=True) in outputs[-1]
    assert python != "3.10" or "A profiler has replaced" in outputs[-1]


def test_beside_coverage(lab):
    def covered():
        subprocess.run([argv[0], "-m", "coverage", "json", "-q"], cwd=lab.folder, check=True)
        return json.loads((lab.folder / "coverage.json").read_text())["files"]

    python, path = script("binders", "lines.py")
    argv = [python, "-m", "coverage", "run", path]
    subprocess.run(argv, cwd=lab.folder, check=True)
    alone = covered()
    commands = [f"py-break lines.py:{LINE['call']}", "run", "py-step", *["continue"] * 3]
    assert len(stops(debug(lab, "binders", commands, argv=argv))) == 4
    assert covered() == alone


def test_gdbs_tbreak_and_ignore(lab):
    commands = [
        f"tbreak lines.py:{LINE['add']}",
        "ignore 1 1",
        "run",
        "py-print number",
        "continue",
    ]
    outputs = debug(lab, "3.13", commands)
    assert "Python breakpoint 1 at" in outputs[0]
    assert (outputs[3].split()[-1], "exited" in outputs[4]) == ("1", True)


@pytest.mark.parametrize("python", [wide("3.8"), "3.10", wide("debian"), "3.13"])
def test_attach_to_threads_that_hand_over_the_gil(lab, python):
    source = """import threading
def spin(count=0):
    while True:
        count += 1
for _ in range(2): threading.Thread(target=spin, daemon=True).start()
print("stopped", flush=True)
spin()
"""
    with lab.running(lab.write(python, source), finishes=False) as child:
        commands = ["py-break program.py:5", "continue", "continue"]
        assert stops(lab.debug("gdb", commands, pid=child.pid, launcher=True)) == [("spin", 5)] * 2


def test_step_while_the_main_thread_waits_for_the_gil(lab):
    source = """import threading
def work():
    first = 1
    os._exit(0)
threading.Thread(target=work).start()
while True: pass
"""
    outputs = debug(
        lab, "3.12", ["py-break work", "run", "py-step"], argv=lab.write("3.12", source)
    )
    assert stops(outputs) == [("work", 4), ("work", 5)]
