"""What a core does not hold is never shown from a file without a remark."""

import json
import os

import pytest

from .harness.compile import compile_library
from .harness.lab import Lab, pyext

MAPPING = """
import mmap, numpy, torch
def mapped(name, mode, **options):
    numpy.ones(4096, "float32").tofile(name)
    return numpy.memmap(name, "float32", mode, **options)
def main():
    shared = mapped("shared.bin", "r+")
    inner = mapped("inner.bin", "r", offset=8192)
    private = mapped("private.bin", "c")
    written = mapped("written.bin", "c")
    written[0] = 2
    gone = mapped("gone.bin", "r+")
    tensor = torch.from_numpy(shared)
    in_shm = torch.ones(3).share_memory_()
    plain = numpy.ones(3, "float32")
    native.stop_here(b"")
main()
"""
REMARK = "not in the core"


@pytest.fixture(scope="module")
def dumped(tmp_path_factory, native_library):
    """A core, after which all of the mapped files were filled with sevens or deleted."""
    lab = Lab(tmp_path_factory.mktemp("mapped"), native_library)
    lab.argv = lab.write("torch-2.14", MAPPING)
    lab.core = lab.kernel_core(lab.argv)
    for path in lab.folder.glob("kernel/*.bin"):
        before = path.stat()
        path.write_bytes(b"\0\0\xe0\x40" * 4096)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    (lab.folder / "kernel/gone.bin").unlink()
    return lab


def test_each_variable_says_where_it_came_from(dumped):
    report = json.loads(pyext("core", dumped.core, "--locals", "--json").stdout)["processes"][0]
    (frame,) = [
        each
        for each in report["threads"][0]["frames"]
        if each["function"] == "main" and each["locals"]
    ]
    variables = frame["locals"]
    for name in ("shared", "inner", "private", "tensor"):
        file = dumped.folder / f"kernel/{'shared' if name == 'tensor' else name}.bin"
        assert f"…> [{REMARK}: read from {file} as that file is now]" in variables[name]
    assert f"{REMARK}, and {dumped.folder}/kernel/gone.bin cannot supply it" in variables["gone"]
    assert variables["written"].endswith(": 2.0, 1.0, 1.0, 1.0, 1.0, 1.0, …>")
    assert variables["in_shm"].endswith(": 1.0, 1.0, 1.0>")
    assert variables["plain"].endswith(": 1.0, 1.0, 1.0>")


COMMANDS = [
    "py-locals",
    "py-print shared",
    "py-print shared[1:3]",
    "print-tensor tensor",
    "print-tensor tensor",
    "print-tensor inner --stats",
    "print-tensor private --save saved.npy",
    "print-tensor --find-nan",
]


@pytest.mark.parametrize("viewer", ["core", "gdb", "lldb"])
def test_each_command_says_so(dumped, viewer):
    commands = [*COMMANDS, "print-tensor plain"]
    if viewer == "core":
        words = [word for command in commands for word in ("-x", command, "-x", "version")]
        text = pyext("core", dumped.core, *words, cwd=dumped.folder).stdout
        outputs = text.split(pyext("version").stdout)[:-1]
    else:
        outputs = dumped.debug(viewer, commands, argv=dumped.argv, core=dumped.core)
    assert [REMARK in output for output in outputs] == [True] * len(COMMANDS) + [False]


def test_printer_says_so(lab, tmp_path):
    (tmp_path / "hold.c").write_text(
        "typedef struct _object { long count; } PyObject;\n"
        "void hold(PyObject* object) { *(volatile int*)0 = 1; }\n"
    )
    library = compile_library(tmp_path / "hold.c", tmp_path / "hold.so", "-g", "-O0")
    source = f"""
import mmap
view = memoryview(mmap.mmap(os.open(__file__, os.O_RDONLY), 0, prot=mmap.PROT_READ))
ctypes.PyDLL("{library}")._Z4holdP7_object(ctypes.py_object(view))
"""
    (output,) = lab.view("gdb:core", lab.write("debian", source), ["print object"]).outputs
    assert f"{REMARK}: read from {tmp_path}/program.py" in output


def test_constants_of_a_library_are_trusted_until_it_changes(lab, tmp_path):
    (tmp_path / "table.cpp").write_text('extern "C" const char table[] = "abcdef";')
    library = compile_library(tmp_path / "table.cpp", tmp_path / "table.so")
    source = f"view = memoryview((ctypes.c_ubyte * 3).in_dll(ctypes.CDLL('{library}'), 'table'))\n"
    core = lab.kernel_core(lab.write("debian", source + "native.stop_here(b'')"))
    assert pyext("core", core, "-x", "py-print view").stdout.endswith(": 97, 98, 99>\n")

    library.write_bytes(library.read_bytes().replace(b"abcdef", b"ABCDEF"))
    os.utime(library, (0, core.stat().st_mtime + 1))
    assert REMARK in pyext("core", core, "-x", "py-print view").stdout
