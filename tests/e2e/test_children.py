"""Breakpoints hit in the children of a program under `pyext gdb`, while the others run on."""

import re
import shutil
from pathlib import Path

import pytest

from .harness.compile import compile_library
from .harness.debuggers import TIMEOUT, pending_allowed
from .harness.lab import eventually, script
from .harness.matrix import GDBS, PROGRAMS, PYEXT, mostly_wide, program, wide
from .harness.terminal import Terminal

AT = {
    text.rpartition("# line: ")[2]: f"family.py:{number}"
    for number, text in enumerate((PROGRAMS / "family.py").read_text().splitlines(), 1)
    if "# line: " in text
}
CHILDREN = {"fork": 2, "spawn": 2, "forkserver": 2, "pool": 2}
CHILDREN |= dict.fromkeys(["os.fork", "subprocess", "posix_spawn", "shell"], 1)
CHATTER = re.compile(
    r"New inferior|Inferior [2-9]|Detaching|executing new|Reading symb|warning|profiler"
)
NOT_FOLLOWED = "no breakpoint will hit"
# cuda-gdb halts all processes at a stop, and with no GPU driver a script cannot attach with it.
WITHOUT_CUDA = ["gdb", wide("gdb-12"), wide("gdb-18")]
PROMPT = r"gdb\) "


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    return compile_library("twice.cpp", tmp_path_factory.mktemp("twice") / "twice.so", "-O0", "-g")


@pytest.fixture
def family(lab, twice):
    shutil.copy(twice, lab.folder)
    return lab


def follow(lab, way, commands, debugger="gdb", python="debian"):
    return lab.debug(debugger, commands, argv=script(python, "family.py", way), launcher=True)


def pid_of(lab, number):
    return (lab.folder / f"child{number}").read_text()


def result_of(lab, number):
    path = lab.folder / f"result{number}"
    return path.exists() and path.read_text()


def assert_ends_quietly(outputs):
    assert "the parent is done" in outputs[-1], outputs
    assert re.search(r"Inferior 1 .* exited normally", outputs[-1])
    assert "never bound" not in outputs[-1]
    assert not CHATTER.search("".join(outputs)), outputs
    assert "".join(outputs).count("Thread debugging") <= 1


def check_python_stops(lab, way, count, **tools):
    visit = ["py-print number", "py-next", "py-print more", "continue"]
    outputs = follow(lab, way, [f"py-break {AT['task']}", "run", *visit * count], **tools)
    numbers = [int(re.search(r"= (\d+)", each)[1]) for each in outputs[2::4]]
    assert sorted(numbers) == list(range(1, count + 1)), outputs
    for index, number in enumerate(numbers):
        stop, _, step, more = outputs[1 + 4 * index :][:4]
        assert f"Python breakpoint 1, thread {pid_of(lab, number)}" in stop
        assert f"task at {AT['call']}" in step
        assert f"= {number + 100}" in more
        assert result_of(lab, number) == str(2 * (number + 100))
    assert_ends_quietly(outputs)


def check_native_stops(lab, way, count, **tools):
    visit = ["info inferiors", "next", "print result", "continue"]
    outputs = follow(lab, way, ["break twice", "run", *visit * count], **tools)
    numbers = [int(re.search(r"= (\d+)", each)[1]) // 2 - 100 for each in outputs[4::4]]
    assert sorted(numbers) == list(range(1, count + 1)), outputs
    for number, listed in zip(numbers, outputs[2::4]):
        assert re.search(rf"\* +\d+ +process {pid_of(lab, number)}", listed)
    assert_ends_quietly(outputs)


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb"))
@pytest.mark.parametrize("way", mostly_wide(CHILDREN, "os.fork", "spawn"))
def test_python_breakpoints_and_steps_in_each_child(family, way, debugger):
    check_python_stops(family, way, CHILDREN[way], debugger=debugger)


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb"))
@pytest.mark.parametrize("way", mostly_wide(CHILDREN, "pool", "shell"))
def test_native_breakpoints_and_steps_in_each_child(family, way, debugger):
    check_native_stops(family, way, CHILDREN[way], debugger=debugger)


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb"))
def test_steps_cross_the_languages_in_a_child(family, debugger):
    commands = [f"py-break {AT['task']}", "run", "next", "step", "py-native-finish"]
    outputs = follow(family, "fork", [*commands, "py-break --delete", "continue"], debugger)
    assert f"task at {AT['call']}" in outputs[2]
    assert "twice at twice.cpp:4" in outputs[3]
    assert f"task at {AT['call']}" in outputs[4]
    assert_ends_quietly(outputs)


@pytest.mark.wide
@pytest.mark.parametrize("python", ["3.8", "3.10", "3.12", "3.14t"])
@pytest.mark.parametrize("way", ["fork", "subprocess"])
def test_other_pythons(family, way, python):
    check_python_stops(family, way, CHILDREN[way], python=python)


@pytest.mark.wide
@pytest.mark.parametrize("check", [check_python_stops, check_native_stops])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_workers_of_a_data_loader(family, method, check):
    check(family, f"loader {method}", 2, python="torch-2.14")


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb"))
def test_other_programs_run_untraced(family, debugger):
    assert_ends_quietly(follow(family, "no python", ["break getpriority", "run"], debugger))


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb"))
@pytest.mark.parametrize("way", ["posix_spawn", wide("from threads")])
def test_a_run_with_no_stop_comes_to_its_end(family, way, debugger):
    never = "break twice if number < 0" if way == "posix_spawn" else "break getpriority"
    assert_ends_quietly(follow(family, way, [never, "run"], debugger))


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb"))
def test_the_commands_of_a_breakpoint_can_continue(family, debugger):
    lines = ["break twice", "commands", "silent", "print number", "continue", "end", "run"]
    (family.folder / "log.gdb").write_text("\n".join(lines))
    outputs = follow(family, "fork", ["source log.gdb"], debugger)
    assert sorted(re.findall(r"= (\d+)", outputs[0])) == ["101", "102"]
    assert_ends_quietly(outputs)


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb"))
def test_a_child_that_is_killed_does_not_end_the_run(family, debugger):
    output = follow(family, "killed", ["break twice", "run"], debugger)[-1]
    assert "the parent is done" in output


# How the child starts, and the event of gdb's within which it is killed.
MOMENTS = {
    "birth": ("fork", "new_thread", "event.inferior_thread.inferior.num == 2"),
    "library": ("fork", "new_objfile", "'twice' in event.new_objfile.filename"),
    "thread": (
        "fork",
        "new_thread",
        "event.inferior_thread.inferior == child and event.inferior_thread.num == 2",
    ),
    "exec": ("exec", "new_objfile", "b'linger' in open(f'/proc/{child.pid}/cmdline', 'rb').read()"),
}


def killer(moment):
    how, event, condition = MOMENTS[moment]
    source = f"source {PROGRAMS / 'kill_child.py'}"
    return f"doomed {how}", [source, f"python kill_child_at({event!r}, {condition!r})"]


@pytest.mark.parametrize("debugger", WITHOUT_CUDA)
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_child_that_is_killed_while_gdb_holds_it(family, moment, debugger):
    way, setup = killer(moment)
    outputs = follow(family, way, [*setup, "break twice", "run", "continue"], debugger)
    assert re.search(r"Breakpoint 1\S*, twice \(number=101\)", outputs[-2]), outputs
    assert "the parent is done" in outputs[-1], outputs


@pytest.mark.parametrize("moment", ["thread", wide("library"), wide("exec")])
def test_a_killed_child_does_not_bring_the_prompt(family, moment):
    way, setup = killer(moment)
    words = [word for each in [*setup, "break twice"] for word in ("-ex", each)]
    argv = [PYEXT, "gdb", "-nx", "-q", "-cd", family.folder, *words, "--"]
    env = {**family.env, "PYEXT_DEBUGGER": program("gdb"), "TERM": "dumb"}
    with Terminal([*argv, *script("debian", "family.py", way)], env) as gdb:
        gdb.expect(PROMPT)
        gdb.type("run\n")
        assert "twice (number=101)" in gdb.expect(PROMPT)
        gdb.type("continue\n")
        assert "the parent is done" in gdb.expect(PROMPT)


@pytest.mark.parametrize("debugger", WITHOUT_CUDA)
def test_a_child_that_is_killed_at_its_breakpoint(family, debugger):
    kill = [f"source {PROGRAMS / 'kill_child.py'}", "python kill(gdb.selected_inferior().pid)"]
    commands = [f"py-break {AT['linger']}", "run", *kill, "continue"]
    outputs = follow(family, "doomed fork", commands, debugger)
    assert "Python breakpoint 1" in outputs[1]
    assert "the parent is done" in outputs[-1], outputs


@pytest.mark.parametrize("first", [["set pyext follow-children off", "break twice"], []])
def test_children_are_left_alone_if_unwanted_or_with_no_breakpoint(family, first):
    output = follow(family, "os.fork", [*first, "run"])[-1]
    assert "Detaching after fork" in output
    assert "the parent is done" in output
    assert NOT_FOLLOWED not in output


@pytest.mark.parametrize(
    ("debugger", "command"),
    [("gdb", "break twice"), wide("gdb", "py-break task"), wide("lldb", "py-break task")],
)
def test_a_child_that_is_not_followed_is_reported_once(family, debugger, command):
    commands = [*pending_allowed(debugger), command, "run"]
    output = family.debug(debugger, commands, argv=script("debian", "family.py", "fork"))[-1]
    assert output.count(NOT_FOLLOWED) == 1
    assert result_of(family, 2) == "204"


@pytest.mark.wide
def test_the_setting_follows_children_without_the_launcher(family):
    commands = [
        "set pyext follow-children on",
        *pending_allowed("gdb"),
        "break twice",
        "run",
        "continue",
    ]
    outputs = family.debug("gdb", commands, argv=script("debian", "family.py", "subprocess"))
    assert f"In the child process {pid_of(family, 1)}" in outputs[-2]
    assert "the parent is done" in outputs[-1]


@pytest.mark.wide
def test_lldb_reports_a_child_if_it_has_only_native_breakpoints(family):
    argv = [
        program("lldb"),
        "--no-lldbinit",
        "-o",
        f"command script import {family.prefix}/share/pyext/pyext_lldb",
    ]
    argv += ["-o", "b twice"]
    with Terminal([*argv, "--", *script("debian", "family.py", "ticker")], family.env) as lldb:
        lldb.expect("no locations")
        lldb.type(f"process launch -w {family.folder}\n")
        lldb.expect(NOT_FOLLOWED)
        (family.folder / "enough").touch()
        lldb.expect("exited with status = 0")


@pytest.mark.parametrize("debugger", WITHOUT_CUDA)
@pytest.mark.parametrize("leaving", [["detach"], wide([])], ids=["detach", "quit"])
def test_an_attached_job_outlives_gdb(family, debugger, leaving):
    argv = script("debian", "family.py", "fork", "wait")
    with family.running(argv, finishes=False) as job:
        go = f"shell echo > /proc/{job.pid}/fd/0"
        commands = [f"py-break {AT['task']}", "break twice", go, "continue", *leaving]
        outputs = family.debug(debugger, commands, pid=job.pid, launcher=True)
        assert "In the child process" in outputs[3]
        assert job.communicate(timeout=TIMEOUT)[0] == "the parent is done\n"
        assert job.returncode == 0


@pytest.mark.parametrize("debugger", WITHOUT_CUDA)
def test_the_others_run_on_at_the_prompt(family, debugger):
    def ask(line):
        gdb.type(line + "\n")
        return gdb.expect(PROMPT)

    def ticks():
        path = family.folder / "ticks"
        return path.stat().st_size if path.exists() else 0

    env = {**family.env, "PYEXT_DEBUGGER": program(debugger), "TERM": "dumb"}
    argv = [PYEXT, "gdb", "-nx", "-q", f"-cd={family.folder}", "--"]
    with Terminal([*argv, *script("debian", "family.py", "ticker")], env) as gdb:
        gdb.expect(PROMPT)
        ask(f"py-break {AT['task']}")
        first = re.search(r"child process (\d+)", ask("run"))[1]
        second = re.search(r"Process (\d+) waits", gdb.expect("waits there"))[1]
        assert {first, second} == {pid_of(family, 1), pid_of(family, 2)}
        goal = ticks() + 10
        eventually(lambda: ticks() > goal)
        assert f"= {1 if first == pid_of(family, 1) else 2}" in ask("py-print number")
        assert f"task at {AT['call']}" in ask("py-next")
        assert not result_of(family, 1)
        assert not result_of(family, 2)

        # A new breakpoint reaches a process that is running.
        assert "SIGINT" not in ask(f"py-break {AT['tick']}")
        assert f"tick at {AT['tick']}" in gdb.expect("waits there")
        ask("py-break --delete")
        gdb.type("continue\n")
        eventually(lambda: result_of(family, 1) and result_of(family, 2))
        eventually(
            lambda: not Path(f"/proc/{first}").exists() and not Path(f"/proc/{second}").exists()
        )

        # The terminal sends Ctrl-C to each process, and gdb stops only once.
        gdb.type("\x03")
        assert gdb.expect(PROMPT).count("received signal SIGINT") == 1
        (family.folder / "enough").touch()
        assert "the parent is done" in ask("continue")
