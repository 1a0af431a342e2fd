"""Odd but real set-ups. Each gives the clean result, or a message that names the cause."""

import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from .harness.lab import eventually, pyext, script
from .harness.matrix import LLDBS, PROGRAMS, PYEXT, prefix, program, wide
from .harness.reports import assert_matches_truth, assert_whole, functions

WAITING = "def work(): native.call_back(Callback(lambda: native.stop_here(truth())))\nwork()"


def dump(pid):
    return json.loads(pyext("dump", pid, "--json").stdout)["processes"][0]


def assert_clean(lab, pid):
    report = dump(pid)
    assert_whole(report)
    assert {"stop_here", "call_back", "work", "<module>"} <= set(functions(report["threads"][0]))
    return report


@pytest.mark.parametrize("replaced", [False, True])
def test_interpreter_deleted_or_replaced(lab, replaced):
    python = shutil.copy(os.path.realpath(program("debian")), lab.folder / "python3")
    with lab.running([python, lab.write("debian", WAITING)[1]]) as child:
        os.unlink(python)
        if replaced:
            shutil.copy(os.path.realpath(program("3.13")), python)
        assert_matches_truth(assert_clean(lab, child.pid), lab.truth())


def test_library_replaced(lab, native_library, faults):
    lab.env["PYEXT_NATIVE"] = copy = str(shutil.copy(native_library, lab.folder))
    with lab.running(lab.write("debian", WAITING)) as child:
        os.replace(shutil.copy(faults, lab.folder), copy)
        text = pyext("dump", child.pid).stdout
    assert "faults.cpp" not in text
    assert "C++ stop_here (libnative.so)" in text


def test_libpython_mapped_twice(lab):
    (library,) = prefix("3.12").glob("lib/libpython3.12.so.1*")
    copy = shutil.copy(library, lab.folder)
    source = f"ctypes.CDLL('{library}'), ctypes.CDLL('{copy}')\n{WAITING}"
    assert_matches_truth(lab.view("dump", lab.write("3.12", source)).report, lab.truth())


def test_script_started_by_its_shebang(lab):
    python, path = lab.write("3.12", WAITING)
    Path(path).write_text(f"#!{python}\n{Path(path).read_text()}")
    os.chmod(path, 0o755)
    with lab.running([path]) as child:
        assert_matches_truth(assert_clean(lab, child.pid), lab.truth())
        assert f"process {child.pid}" in pyext("dump", "--children", child.pid).stdout


@pytest.mark.wide
def test_bundled_interpreter(lab):
    python, path = lab.write("bundler", WAITING)
    bundle = [python, "-m", "PyInstaller", "--onefile", "--paths", PROGRAMS, path]
    subprocess.run(bundle, cwd=lab.folder, check=True, capture_output=True)
    with lab.running([lab.folder / "dist/program"]) as child:
        assert_clean(lab, lab.truth()["pid"])
        assert "Py  work at" in pyext("dump", "--children", child.pid).stdout


@pytest.mark.parametrize("python", ["3.14", wide("3.15")])
def test_jit(lab, python):
    lab.env["PYTHON_JIT"] = "1"
    source = """assert sys._jit.is_enabled()
def stop(_): native.stop_here(truth())
def work():
    for n in range(50_000): sorted([0] * (n // 49_999), key=stop)
work()
"""
    report = lab.view("dump", lab.write(python, source)).report
    assert_matches_truth(report, lab.truth())


@pytest.mark.parametrize("viewer", ["dump", "core", "gdb", wide("lldb")])
@pytest.mark.parametrize(
    "name", [b"caf\xc3\xa9 \xe8\xa8\x93\xe7\xb7\xb4", b"bad \xff"], ids=["CJK", "invalid"]
)
def test_odd_names_in_a_c_locale(lab, native_library, viewer, name):
    folder = lab.folder / os.fsdecode(name)
    folder.mkdir()
    (folder / "a b.py").write_text("def 訓練(native): native.stop_here(b'')\n")
    library = shutil.copy(native_library, folder)
    source = f"""scope = {{}}
path = os.fsdecode({os.fsencode(folder / "a b.py")!r})
exec(compile(open(path, "rb").read(), path, "exec"), scope)
scope["\\u8a13\\u7df4"](ctypes.CDLL(os.fsdecode({os.fsencode(library)!r})))
"""
    lab.env["LC_ALL"] = "C"
    (text,) = lab.view(viewer, lab.write("3.13", source), ["py-native-bt"]).outputs
    assert "C++ stop_here at" in text
    assert "a b.py:1\n" in text
    assert "native.stop_here(b'')" in text
    assert "訓練" in text or r"\u8a13\u7df4" in text


def test_source_that_is_gone(lab):
    argv = lab.write("3.13", "os.unlink(__file__)\nnative.stop_here(b'')")
    assert "Py  <module> at program.py:3\n" in lab.view("dump", argv, ["py-native-bt"]).outputs[0]


@pytest.mark.parametrize("tool", ["gzip", "zstd", "zstd --long=31", "pzstd", "xz", "lz4"])
def test_compressed_core(lab, tool):
    core = lab.kernel_core(lab.write("3.13", WAITING))
    packed = lab.folder / "packed"
    packed.write_bytes(
        subprocess.check_output([*tool.split(), "-1", "-c"], input=core.read_bytes())
    )
    assert pyext("core", packed, "--locals").stdout == pyext("core", core, "--locals").stdout
    assert "Set TMPDIR" in pyext("core", packed, env={"TMPDIR": "/no/such"}, status=1).stderr
    if tool == "gzip":
        content = bytearray(packed.read_bytes())
        content[-6] ^= 1  # in its checksum
        packed.write_bytes(content)
        assert "did not unpack cleanly" in pyext("core", packed).stdout
    os.truncate(packed, packed.stat().st_size * 3 // 4)
    result = subprocess.run([PYEXT, "core", packed], capture_output=True, text=True, check=False)
    assert "cut short" in result.stdout + result.stderr


@pytest.mark.parametrize("debugger", ["gdb", *LLDBS])
def test_quick(lab, debugger):
    kind = debugger.partition("-")[0]
    batch = ["-b", "-o", "statistics dump", "-o"] if kind == "lldb" else ["-nx", "-batch", "-ex"]
    with lab.running(script("3.13", "many_threads.py")) as child:
        env = {**lab.env, "PYEXT_DEBUGGER": program(debugger)}
        command = [kind, "--quick", "-p", child.pid, *batch, "py-native-bt all --json"]
        text = pyext(*command, env=env).stdout
    report = next(line for line in text.splitlines() if line.startswith('{"format"'))
    assert_matches_truth(json.loads(report)["processes"][0], lab.truth())
    if debugger == "lldb-21":
        assert '"totalSymbolTableIndexTime": 0,' in text


RESTLESS = {
    "execs": "os.execv(sys.executable, [sys.executable, *sys.argv, '-'][:3])",
    "forks": "while True: os.wait() if os.fork() else os._exit(0)",
}


@pytest.mark.parametrize("how", RESTLESS)
def test_process_that_execs_or_forks_during_a_dump(lab, how):
    start = """import threading
if not sys.argv[1:]: print("stopped", flush=True)
threading.Thread(target=native.park, daemon=True).start()
"""
    with lab.running(lab.write("debian", start + RESTLESS[how]), finishes=False) as child:
        results = [try_dump(child.pid) for _ in range(60)]
        assert sum(each.returncode == 0 for each in results) > 50
        assert any("Py  <module>" in each.stdout for each in results)
        eventually(lambda: state(child.pid) in "RS")


def try_dump(pid):
    result = subprocess.run(
        [PYEXT, "dump", str(pid)], capture_output=True, text=True, check=False, timeout=60
    )
    assert result.returncode == 0 or "exited" in result.stderr or "no process" in result.stderr, (
        result
    )
    return result


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def test_process_that_exits_during_a_dump(lab):
    source = """import threading, time
for _ in range(30): threading.Thread(target=native.park, daemon=True).start()
print("stopped", flush=True)
time.sleep(float(sys.argv[1])), os._exit(7)
"""
    for step in range(30):
        with lab.running([*lab.write("debian", source), str(step / 1500)], finishes=False) as child:
            try_dump(child.pid)
            assert child.wait() == 7


CHURNING = """import hashlib, threading
done, digest, count = threading.Event(), hashlib.sha256(), 0
threading.Thread(target=lambda: (sys.stdin.read(), done.set())).start()
print("stopped", flush=True)
while not done.is_set():
    sums = [0] * 4
    def add(i): sums[i] = sum(range(count + i, count + i + 3000))
    threads = [threading.Thread(target=add, args=[i]) for i in range(4)]
    [each.start() for each in threads], [each.join() for each in threads]
    digest.update(repr(sums).encode())
    count += 1
print(count, digest.hexdigest())
"""


@pytest.mark.parametrize("dumps", [100, wide(1000)])
def test_many_dumps_of_a_churning_target_with_some_killed(lab, dumps):
    chance = random.Random(2)
    with lab.running(lab.write("3.13", CHURNING), finishes=False) as child:
        for _ in range(dumps):
            if chance.random() > 0.3:
                assert "Py  <module> at program.py" in pyext("dump", child.pid).stdout
                continue
            with subprocess.Popen(
                [PYEXT, "dump", str(child.pid)], stdout=subprocess.DEVNULL
            ) as each:
                while state(child.pid) != "t" and each.poll() is None:
                    os.sched_yield()
                time.sleep(chance.random() * 0.001)
                each.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
        count, digest = child.communicate("")[0].split()
        assert child.returncode == 0
    wanted = hashlib.sha256()
    for n in range(int(count)):
        wanted.update(repr([3000 * (n + i) + 3000 * 2999 // 2 for i in range(4)]).encode())
    assert digest == wanted.hexdigest()
