"""pyext_debug.dump() and open_core(), the typed report, and where the package finds its program."""

import dataclasses
import json
import shutil
import signal
import sys

import pytest

from .harness.job_reports import two_absent_ranks
from .harness.lab import pyext
from .harness.matrix import PREFIX, SHARE, program
from .harness.watched import finished, package_env, run, saved, write


@pytest.fixture
def package(monkeypatch):
    monkeypatch.syspath_prepend(SHARE / "python")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return __import__("pyext_debug")


def python_functions(process):
    return [frame.function for frame in process.threads[0].frames if frame.kind == "python"]


def unknown_keys(record):
    """The keys of the JSON report that have no field, at any depth."""
    if isinstance(record, list):
        return {key for each in record for key in unknown_keys(each)}
    if not dataclasses.is_dataclass(record):
        return set()
    names = {field.name for field in dataclasses.fields(record)}
    return (set(record.raw) - names) | unknown_keys([getattr(record, name) for name in names])


def test_dump_of_another_process(lab, package):
    argv = lab.write("3.13", "def work(answer=42): native.stop_here(b'')\nwork()")
    with lab.running(argv) as child:
        report = package.dump(child.pid, locals=True)
    (process,) = report.processes
    assert (process.pid, process.command, process.crash) == (child.pid, argv, None)
    assert python_functions(process) == ["work", "<module>"]
    frames = {frame.function: frame for frame in process.threads[0].frames}
    assert (frames["work"].line, frames["work"].locals) == (2, {"answer": "42"})
    assert hex(frames["stop_here"].pc) == frames["stop_here"].raw["pc"]
    assert unknown_keys(report) == set()


@pytest.mark.parametrize("python", ["3.8", "3.15"])
@pytest.mark.parametrize("first", ["pass", "pyext_debug.enable()"])
def test_dump_of_itself_pauses_busy_threads(lab, python, first):
    source = f"""
{first}
def spin():
    spinning.set()
    while True: pass
spinning = threading.Event()
threading.Thread(target=spin, name="busy", daemon=True).start()
spinning.wait()
def work(answer=42): return pyext_debug.dump(os.getpid(), locals=True)
(process,) = work().processes
assert process.pid == os.getpid() and process.notes == [], process.notes
main, busy = process.threads
assert [each.locals for each in main.frames if each.function == "work"] == [{{"answer": "42"}}]
assert busy.name == "busy" and busy.frames[-1].kind == "native"
assert "spin" in [each.function for each in busy.frames]
"""
    assert run(lab, source, python=python) == ("", "")


def test_dump_through_the_watcher_has_children_and_may_be_large(lab):
    source = """
pyext_debug.enable()
child = subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], stdin=-1, stdout=-1)
child.stdout.readline()
def deep(n): return deep(n - 1) if n else pyext_debug.dump(children=True)
ours, its = deep(900).processes
assert (ours.pid, its.pid, its.notes) == (os.getpid(), child.pid, [])
assert sum(each.function == "deep" for each in ours.threads[0].frames) == 901
child.communicate(b"\\n")
"""
    assert run(lab, source) == ("", "")


def test_open_core(lab, package):
    core = lab.kernel_core(lab.write("3.13", "def work(): native.stop_here(b'')\nwork()"))
    report = package.open_core(core, search=[lab.folder])
    (process,) = report.processes
    assert (process.crash.signal, process.crash.address, process.death) == ("SIGSEGV", 0, None)
    assert (process.findings[0].kind, process.findings[0].guess) == ("null_pointer", False)
    assert python_functions(process) == ["work", "<module>"]
    assert unknown_keys(report) == set()


def test_a_saved_death(lab, package):
    run(lab, "pyext_debug.enable('r.json')\nctypes.CDLL(None).exit(7)", 7)
    report = package.Report.from_json((lab.folder / "r.json").read_text())
    assert (report.processes[0].death.status, report.processes[0].death.signal) == (7, None)
    assert unknown_keys(report) == set()


def test_a_job_and_its_verdict(package):
    ranks = two_absent_ranks()
    ranks[2]["awaited_worker"] = {"pid": 7, "name": "loader worker 0"}
    ranks[3]["rendezvous"] = {"function": "new_group", "group": "1", "members": [[1, 4, 2]]}
    saved = json.dumps({"format": 1, "processes": ranks})
    report = package.Report.from_json(pyext("merge", "--json", input=saved).stdout)
    (group,) = report.processes[0].groups
    assert (group.members, group.operations[0].inputs[0].sizes) == ([range(4)], [4, 2])
    assert list(report.processes[3].rendezvous.members[0]) == [1, 3]
    assert report.findings[0].ranks and report.findings[0].evidence
    assert unknown_keys(report) == set()


def test_reports_of_other_releases(package):
    process = {"pid": 5, "later": 1, "findings": [{"kind": "x", "guess": True}], "threads": [{}]}
    job = {"kind": "deadlock", "message": "A cycle.", "pids": [5, 6], "ranks": [0]}
    text = json.dumps({"format": 1, "later": [], "processes": [process], "findings": [job]})
    report = package.Report.from_json(text)
    assert (report.findings[0].pids, report.unreadable) == ([5, 6], [])
    (process,) = report.processes
    assert (process.raw["later"], process.command, process.threads[0].frames) == (1, [], [])
    assert process.findings[0].guess


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": 2}', '{"format": 1, "processes": 3}'])
def test_what_is_no_report_raises(package, text):
    with pytest.raises(package.Error, match="not a report"):
        package.Report.from_json(text)


def test_failures_raise_with_pyexts_message(package, tmp_path):
    with pytest.raises(package.Error, match="99999999"):
        package.dump(99999999)
    with pytest.raises(package.Error, match="No such file"):
        package.open_core(tmp_path / "missing")


@pytest.mark.parametrize("folder", ["lib/python3.13/site-packages", "share/pyext/python", "."])
def test_the_package_finds_its_own_program(lab, folder):
    root = lab.folder / "moved"
    shutil.copytree(SHARE / "python", root / folder)
    shutil.copytree(PREFIX / "bin", root / "bin")
    (root / "lib").mkdir(exist_ok=True)
    (root / "lib/pyext").symlink_to(PREFIX / "lib/pyext")
    env = {**lab.env, "PYTHONPATH": f"{root / folder}:{lab.env['PYTHONPATH']}"}
    env["PATH"] = str(PREFIX / "bin")
    source = "pyext_debug.enable('r.json')\nprint(os.readlink(f'/proc/{watcher()}/exe'), flush=True)\ncrash()"
    assert finished(lab, write(lab, source), -signal.SIGSEGV, env=env)[0] == f"{root}/bin/pyext\n"
    assert saved(lab)[0]["crash"]


def test_a_missing_program_is_named(lab):
    shutil.copytree(SHARE / "python", lab.folder / "a/b/c")
    env = package_env(lab, PYTHONPATH=str(lab.folder / "a/b/c"), PATH=str(lab.folder))
    argv = [program("3.13"), "-c", "import pyext_debug; pyext_debug.enable()"]
    assert "the pyext program is neither installed with" in finished(lab, argv, 1, env=env)[1]
