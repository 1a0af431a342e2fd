"""py-eval and log points. The program prints what it finds in its own variables."""

import os
import re

import pytest

from .harness.debuggers import is_lldb
from .harness.lab import eventually
from .harness.matrix import PYEXT, PYTHONS, mostly_wide, program, wide
from .harness.terminal import Terminal


def matrix(*quick):
    """Every Python in gdb, and some in the other debuggers."""
    return [
        *(
            wide("gdb", *each.values) if hasattr(each, "values") else ("gdb", each)
            for each in mostly_wide(PYTHONS, *quick)
        ),
        wide("lldb", "3.8"),
        wide("lldb", "3.13"),
        wide("lldb-21", "3.12"),
        wide("cuda-gdb-13", "3.11"),
    ]


def debug(lab, debugger, python, source, commands):
    """The output of each command, by its text. `source` marks a line with "# stop"."""
    (lab.folder / "program.py").write_text(source)
    line = next(n for n, text in enumerate(source.splitlines(), 1) if "# stop" in text)
    commands = [each.replace("STOP", f"program.py:{line}") for each in commands]
    outputs = lab.debug(debugger, commands, argv=[program(python), "program.py"], launcher=True)
    return dict(zip(commands, outputs)), "".join(outputs)


def printed(output):
    return re.sub(r"(?m)^(Continuing\.|\[.*[Tt]hread.*\])?\n", "", output).strip()


SCOPES = """import sys, time
rate = 1
def helper():
    return 7
def spin():
    while True:
        try:
            helper()
        except:
            pass
def inner(items):
    shared = "old"
    def read():
        return shared
    count = len(items)  # stop
    print("inner:", items, count, read(), rate, flush=True)
def outer():
    label = "first"
    inner([1, 2, 3])
    print("outer:", label, sys.gettrace() is None or "hooked", flush=True)
outer()
"""


@pytest.mark.parametrize(("debugger", "python"), [*matrix("3.8"), ("lldb", "3.15")])
def test_values_assignments_and_failures(lab, debugger, python):
    expected = {
        "py-eval -len(items)": "-3",
        "py-eval --rate": "1",
        "py-eval 'a  b' if  [n * rate for n in items] else 0": "'a  b'",
        "py-eval helper()": "7",
        "py-eval import math; math.floor(2.5)": "2",
        "py-eval --length 5 'x' * 10**6": "'xxxx…",
        r"py-eval type('T', (), {'__repr__': lambda _: '\x1b[2J\nb'})()": "\\x1b[2J\nb",
        "py-eval items = items + [4]; shared = 'new'; rate = 2": "",
        "py-eval kept = 5": "",
        "py-eval kept + len(items)": "9",
        "py-eval 1 / 0": "ZeroDivisionError: division by zero",
        "py-eval sys.exit(3)": "SystemExit: 3",
    }
    endless = [
        f"py-eval --timeout 0.1 {code}"
        for code in ("while True: pass", "spin()", "time.sleep(999)")
    ]
    commands = ["py-break STOP", "run", "py-break helper", *expected, *endless, "py-eval 1 +"]
    commands += ["py-up", "py-eval label = 'second'", "py-eval label", "py-frame", "py-down"]
    commands += ["py-next", "py-eval count", "py-break --delete", "continue"]
    outputs, _ = debug(lab, debugger, python, SCOPES, commands)
    assert {command: printed(outputs[command]) for command in expected} == expected
    for command in endless:
        assert "ended after 0.1 s" in outputs[command]
    assert "SyntaxError" in outputs["py-eval 1 +"]
    assert printed(outputs["py-eval label"]) == "'second'"
    assert "outer at program.py" in outputs["py-frame"]
    assert "inner at program.py:16" in outputs["py-next"]
    assert printed(outputs["py-eval count"]) == "4"
    assert "inner: [1, 2, 3, 4] 4 new 2\nouter: second True" in outputs["continue"].replace(
        "\r", ""
    )


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
def test_it_refuses_elsewhere(lab, debugger):
    source = "import os\nos.abort()  # stop\n"
    outputs, _ = debug(lab, debugger, "3.13", source, ["py-eval 0", "run", "py-eval 1"])
    assert "pyext:" in outputs["py-eval 0"]
    assert "only at a Python stop" in outputs["py-eval 1"]


THREADS = """import threading, time
def work(name):
    while True:
        time.sleep(0.001)  # stop
for name in "abc":
    threading.Thread(target=work, args=(name,)).start()
"""


@pytest.mark.parametrize(
    ("debugger", "python"),
    [*(wide("gdb", each) for each in ("3.7", "3.9", "3.11", "3.14t")), wide("lldb", "3.12")],
)
def test_other_threads_keep_their_stops_for_later(lab, debugger, python):
    slow = [f"py-eval time.sleep(0.0{n}) or name" for n in range(1, 6)]
    loop = "py-eval --timeout 0.1 while True: pass"
    commands = ["py-break STOP", "run", "py-print name", *slow, loop, "continue"]
    outputs, _ = debug(lab, debugger, python, THREADS, commands)
    assert {printed(outputs[each]) for each in slow} == {outputs["py-print name"].split()[-1]}
    assert "ended after" in outputs[loop]
    assert "Python breakpoint 1" in outputs["continue"]


@pytest.mark.parametrize(("debugger", "python"), [wide("gdb", "3.10"), wide("lldb", "3.13")])
def test_ctrl_c(lab, debugger, python):
    path, mark = lab.folder / "program.py", lab.folder / "started"
    path.write_text(
        f"def spin():\n open({str(mark)!r}, 'w')\n while True: pass\nx = 4\nprint(x * 11)\n"
    )
    env = {**lab.env, "PYEXT_DEBUGGER": program(debugger), "TERM": "dumb", "HOME": str(lab.folder)}
    argv = [PYEXT, "lldb" if is_lldb(debugger) else "gdb", "--", program(python), path]
    with Terminal(argv, env) as terminal:
        at_prompt = r"(?s)x \* 11.*" + (
            r"stop reason.*\(lldb\)" if is_lldb(debugger) else r"\(gdb\)"
        )
        for typed, shown in [("py-break program.py:5", "breakpoint 1 at"), ("run", at_prompt)]:
            terminal.type(typed + "\n")
            terminal.expect(shown)
        terminal.type("py-eval --timeout 0 spin()\n")
        eventually(lambda: os.path.exists(mark))
        for typed, shown in [
            ("\x03", "stopped within py-eval"),
            ("py-next\n", "still under way"),
            ("continue\n", "evaluation was interrupted"),
            ("py-eval x = 5; x + 100\n", "105"),
            ("continue\n", r"\b55\r"),
        ]:
            terminal.type(typed)
            terminal.expect(shown)


LOOP = """for step in range(4):
    loss = {"a": 1 / (step + 1)}
    pass  # stop
print("done", step)
"""


@pytest.mark.parametrize(("debugger", "python"), [("gdb", "3.7"), wide("lldb", "3.14")])
def test_log_points(lab, debugger, python):
    commands = [
        """py-break --log "{{{step}}} if {loss['a']:.2f} {6 // (3 - step)} {exit(1)}" STOP if step % 2""",
        'py-break --log "once {step=}" --temporary STOP if missing',
        "run",
        "py-break --list",
    ]
    _, text = debug(lab, debugger, python, LOOP, commands)
    assert "{1} if 0.50 3 <SystemExit: 1>\n" in text
    assert re.search(r"\{3\} if 0.25 <ZeroDivisionError: .*> <SystemExit: 1>\n", text)
    assert "{2}" not in text
    assert text.count("The condition of log point 2 failed with NameError") == 1
    assert "done 3" in text
    assert "hit 2 times" in text
