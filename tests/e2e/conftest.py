import os
import signal
import subprocess

import pytest

pytest.register_assert_rewrite("tests.e2e.harness")

from .harness import privileges  # noqa: E402
from .harness.compile import compile_library  # noqa: E402
from .harness.lab import Lab, open_lab  # noqa: E402


def pytest_configure():
    # A background job ignores SIGINT, and one under nohup SIGHUP. The tests' programs must not.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # With this, a program prints a line in pieces, and a debugger's output can come between them.
    os.environ.pop("PYTHONUNBUFFERED", None)


def pytest_addoption(parser):
    parser.addoption("--wide", action="store_true", help="add the slow rest of the matrix")
    parser.addoption("--fuzz-seconds", type=int, help="fuzz each target so long, with a new seed")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--wide"):
        items[:] = [item for item in items if not item.get_closest_marker("wide")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def capabilities(request):
    is_privileged = request.node.get_closest_marker("privileged")
    with privileges.granted() if is_privileged else privileges.withheld():
        yield


@pytest.fixture
def host_of_its_own(capabilities):
    """So that --all meets no process but the test's own."""
    isolate = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with privileges.granted():  # Root needs a capability to be root in the new namespace.
        if subprocess.call([*isolate, "true"]) != 0:
            pytest.skip("this machine has no pid namespaces")
        yield isolate


@pytest.fixture
def users_lab(native_library):
    with open_lab(native_library) as lab:
        yield lab


@pytest.fixture(scope="session")
def native_library(tmp_path_factory):
    return compile_library("native.cpp", tmp_path_factory.mktemp("native") / "libnative.so", "-g")


@pytest.fixture
def lab(tmp_path, native_library):
    return Lab(tmp_path, native_library)


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    return compile_library("faults.cpp", tmp_path_factory.mktemp("faults") / "faults.so", "-g")


@pytest.fixture(scope="session")
def counting(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    return compile_library("counting.cpp", folder / "counting.so", "-g", "-O0")
