"""Libraries that do not fit together: symbols that the loader cannot bind, and two runtimes."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tools.dev import systems

from .harness.compile import compile_library, portable_compiler, torch_flags
from .harness.matrix import PYEXT, PYTHONS, installed, mostly_wide, wide

OLD_ABI = "-D_GLIBCXX_USE_CXX11_ABI=0"
COUNT = '-DCALL=shapes::count("square")'


def findings_of(process, kind):
    return [finding for finding in process["findings"] if finding["kind"] == kind]


def linking_with(provider):
    return [f"-L{provider.parent}", f"-Wl,--no-as-needed,-rpath,{provider.parent}", "-lshapes"]


def link_user(folder, provider, *flags):
    return compile_library("linked.cpp", folder / "user.so", "-O0", *linking_with(provider), *flags)


def compile_with_libcxx(source, output, *flags):
    if not shutil.which("clang++-22"):
        pytest.skip("there is no clang++-22")
    root = installed(systems.LIBCXX).prefix
    libcxx = ["-stdlib=libc++", "-nostdinc++", f"-isystem{root}/include/c++/v1"]
    libcxx += [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib"]
    return compile_library(source, output, *libcxx, *flags, compiler="clang++-22")


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    output = tmp_path_factory.mktemp("provider") / "libshapes.so"
    return compile_library("linked.cpp", output, "-O0", "-DPROVIDER")


@pytest.fixture(scope="module")
def old_user(tmp_path_factory, provider):
    return link_user(tmp_path_factory.mktemp("old"), provider, OLD_ABI, COUNT)


def ends(lab, source, *, python="debian", status=1, unbuffered=False):
    """What `pyext run` printed, and its findings on undefined symbols."""
    lab.env["PYTHONUNBUFFERED"] = "1" if unbuffered else ""
    text, processes = lab.supervise(lab.write(python, source), status=status)
    return text, [
        each for process in processes for each in findings_of(process, "undefined_symbol")
    ]


def importing(module):
    return f"sys.path.insert(0, {str(module.parent)!r})\n"


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "debian", "3.8", "3.14t", "3.15"))
def test_import_of_the_other_abi(lab, provider, old_user, python):
    text, (finding,) = ends(lab, importing(old_user) + "import user", python=python)
    assert "built for libstdc++'s old ABI, and libshapes.so for libstdc++'s C++11 ABI" in text
    assert f"{old_user} needs shapes::count(std::string const&)." in text
    assert f"{provider} has shapes::count(std::__cxx11::string const&)." in text
    assert finding["message"].endswith("Rebuild user.so with -D_GLIBCXX_USE_CXX11_ABI=1.")
    assert "[a guess]" not in text


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([OLD_ABI, "-DCALL=shapes::label()"], "has shapes::label[abi:cxx11]()."),
        (["-DCALL=shapes::scale(2.0)"], "has shapes::scale(double, bool)."),
        (["-DCALL=corners()"], "disagree on whether that is C or C++"),
        (["-DCALL=shapes::volume(2)"], "finds it in none of the libraries"),
        (["-DCALL=PyShape_Check()"], "Rebuild or reinstall user.so for this Python."),
    ],
    ids=["return type", "parameters", "extern C", "nowhere", "C API"],
)
def test_other_twins(lab, provider, flags, said):
    _, (finding,) = ends(lab, importing(link_user(lab.folder, provider, *flags)) + "import user")
    assert said in finding["message"]
    assert ("_GLIBCXX_USE" in finding["message"]) == (OLD_ABI in flags)


def test_library_that_is_loaded_but_not_linked(lab, provider):
    compile_library("linked.cpp", lab.folder / "user.so", "-O0", "-DCALL=shapes::area(2)")
    text, _ = ends(lab, f"ctypes.CDLL({str(provider)!r})\nimport user")
    assert "it is not linked with libshapes.so, which has the symbol" in text


@pytest.mark.wide
def test_twin_in_libstdcxx_of_a_symbol_of_libcxx(lab, provider):
    compile_with_libcxx("linked.cpp", lab.folder / "user.so", COUNT, *linking_with(provider))
    text, _ = ends(lab, "import user")
    assert "Rebuild user.so with -stdlib=libstdc++ -D_GLIBCXX_USE_CXX11_ABI=1." in text


@pytest.mark.parametrize(
    "source",
    [
        "ctypes.CDLL(path)",
        "try: ctypes.CDLL(path)\nexcept OSError as e: raise OSError(f'No plugin in: {path}') from e",
    ],
    ids=["plain", "wrapped"],
)
def test_error_of_ctypes(lab, old_user, source):
    _, (finding,) = ends(lab, f"path = {str(old_user)!r}\n{source}")
    assert "CXX11_ABI=1" in finding["message"]


def test_lazy_binding(lab, old_user):
    source = importing(old_user) + "sys.setdlopenflags(os.RTLD_LAZY)\nimport user"
    text, (finding,) = ends(lab, source, status=127)
    assert "symbol lookup error" in text
    assert "CXX11_ABI=1" in finding["message"]
    assert re.search(r"PyInit_user .*\n(.*\n)*.*program\.py:4", text)


def test_unbuffered_pipe_gives_a_guess(lab, old_user):
    _, (finding,) = ends(lab, importing(old_user) + "import user", unbuffered=True)
    assert "[a guess]" in finding["message"]


def test_unbuffered_file_gives_proof(lab, old_user):
    argv = lab.write("3.14", importing(old_user) + "import user")
    with (lab.folder / "log").open("w+") as log:
        environment = {**lab.env, "PYTHONUNBUFFERED": "1"}
        subprocess.run([PYEXT, "run", "--", *argv], stderr=log, env=environment, check=False)
    text = (lab.folder / "log").read_text()
    assert "CXX11_ABI=1" in text
    assert "[a guess]" not in text


@pytest.mark.parametrize("python", ["debian", *map(wide, ["3.8", "3.12", "3.14", "3.14t"])])
@pytest.mark.parametrize("unbuffered", [False, True])
@pytest.mark.parametrize(
    ("handler", "end"),
    [
        ("pass", "int('one')"),
        ("pass", "sys.exit(1)"),
        ("traceback.print_exc()", "int('one')"),
        ("traceback.print_exc()", "sys.exit('The input has 3 errors, so nothing was written.')"),
    ],
)
def test_error_that_was_caught_is_not_blamed(lab, old_user, python, unbuffered, handler, end):
    source = importing(old_user) + f"try: import user\nexcept ImportError: {handler}\n{end}"
    assert ends(lab, source, python=python, unbuffered=unbuffered)[1] == []


def test_missing_version_names_the_file_that_was_loaded(lab):
    copies = {}
    for version in ("1.9", "1.10"):
        (lab.folder / version).mkdir()
        script = lab.folder / version / "versions"
        script.write_text(f"SHAPES_1.2 {{ }}; SHAPES_{version} {{ global: *; }};")
        flags = ["-O0", "-DPROVIDER", f"-Wl,-soname,libshapes.so,--version-script,{script}"]
        copies[version] = compile_library("linked.cpp", script.with_name("libshapes.so"), *flags)
    link_user(lab.folder, copies["1.10"], COUNT)
    text, _ = ends(lab, f"ctypes.CDLL({str(copies['1.9'])!r})\nimport user")
    assert "user.so needs the version SHAPES_1.10, which the libshapes.so that was loaded" in text
    assert f"The loader took {copies['1.9']}, which goes up to SHAPES_1.9." in text
    assert f"{copies['1.10']} has that version." in text


@pytest.mark.wide
def test_torch_extension_of_the_other_abi(lab):
    header = lab.folder / "check.h"
    header.write_text("#include <c10/util/Exception.h>")
    flags = [OLD_ABI, f"-include{header}", '-DCALL=TORCH_CHECK(false, "size ", 3)']
    compile_library("linked.cpp", lab.folder / "user.so", *flags, *torch_flags("torch-2.14"))
    text, _ = ends(lab, "import torch, user", python="torch-2.14")
    assert "built for libstdc++'s old ABI, and libc10.so for libstdc++'s C++11 ABI" in text


def crashes(lab, viewer, source, signal_number):
    """The findings on duplicate runtimes."""
    argv = lab.write("debian", source)
    if viewer == "run":
        _, (process,) = lab.supervise(argv, status=-signal_number)
    else:
        output = lab.pyext("core", lab.kernel_core(argv, signal_number), "--json").stdout
        (process,) = json.loads(output)["processes"]
    found = findings_of(process, "duplicate_runtime")
    assert process["findings"][: len(found)] == found
    return [each["message"] for each in found]


@pytest.fixture
def openmp(lab):
    """The paths of two copies of LLVM's runtime, and a program that has started the first."""
    first = Path(subprocess.getoutput("gcc -print-file-name=libomp.so.5")).resolve()
    if not first.exists():
        pytest.skip("there is no libomp")
    second = shutil.copy(first, lab.folder / "libiomp5.so")
    lab.env.pop("KMP_DUPLICATE_LIB_OK", None)
    source = f"first, second = ctypes.CDLL({str(first)!r}), ctypes.CDLL({str(second)!r})\n"
    yield (
        first,
        second,
        source + "open('own.pid', 'w').write(str(os.getpid()))\nfirst.omp_get_max_threads()\n",
    )
    # A runtime that crashes leaves its registration behind.
    for pid in lab.folder.rglob("own.pid"):
        for registration in Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_{pid.read_text()}_*"):
            registration.unlink()


@pytest.mark.parametrize("viewer", ["run", "core"])
def test_second_openmp_runtime_refuses_to_start(lab, openmp, viewer):
    first, second, source = openmp
    (message,) = crashes(lab, viewer, source + "second.omp_get_max_threads()", signal.SIGABRT)
    assert message.startswith("2 OpenMP runtimes are loaded, and one refused to start")
    assert f"It aborted in {second}.\n  Also loaded: {first}." in message
    assert "[a guess]" not in message


def test_fault_inside_one_of_two_openmp_runtimes_is_a_guess(lab, openmp):
    (message,) = crashes(lab, "run", openmp[2] + "first.omp_get_schedule(0, 0)", signal.SIGSEGV)
    assert "the crash is inside one of them. [a guess]" in message


@pytest.mark.parametrize(
    ("end", "signal_number"),
    [
        ("ctypes.string_at(8)", signal.SIGSEGV),
        ("os.abort()", signal.SIGABRT),
        ("first.omp_init_lock(None)", signal.SIGABRT),
    ],
)
def test_two_openmp_runtimes_are_not_blamed_for_other_crashes(lab, openmp, end, signal_number):
    lab.env["KMP_CONSISTENCY_CHECK"] = "all"
    assert crashes(lab, "run", openmp[2] + end, signal_number) == []


def test_two_openmp_runtimes_in_a_healthy_dump(lab, openmp):
    argv = lab.write("debian", openmp[2] + "print('stopped', flush=True)\nsys.stdin.read()")
    with lab.running(argv) as child:
        assert "OpenMP runtime" not in lab.pyext("dump", child.pid).stdout


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    """A library that exports a static libstdc++, one with a shared copy, and a newer such copy."""
    folder = tmp_path_factory.mktemp("streams")
    return (
        compile_library("streams.cpp", folder / "static.so", "-O1", "-static-libstdc++"),
        (portable_compiler().parents[1] / "lib/libstdc++.so.6").resolve(),
        compile_library("streams.cpp", folder / "shared.so", "-O1"),
    )


def with_two_libstdcxx(lab, streams):
    lab.env["PYEXT_NATIVE"] = "libc.so.6"
    static, newer, shared = (f"ctypes.CDLL({str(path)!r})" for path in streams)
    return f"{static}.format_number(7)\n{newer}\nstreams = {shared}\n"


@pytest.mark.parametrize("viewer", ["run", "core"])
def test_static_libstdcxx_beside_a_shared_one(lab, streams, viewer):
    static, newer, _ = streams
    source = with_two_libstdcxx(lab, streams)
    (message,) = crashes(lab, viewer, source + "streams.format_number(7)", signal.SIGSEGV)
    assert f"{static} has a static copy, and exports it." in message
    assert f"{newer} is a shared one." in message
    assert "--exclude-libs" in message


def test_two_cxx_runtimes_are_not_blamed_for_a_bad_pointer(lab, streams):
    source = with_two_libstdcxx(lab, streams)
    assert crashes(lab, "run", source + "streams.write_from(8)", signal.SIGSEGV) == []


def test_libcxx_beside_libstdcxx(lab):
    library = compile_with_libcxx("streams.cpp", lab.folder / "llvm.so", "-O0", "-lc++abi")
    source = (
        f"ctypes.CDLL('libstdc++.so.6', os.RTLD_GLOBAL)\nllvm = ctypes.CDLL({str(library)!r})\n"
    )
    (message,) = crashes(lab, "run", source + "llvm.throw_again()", signal.SIGSEGV)
    assert re.search(r"from one into the other.*\n.*/libstdc\+\+.*\n.*/libc\+\+", message)
    assert crashes(lab, "run", source + "llvm.throw_uncaught()", signal.SIGABRT) == []
