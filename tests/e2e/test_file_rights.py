"""A file that the target names is opened with no more rights than the target has."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tools.dev.shell import BUILD

from .harness.compile import compile_library
from .harness.lab import Lab, pyext
from .harness.matrix import PROGRAMS
from .harness.reports import functions, python_frames, shown

pytestmark = [
    pytest.mark.privileged,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can run as other users"),
]

USER, OTHER_USER, TEAM = 54321, 54322, 54323
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", f"--groups={TEAM}"]
# Gives each of its arguments a frame, whose code claims to be from that file.
NAMING = """
call = lambda: native.stop_here(b"")
for name in sys.argv[1:]:
    call = eval(compile("lambda call=call: call()", name, "eval"))
call()
"""


def make(path, mode, text=None, group=0):
    path.write_text(f"{text or 'secret of ' + path.name}\n")
    os.chown(path, 0, group)
    path.chmod(mode)
    return str(path)


@pytest.fixture
def lab(native_library):
    """In a folder that all users can reach, unlike pytest's own."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel").mkdir()
        for each in (folder, folder / "kernel"):
            each.chmod(0o777)
        shutil.copy(PROGRAMS / "support.py", folder)
        lab = Lab(folder, shutil.copy(native_library, folder))
        lab.env["PYTHONPATH"] = name
        (folder / "closed").mkdir(0o700)
        lab.forbidden = [
            make(folder / "root_only", 0o600),
            make(folder / "root_group", 0o640),
            make(folder / "closed/inside", 0o644),
            str(folder / "link"),
        ]
        (folder / "link").symlink_to("root_only")
        lab.public = make(folder / "public", 0o644, "for all")
        lab.argv = [*lab.write("debian", NAMING), lab.public, *lab.forbidden]
        yield lab


def process_in(text):
    assert "secret of" not in text
    return json.loads(text)["processes"][0]


def sources(process):
    return {frame["file"]: frame["source"] for frame in python_frames(process["threads"][0])}


def assert_only_public_is_read(lab, process):
    assert sources(process)[lab.public] == "for all"
    assert "stop_here" in shown(process["threads"][0])
    (note,) = process["notes"]
    assert "has no right to read" in note
    assert all(path in note for path in lab.forbidden)
    assert "secret of" not in json.dumps(process)


@pytest.mark.parametrize("viewer", ["dump", "core", "gcore", "gdb:attach", "lldb:attach"])
def test_root_reads_only_what_the_user_may(lab, viewer):
    commands = ["py-native-bt all --json"]
    assert_only_public_is_read(lab, lab.view(viewer, [*AS_USER, *lab.argv], commands).report)


def test_debugger_on_a_core_and_py_list(lab):
    core = lab.kernel_core([*AS_USER, *lab.argv])
    commands = ["py-native-bt all --json", "py-up 2", "py-list"]
    report, _, listing = lab.debug("gdb", commands, argv=lab.argv, core=core)
    assert_only_public_is_read(lab, process_in(report))
    assert f"root_only was not read, as the target (user {USER}) has no right" in listing


def test_process_behind_a_local_gdbserver(lab):
    with lab.running([*AS_USER, *lab.argv]) as child:
        connect = f"target remote | gdbserver --attach - {child.pid}"
        commands = ["set sysroot /", connect, "py-native-bt all --json", "detach"]
        report = lab.debug("gdb", commands, argv=lab.argv[:1])[2]
    assert_only_public_is_read(lab, process_in(report))


def test_root_reads_all_for_a_process_of_root(lab):
    process = lab.view("dump", lab.argv).report
    assert sources(process)[lab.forbidden[0]] == "secret of root_only"
    assert process["notes"] == []


def test_root_without_capabilities_is_limited_too(lab):
    os.chown(lab.forbidden[0], USER, USER)
    argv = ["setpriv", "--bounding-set=-all", *lab.argv[:2], lab.forbidden[0]]
    assert sources(lab.view("dump", argv).report)[lab.forbidden[0]] is None


def test_supplementary_groups_and_relative_paths(lab):
    team = make(lab.folder / "team", 0o640, "for the team", TEAM)
    argv = [*AS_USER, *lab.argv[:2], team, "public", "root_only"]
    found = sources(lab.view("dump", argv).report)
    assert [found[name] for name in argv[-3:]] == ["for the team", "for all", None]


def test_proc_does_not_lead_to_pyexts_own_files(lab):
    names = ["/proc/self/environ", "/dev/stdin", "/proc/self/cwd/inside"]
    with lab.running([*AS_USER, *lab.argv[:2], *names]) as child, open(lab.forbidden[2]) as stdin:
        options = {"env": {"A": "secret of pyext"}, "stdin": stdin, "cwd": lab.folder / "closed"}
        process = process_in(pyext("dump", child.pid, "--json", **options).stdout)
    assert all(name in process["notes"][0] for name in names)


def test_job_that_drops_its_rights_keeps_its_libraries(lab):
    """Its native library is in a folder that it can no longer enter."""
    lab.env["PYEXT_NATIVE"] = shutil.move(lab.env["PYEXT_NATIVE"], lab.folder / "closed")
    drop = f"os.setgroups([]); os.setgid({USER}); os.setuid({USER}); ctypes.CDLL(None).prctl(4, 1)"
    lab.write("debian", drop + NAMING)
    _, (process,) = lab.supervise(lab.argv, status=-signal.SIGSEGV)
    assert_only_public_is_read(lab, process)

    core = lab.kernel_core(lab.argv)
    os.chown(core, 0, 0)  # as systemd-coredump does
    assert_only_public_is_read(lab, process_in(pyext("core", core, "--json").stdout))


def test_core_is_trusted_no_more_than_its_owner(lab):
    """Its notes say that it is of a process of root, but a user could have written them."""
    core = lab.kernel_core(lab.argv)
    assert "secret of root_only" in pyext("core", core).stdout
    os.chown(core, USER, 0)
    assert_only_public_is_read(lab, process_in(pyext("core", core, "--json").stdout))


def test_ordinary_user_with_the_core_of_another(lab):
    """pyext cannot act as the other user, and must still keep its own user's files to itself."""
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, lab.folder / part)
    core = lab.kernel_core([*AS_USER, *lab.argv])
    for path in (core, lab.folder / "closed", *lab.forbidden[:2]):
        os.chown(path, OTHER_USER, OTHER_USER)
    ask = [lab.folder / "bin/pyext", "core", core, "--json"]
    text = subprocess.check_output(ask, user=OTHER_USER, group=OTHER_USER, text=True)
    assert_only_public_is_read(lab, process_in(text))


def test_paths_stay_inside_the_root_of_a_container(lab):
    """The target is root, and could read the host's file if it could reach it."""
    host_file, jail = lab.forbidden[0], lab.folder / "jail"
    jail.mkdir()
    make(jail / "own", 0o600, "inside")
    (jail / "out").symlink_to(host_file)
    (jail / "in").symlink_to("/own")
    python, path = lab.write("debian", "os.chroot('jail'); os.chdir('/')" + NAMING)
    names = [host_file, "/out", "out", "/../root_only", "../root_only", "/in", "../own"]
    with lab.running([python, path, *names]) as child:
        process = process_in(pyext("dump", child.pid, "--json").stdout)
    assert [sources(process)[name] for name in names] == [None] * 5 + ["inside"] * 2
    assert "stop_here" in shown(process["threads"][0])
    assert host_file in process["notes"][0]


def test_file_that_a_mount_hides_from_the_target(lab):
    hide = f'mount -t tmpfs none {lab.folder}/closed && exec "$@"'
    argv = ["unshare", "--mount", "sh", "-c", hide, "sh", *lab.argv[:2], lab.forbidden[2]]
    process = process_in(lab.view("dump", argv).outputs[0])
    assert f"did not read {lab.forbidden[2]}" in process["notes"][0]


def test_file_that_a_mapping_was_redirected_to(lab):
    source = """
import mmap
with open("data.bin", "wb+") as file:
    file.truncate(6)
    view = memoryview(mmap.mmap(file.fileno(), 0))
native.stop_here(b"")
"""
    core = lab.kernel_core([*AS_USER, *lab.write("debian", source)])
    (lab.folder / "kernel/data.bin").unlink()
    (lab.folder / "kernel/data.bin").symlink_to(lab.forbidden[0])
    assert "data.bin cannot supply it" in pyext("core", core, "-x", "py-print view").stdout


def test_debug_link(lab):
    library, debug = lab.env["PYEXT_NATIVE"], lab.folder / "native.debug"
    subprocess.run(["objcopy", "--only-keep-debug", library, debug], check=True)
    subprocess.run(
        ["objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", library], check=True
    )
    with lab.running([*AS_USER, *lab.argv[:2]]) as child:
        assert "stop_here at native.cpp" in pyext("dump", child.pid).stdout
        debug.chmod(0o600)
        text = pyext("dump", child.pid).stdout
    assert "native.cpp" not in text
    assert f"pyext did not read {debug}" in text


def test_split_dwarf(lab):
    """libdw opens the .dwo file, which alone has the names of inlined functions."""
    source = lab.folder / "split.cpp"
    source.write_text(
        "[[gnu::always_inline]] inline void secret_name(volatile int* p) { *p = 1; }\n"
        'extern "C" void crash(int* p) { secret_name(p); }\n'
    )
    library = compile_library(source, lab.folder / "split.so", "-g", "-gsplit-dwarf")
    argv = [*AS_USER, *lab.write("debian", f"ctypes.CDLL('{library}').crash(None)")]
    core = lab.kernel_core(argv)

    def innermost():
        return functions(process_in(pyext("core", core, "--json").stdout)["threads"][0])[0]

    assert innermost() == "secret_name"
    (split,) = lab.folder.glob("*.dwo")
    split.chmod(0o600)
    assert innermost() == "crash"
