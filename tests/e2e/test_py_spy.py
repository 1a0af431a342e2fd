"""The stand-in's `py-spy dump` prints what the real py-spy prints for the same process."""

import contextlib
import html
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, script, wait_until_settled
from .harness.matrix import PYTHONS, mostly_wide, prefix, program
from .harness.py_spy import CONSENT, DUMPS_ITSELF, STAND_IN, real_py_spy, run

STOP = 'native.stop_here(b"{}")'
FREE_THREADED = ["3.13t", "3.14t"]
WITH_GIL = [each for each in PYTHONS if each not in FREE_THREADED]


@contextlib.contextmanager
def at_rest(lab, argv):
    """The pid of a program whose threads all sleep. Its children end with it."""
    with lab.running(argv, finishes=False, start_new_session=True) as child:
        try:
            wait_until_settled(child.pid)
            yield child.pid
        finally:
            os.killpg(child.pid, signal.SIGKILL)


def both(pid, *flags):
    """What the stand-in and py-spy print. A pause wakes the threads, so each waits for them."""
    results = []
    for py_spy in (STAND_IN, real_py_spy()):
        wait_until_settled(pid)
        results.append(run(py_spy, "dump", "--pid", pid, *flags))
    assert results[0].stderr == ""
    return [each.stdout for each in results]


def both_as_json(pid, *flags):
    return [json.loads(each) for each in both(pid, "--json", *flags)]


def as_lines(threads):
    """So that the order of the keys counts too."""
    return json.dumps(threads, indent=0).splitlines()


def frames_of(threads):
    return [thread["frames"] for thread in threads]


@pytest.mark.parametrize("python", mostly_wide(WITH_GIL, "3.8", "debian", "3.12", "3.14"))
def test_equals_py_spy(lab, python):
    with at_rest(lab, script(python, "spied_on.py")) as pid:
        for flags in ([], ["--locals"], ["-ll", "--full-filenames"]):
            ours, real = both_as_json(pid, *flags)
            assert as_lines(ours) == as_lines(real)
        ours, real = both(pid)
        assert ours == real
        assert "(json/decoder.py:" in ours
        ours, real = both(pid, "--locals")
        assert ours == real.replace("\t", "\\x09")
        # Before 3.11, py-spy then knows neither a thread's id nor whether it sleeps.
        ours, real = both_as_json(pid, "--nonblocking", "--locals")
        assert frames_of(ours) == frames_of(real)


@pytest.mark.parametrize("python", FREE_THREADED)
def test_free_threaded_frames_are_the_tracebacks(lab, python):
    """py-spy cannot read 3.13t, and has wrong lines for the later threads of 3.14t."""
    source = """import threading
def work():
    native.stop_here(truth())
thread = threading.Thread(target=work, name="worker")
thread.start()
thread.join()"""
    with at_rest(lab, lab.write(python, source)) as pid:
        ours = json.loads(run(STAND_IN, "dump", "--json", "--pid", pid).stdout)[0]
    (true,) = (each for each in lab.truth()["threads"] if each["name"] == ours["thread_name"])
    assert [(frame["name"], frame["filename"], frame["line"]) for frame in ours["frames"]] == [
        (frame["qualified"], frame["file"], frame["line"]) for frame in true["frames"]
    ]


def test_program_without_threading(lab):
    with at_rest(lab, lab.write("3.12", STOP)) as pid:
        ours, real = both(pid)
    assert ours == real


@pytest.mark.wide
def test_numpy_scalars(lab):
    source = f"""import numpy as np
def work():
    signed = [np.int8(-3), np.int16(-300), np.int32(-70000), np.int64(-2**63)]
    unsigned = [np.uint8(200), np.uint16(60000), np.uint32(2**32 - 1), np.uint64(2**64 - 1)]
    others = [np.True_, np.False_, np.float32(0.1), np.float32(1e20), np.float64(2.5), np.float16(1)]
    {STOP}
work()"""
    with at_rest(lab, lab.write("torch-2.14", source)) as pid:
        ours, real = both_as_json(pid, "--locals")
    assert ours == real


def test_native_frames_stand_between_the_same_python_frames(lab):
    with at_rest(lab, script("3.14", "spied_on.py")) as pid:
        ours, real = both_as_json(pid, "--native", "--locals")
        text = run(STAND_IN, "dump", "-np", pid).stdout

    def of_python(threads):
        return [[f for f in frames if f["locals"] is not None] for frames in frames_of(threads)]

    def stop_and_caller(threads):
        frames = threads[-1]["frames"]
        position = [frame["name"] for frame in frames].index("stop_here")
        return frames[position], next(f for f in frames[position:] if not f["module"])

    assert of_python(ours) == of_python(real)
    assert stop_and_caller(ours) == stop_and_caller(real)
    assert re.search(r"(?m)^    stop_here \(native\.cpp:\d+\)$", text)


@pytest.mark.parametrize("flags", [[], ["--nonblocking"]], ids=["paused", "nonblocking"])
@pytest.mark.parametrize("python", mostly_wide(["3.8", "3.12"], "3.12"))
def test_busy_thread_is_active_and_holds_the_gil(lab, python, flags):
    source = "import itertools\nprint('stopped', flush=True); sum(itertools.repeat(0))"
    with lab.running(lab.write(python, source), finishes=False) as child:

        def dump(py_spy):
            return json.loads(run(py_spy, "dump", "-jp", child.pid, *flags).stdout)

        eventually(lambda: dump(real_py_spy())[0]["owns_gil"])
        (ours,), (real,) = dump(STAND_IN), dump(real_py_spy())
        text = run(STAND_IN, "dump", "-p", child.pid, *flags).stdout
    for key in ("thread_id", "active", "owns_gil", "frames"):
        assert ours[key] == real[key]
    assert " (active+gil)" in text


def test_spellings_of_the_command_line(lab):
    with at_rest(lab, lab.write("debian", f"def work(x): {STOP}\nwork('x' * 200)")) as pid:
        for words in (
            f"dump --pid={pid} -ll",
            f"dump -p{pid} --locals --locals",
            f"du -p={pid} -l --type-check",
            f"d -sjlp {pid:#X}",
        ):
            wait_until_settled(pid)
            ours = run(STAND_IN, *words.split()).stdout
            wait_until_settled(pid)
            assert ours == run(real_py_spy(), *words.split()).stdout, words


FAMILY = f"""import subprocess
children = eval(sys.argv[1])
def work():
    for child in children:
        argv = [sys.executable, __file__, repr(child)] if isinstance(child, list) else child
        started.append(subprocess.Popen(argv, stdout=subprocess.PIPE))
        started[-1].stdout.readline()
    {STOP}
started = []
work()"""


def sections(text):
    return sorted(filter(None, (part.strip() for part in text.split("-" * 80))))


def test_subprocesses(lab):
    with at_rest(lab, [*lab.write("debian", FAMILY), "[[[]], []]"]) as pid:
        ours, real = both(pid, "--subprocesses")
        assert sections(ours) == sections(real)
        assert len(sections(ours)) == 4
        ours, real = both_as_json(pid, "--subprocesses")
        assert ours == real


def test_subprocesses_are_found_below_other_programs(lab):
    """py-spy gives up at the shell."""
    argv = lab.write("debian", FAMILY)
    shell = ("sh", "-c", '"$@"; true', "sh", *argv, "[]")
    with at_rest(lab, [*argv, repr([shell])]) as pid:
        result = run(STAND_IN, "dump", "--subprocesses", "--pid", pid)
    assert result.stdout.count("    work (program.py:") == len(sections(result.stdout)) == 2
    assert re.search(r"(?m)^Parent Process \d+: sh -c ", result.stdout)
    assert result.stderr == ""


def test_core(lab):
    core = lab.kernel_core(script("debian", "spied_on.py"))
    # py-spy misreads the names of types in a core, so it is no guide to the variables.
    assert "timeout: None\n" in run(STAND_IN, "dump", "--core", core, "--locals").stdout
    results = [run(each, "dump", "--core", core, "--json") for each in (STAND_IN, real_py_spy())]
    ours, real = (json.loads(each.stdout) for each in results)
    assert ours == [{**thread, "pid": ours[0]["pid"]} for thread in real]  # py-spy's pid is 0.
    ours, real = (run(each, "dump", "-c", core).stdout for each in (STAND_IN, real_py_spy()))
    without_command = re.compile(r"(?m)^(Process \d+: ).*")
    assert without_command.sub(r"\1", ours) == without_command.sub(r"\1", real)
    for flag in ("--native", "--subprocesses"):
        for py_spy in (STAND_IN, real_py_spy()):
            run(py_spy, "dump", "--core", core, flag, status=1)


def test_the_targets_text_cannot_steer_a_terminal(lab):
    source = rf"""import threading
BAD = "\x1b[2J\r\x9b\u202e\x7f"
threading.current_thread().name = BAD
def work(text, odd): {STOP}
work.__code__ = work.__code__.replace(
    co_name=BAD, co_qualname=BAD, co_filename=BAD + "\n\udcff", co_varnames=(BAD, "odd"))
work(BAD, type(BAD, (), {{}})())"""
    with at_rest(lab, [*lab.write("3.12", source), "\x1b]0;title\a"]) as pid:
        text = run(STAND_IN, "dump", "-lp", pid).stdout
        as_json = run(STAND_IN, "dump", "-jlp", pid).stdout
    assert re.fullmatch(r"[ -~\n]*", text + as_json)
    assert text.count(r"\x1b[2J\x0d\x9b\u202e\x7f") == 6
    assert json.loads(as_json)[0]["thread_name"] == "\x1b[2J\r\x9b\u202e\x7f"


def test_values_that_py_spy_gets_wrong(lab):
    source = f"""def work(negative, tangle, surrogate, cls): {STOP}
tangle = []
tangle += [tangle] * 50
work(-2**70, tangle, "a\\ud800", int)"""
    with at_rest(lab, lab.write("3.12", source)) as pid:
        (thread,) = json.loads(run(STAND_IN, "dump", "-j" + "l" * 200, "-p", pid).stdout)
    negative, tangle, surrogate, cls = (each["repr"] for each in thread["frames"][0]["locals"])
    assert negative == "-bigint"
    assert cls.startswith("<type at 0x")
    assert re.fullmatch(r"\[.*\.\.\.\]", tangle)
    assert surrogate.startswith('"a\ufffd')


def test_a_tool_dumps_itself(lab):
    env = {**lab.env, "PATH": str(STAND_IN.parent)}
    result = run(*lab.write("debian", CONSENT + DUMPS_ITSELF), env=env)
    assert re.search(r"(?m)^    report \(program\.py:\d+\)\n    <module> ", result.stdout)
    assert result.stderr == ""


def test_a_process_under_a_debugger_is_read_with_a_note(lab):
    """py-spy fails here. The note must not spoil the JSON."""
    source = f"assert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0\n{STOP}"  # PTRACE_TRACEME
    with at_rest(lab, lab.write("debian", source)) as pid:
        result = run(STAND_IN, "dump", "--json", "--pid", pid)
    assert json.loads(result.stdout)[0]["frames"][0]["name"] == "<module>"
    assert "already traced" in result.stderr


@pytest.mark.wide
@pytest.mark.privileged
def test_torchs_debug_server(lab):
    """It listens on all addresses, so it gets a network of its own."""
    isolate = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("ip") or subprocess.call([*isolate, "true"]) != 0:
        pytest.skip("this machine has no network namespaces, or no `ip`")
    prepare = ["sh", "-ec", 'ip link set lo up; hostname localhost; exec "$@"', "sh"]
    (packages,) = prefix("debug-server").glob("lib/python3*/site-packages")
    env = {name: value for name, value in lab.env.items() if "proxy" not in name.lower()}
    env.update(PATH=f"{STAND_IN.parent}:{env['PATH']}", PYTHONPATH=str(packages))
    queries = ["", "subprocesses=1", "native=1&nonblocking="]
    argv = [*isolate, "--kill-child", *prepare, *script("torch-2.14", "debug_server.py", *queries)]
    output = subprocess.check_output(argv, env=env, text=True, timeout=TIMEOUT)
    plain, family, native, _ = html.unescape(output).split("\f")
    for page in (plain, family, native):
        assert re.search(r'Thread \d+ \(\w+\): "MainThread"', page), page
        assert "    fetch_stacks (debug_server.py:" in page
        assert f"({os.path.realpath(program('torch-2.14'))})" in page
    assert "Parent Process " in family
    assert "torch/distributed/debug/_frontend.py:" in family
    assert "(libc.so.6)" in native
