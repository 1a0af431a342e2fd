"""The commands of ./dev."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterable

from tools.layouts import cpython, torch

from . import cross, system, systems
from .build import build, build_fuzzer, build_vsix
from .demo import demo
from .environments import (
    BARE_CUDA_GDB,
    BINDERS,
    BUILDERS,
    BUNDLER,
    CODE_SERVER,
    CUOBJDUMP,
    DAP_SCHEMA,
    DEBUG_SERVER,
    DEBUGGERS,
    GO,
    GREENLETS,
    HEADERS,
    HOSTS,
    INCIDENTS,
    KERNELS,
    LAUNCHERS,
    PANDAS,
    PEERS,
    PLAYWRIGHT,
    PYTHONS,
    RECORDING_TORCH,
    SEAM,
    TOOLS,
    TORCHES,
    TRANSFORMERS,
    TVM,
    WHEELS,
)
from .gpu_kit import build_gpu_kit
from .installable import Installable
from .lint import format_sources, lint
from .on_demand import ON_DEMAND
from .shell import BUILD, JOBS, FailedError, announce, run
from .wheel import build_wheel


def install_all(environments: Iterable[Installable], *, wide: bool) -> list[Installable]:
    """Those that could be installed. The tests say which ones they skip for lack of the others."""
    return [each for each in environments if (wide or not each.wide) and each.install()]


def build_for_tests(*, wide: bool) -> None:
    system.prepare(system.APT_TESTS, system.APT_LINTERS, system.APT_FUZZER)
    TOOLS.install()
    build(tests=True, debuggers=install_all(systems.DEBUGGERS_WITH_BINDINGS, wide=wide))


def run_unit_tests() -> None:
    announce("Unit tests")
    run(BUILD / "tests/unit_tests", "--gtest_brief=1")


def run_pytest(*arguments: str, env: dict[str, str] | None = None) -> None:
    announce("End-to-end tests")
    run(TOOLS.path, "-m", "pytest", f"--numprocesses={JOBS}", *arguments, env=env)


def test_everything(*, wide: bool) -> None:
    build_for_tests(wide=wide)
    build_fuzzer()
    install_all(
        [
            *PYTHONS,
            *TORCHES,
            RECORDING_TORCH,
            HEADERS,
            TVM,
            *PANDAS,
            BINDERS,
            BUNDLER,
            BARE_CUDA_GDB,
            CUOBJDUMP,
        ],
        wide=wide,
    )
    install_all([INCIDENTS, HOSTS, DAP_SCHEMA, *GREENLETS, *systems.ALL, cross.BUILT], wide=wide)
    install_all([WHEELS, GO, KERNELS, TRANSFORMERS, LAUNCHERS, BUILDERS], wide=wide)
    install_all([PEERS, DEBUG_SERVER], wide=wide)
    if install_all([CODE_SERVER, PLAYWRIGHT], wide=wide):
        system.install_with_apt(system.APT_BROWSER)
    lint(wide=wide)
    run_unit_tests()
    run_pytest(*(["--wide"] if wide else []))


def test_selected(pytest_arguments: list[str], *, wide: bool) -> None:
    system.prepare(system.APT_TESTS)
    TOOLS.install()
    installed = [each for each in systems.DEBUGGERS_WITH_BINDINGS if each.is_installed()]
    build(tests=True, debuggers=installed)
    run_pytest(*(["--wide"] if wide else []), *pytest_arguments, env={ON_DEMAND: "1"})


def test_quickly(pytest_arguments: list[str]) -> None:
    system.prepare(system.APT_UNIT_TESTS)
    TOOLS.install()
    build(tests=True)
    run_unit_tests()
    run_pytest("tests/e2e/test_smoke.py", *pytest_arguments)


def test_on_gpu(pytest_arguments: list[str]) -> None:
    """In the Python that has torch. With no network, bring a build, and pytest in that Python."""
    if not (BUILD / "bin/pyext").exists():
        system.prepare()
        build()
    python = shutil.which("python3") or sys.executable
    path: list[str] = []
    if subprocess.call([python, "-c", "import pytest"], stderr=subprocess.DEVNULL):
        TOOLS.install()
        path = [f"PYTHONPATH={next(TOOLS.prefix.glob('lib/python3*/site-packages'))}"]
    run("env", *path, python, "-m", "pytest", "tests/gpu", *pytest_arguments)


def bench(arguments: list[str]) -> None:
    system.prepare(system.APT_TESTS)
    build(debuggers=install_all(DEBUGGERS, wide=False))
    install_all([TOOLS, TORCHES[0], PEERS, *PYTHONS, SEAM], wide=False)
    run(TOOLS.path, "-m", "tests.bench", *arguments)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("./dev", description="Each command installs what it lacks.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("build", help="build into build/")
    commands.add_parser("demo", help="build, and show the stack of a crashing extension in gdb")
    tests = commands.add_parser(
        "test",
        help="run the linters and all tests",
        epilog="With other arguments, such as -k NAME, only pytest runs, and gets them. Each "
        "Python and debugger is then installed when a test first needs it.",
    )
    extent = tests.add_mutually_exclusive_group()
    extent.add_argument("--quick", action="store_true", help="only unit tests and a smoke test")
    extent.add_argument("--wide", action="store_true", help="add the slow rest of the matrix")
    extent.add_argument("--gpu", action="store_true", help="only the tests for a GPU")
    wheel = commands.add_parser(
        "wheel", help="build a wheel that needs only glibc 2.28, into dist/"
    )
    wheel.add_argument("--aarch64", action="store_true", help="cross-build it for aarch64")
    commands.add_parser("vsix", help="pack the extension for VS Code, into dist/")
    commands.add_parser("gpu-kit", help="build gpu-kit/, which runs the GPU tests with no network")
    commands.add_parser("lint", help="run the linters and the type checker")
    commands.add_parser("format", help="format all source files")
    commands.add_parser("bench", help="time pyext beside py-spy and pystack", add_help=False)
    layouts = commands.add_parser("layouts", help="write the layout tables of these interpreters")
    layouts.add_argument("pythons", nargs="+", metavar="PYTHON")
    layouts.add_argument(
        "--aarch64",
        action="store_true",
        help="with --torch: each PYTHON is an unpacked aarch64 wheel",
    )
    layouts.add_argument("--torch", action="store_true", help="of the torch that each has")
    return parser


def main() -> None:
    parser = make_parser()
    options, others = parser.parse_known_args()
    if options.command == "test" and options.gpu:
        test_on_gpu(others)
    elif options.command == "test" and options.quick:
        test_quickly(others)
    elif options.command == "test" and others:
        test_selected(others, wide=options.wide)
    elif options.command == "test":
        test_everything(wide=options.wide)
    elif options.command == "bench":
        bench(others)
    elif others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    elif options.command == "layouts":
        if options.torch:
            torch.main(options.pythons, aarch64=options.aarch64)
        else:
            cpython.main(options.pythons)
    elif options.command == "wheel":
        build_wheel(aarch64=options.aarch64)
    elif options.command == "vsix":
        system.prepare()
        build_vsix()
    elif options.command == "gpu-kit":
        build_gpu_kit()
    elif options.command == "lint":
        build_for_tests(wide=False)
        TORCHES[0].install()
        lint()
    elif options.command == "format":
        system.prepare(system.APT_LINTERS)
        TOOLS.install()
        format_sources(check=False)
    else:
        system.prepare()
        build()
        if options.command == "demo":
            demo()


if __name__ == "__main__":
    try:
        main()
    except FailedError as failure:
        sys.exit(f"./dev: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
