"""Frames of Cython, Rust, Fortran and Go have the names that their authors wrote."""

import json
import re
import shutil
import signal
import subprocess

import pytest

from .harness.compile import python_config
from .harness.lab import wait_until_settled
from .harness.matrix import program, wide
from .harness.reports import in_order, shown, unfolded

MANGLED = re.compile(r"^_R|^_ZN|\$LT\$|::h[0-9a-f]{16}|^__pyx_(pw|pf|f|gb)_|__pymethod_")


def build(lab, name, source, *commands, env=None):
    (lab.folder / name).write_text(source)
    for command in commands:
        subprocess.run(command, cwd=lab.folder, env=env, check=True)


def crashed_thread(lab, source, python="debian"):
    _, (process,) = lab.supervise(lab.write(python, source), status=-signal.SIGSEGV)
    return process["threads"][0]


def places(thread):
    frames = unfolded(thread)
    return [
        (each["function"], (each["file"] or "").rpartition("/")[2], each["line"]) for each in frames
    ]


# In `load_data`'s symbol, the counter 4 looks like the length of a class `load`.
CYTHON = """cdef class Store:
    cdef long read(self, long at):
        cdef long* table = NULL
        return table[at]
    def first(self): pass
    def second(self): pass
    def load_data(self, long at):
        return self.read(at) + 1
    @property
    def size(self):
        return self.load_data(3)
def rows(store):
    yield store.size
def first_row():
    return next(rows(Store()))
"""


def build_cython(lab, *options):
    include = "-I" + python_config(program("debian"), "INCLUDEPY")
    generate = [program("binders"), "-m", "cython", "-3", "store.pyx", "-o", "store.cpp", *options]
    compiler = ["g++", "-g"] if options else ["gcc", "-g", "-xc"]
    build(
        lab,
        "store.pyx",
        CYTHON,
        generate,
        [*compiler, "-shared", "-fPIC", include, "store.cpp", "-o", "store.so"],
    )


@pytest.mark.parametrize("options", [[], wide(["--cplus"])], ids=["C", "C++"])
def test_cython_frames_have_their_own_names_and_lines(lab, options):
    build_cython(lab, *options)
    thread = crashed_thread(lab, "import store\nstore.first_row()")
    assert places(thread)[:5] == [
        ("Store.read", "store.pyx", 4),
        ("Store.load_data", "store.pyx", 8),
        ("Store.size.__get__", "store.pyx", 11),
        ("rows", "store.pyx", 13),
        ("first_row", "store.pyx", 15),
    ]
    # A wrapper keeps its number, which py-frame takes.
    assert shown(thread)[:3] == ["Store.read", "Store.load_data", "Store.load_data"]
    assert thread["frames"][0]["source"] == "return table[at]"

    # A file that was generated again has other functions at those lines.
    generated = lab.folder / "store.cpp"
    generated.write_text(generated.read_text().replace("5Store_read", "5Store_peek"))
    assert places(crashed_thread(lab, "import store\nstore.first_row()"))[0][:2] == (
        "Store.read",
        "store.cpp",
    )


@pytest.mark.parametrize(
    "symbol",
    ["__pyx_f_99999999999999", "__pyx_pw_3", "__pyx_fuse_", "__pyx_pf_4load_", "_RNv9C", "___MOD_"],
)
def test_an_odd_symbol_is_shown(lab, symbol):
    build(
        lab,
        "odd.c",
        f"void {symbol}(int* p) {{ *p = 1; }}",
        ["gcc", "-shared", "odd.c", "-o", "odd.so"],
    )
    assert (
        crashed_thread(lab, f"ctypes.CDLL('./odd.so')['{symbol}'](None)")["frames"][0]["symbol"]
        == symbol
    )


RUST = """
pub struct Table<T>(*const T);
pub trait Source { fn first(&self) -> u64; }
impl Source for Table<u64> {
    #[inline(never)] fn first(&self) -> u64 { unsafe { std::ptr::read_volatile(self.0) } }
}
#[inline(never)] fn apply<F: Fn() -> u64>(work: F) -> u64 { work() + 1 }
#[no_mangle] pub extern "C" fn run() -> u64 { apply(|| Table(8 as *const u64).first() + 1) }
"""


@pytest.mark.parametrize(
    "flags", [[], ["-Csymbol-mangling-version=v0"], ["-g"]], ids=["default", "v0", "DWARF"]
)
def test_rust(lab, flags):
    rustc = shutil.which("rustc") or pytest.skip("the system has no rustc")
    build(lab, "rows.rs", RUST, [rustc, "--crate-type=cdylib", *flags, "rows.rs", "-o", "rows.so"])
    names = shown(crashed_thread(lab, "ctypes.CDLL('./rows.so').run()"))
    assert [each for each in names if MANGLED.search(each)] == []
    (method,) = [each for each in names if each.endswith("::first")]
    assert re.fullmatch(r"<rows::Table<…> as Source>::first", method)
    assert re.match(r"rows::run::\{+closure", names[names.index(method) + 1])


FORTRAN = """module grid
contains
  subroutine relax(cells)
    integer :: cells
    cells = 1
  end subroutine
end module
subroutine solve(cells)
  use grid
  integer :: cells
  call relax(cells)
end subroutine
"""


def test_fortran(lab):
    build(
        lab,
        "grid.f90",
        FORTRAN,
        ["gfortran", "-g", "-shared", "-fPIC", "grid.f90", "-o", "grid.so"],
    )
    thread = crashed_thread(lab, "ctypes.CDLL('./grid.so').solve_(None)")
    assert places(thread)[:2] == [("grid::relax", "grid.f90", 5), ("solve", "grid.f90", 11)]


GO = """package main
import "C"
import "os"
type Counter struct{ total int }
//go:noinline
func (c *Counter) Spin() { for { c.total++ } }
//export Run
func Run() { os.Stdout.WriteString("stopped\\n"); new(Counter).Spin() }
func main() {}
"""


@pytest.mark.wide
def test_go(lab):
    env = {
        **lab.env,
        "CGO_ENABLED": "1",
        "CC": "gcc",
        "GOCACHE": str(lab.folder / "cache"),
        "GOTOOLCHAIN": "local",
    }
    build(
        lab,
        "spin.go",
        GO,
        [program("go"), "build", "-buildmode=c-shared", "-o", "spin.so", "spin.go"],
        env=env,
    )
    with lab.running(
        lab.write("debian", "ctypes.CDLL('./spin.so').Run()"), finishes=False
    ) as child:
        (process,) = json.loads(lab.pyext("dump", child.pid, "--json").stdout)["processes"]
    assert in_order(["main.Run", "<module>"], shown(process["threads"][0])), shown(
        process["threads"][0]
    )


REAL_WHEELS = {
    "uvloop": (
        "import uvloop\nasync def main(): native.stop_here(truth())\nuvloop.run(main())",
        ["Handle._run", "Loop.run_forever", "Loop.run_until_complete"],
    ),
    "polars": (
        "import polars as pl\nstop = lambda column: (native.stop_here(truth()), column)[1]\n"
        "pl.DataFrame({'a': [1]}).select(pl.col('a').map_batches(stop, pl.Int64))",
        ["<polars_python::lazyframe::PyLazyFrame>::collect"],
    ),
}


@pytest.mark.parametrize(("python", "wheel"), [("incidents", "uvloop"), wide("wheels", "polars")])
def test_a_real_wheel_has_no_mangled_name(lab, python, wheel):
    source, wanted = REAL_WHEELS[wheel]
    with lab.running(lab.write(python, source), finishes=False) as child:
        wait_until_settled(child.pid)
        (process,) = json.loads(lab.pyext("dump", child.pid, "--json").stdout)["processes"]
    names = [frame["function"] or "" for thread in process["threads"] for frame in thread["frames"]]
    assert [each for each in names if MANGLED.search(each)] == []
    assert in_order(wanted, [name for thread in process["threads"] for name in shown(thread)])
    kinds_of_glue = {frame["glue"] for thread in process["threads"] for frame in thread["frames"]}
    assert kinds_of_glue >= ({"PyO3", "rayon"} if wheel == "polars" else {"Cython"})
