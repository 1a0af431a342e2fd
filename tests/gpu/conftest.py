import importlib.util
import lzma
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.e2e.harness", "tests.gpu.job", "tests.gpu.scenarios")

from tools.gpu_kit.plugin import file_name  # noqa: E402

from . import limits  # noqa: E402
from .job import Job, Libraries  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--captures", type=Path, help="the folder for what the tests keep")
    limits.pytest_addoption(parser)


def pytest_configure(config):
    config.addinivalue_line("markers", "torch: imports torch, and so gets twice the time")
    limits.pytest_configure(config)


def pytest_collection_modifyitems(items):
    """If time runs out, the slow tests are the ones that are lost."""
    items.sort(
        key=lambda item: ("gpu" in item.fixturenames, bool(item.get_closest_marker("torch")))
    )


@pytest.fixture(scope="session")
def drivers_answer():
    """From a process of its own, so that pytest holds no GPU."""
    command = [sys.executable, Path(__file__).with_name("device.py")]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def gpu(drivers_answer):
    """The architecture of the GPU. Each test that needs one must use this fixture."""
    if drivers_answer.returncode:
        cause = drivers_answer.stderr.strip() or "the driver did not answer"
        pytest.skip(
            f"There is no GPU that CUDA can use: {cause}. Run this where nvidia-smi lists one."
        )
    return drivers_answer.stdout.strip()


@pytest.fixture(scope="session")
def libraries(tmp_path_factory, drivers_answer):
    return Libraries(tmp_path_factory.mktemp("libraries"), drivers_answer.stdout.strip() or "sm_80")


@pytest.fixture
def job(request, tmp_path, libraries):
    if request.node.get_closest_marker("torch") and not importlib.util.find_spec("torch"):
        pytest.skip(f"{sys.executable} has no torch. Use a Python that has torch with CUDA.")
    yield Job(tmp_path, libraries)
    shutil.rmtree(tmp_path)  # Dumps are large.


@pytest.fixture
def keep(request):
    """A function that packs a file among the captures, if there is a folder for those."""
    captures = request.config.getoption("--captures")

    def pack(path):
        if not captures:
            return
        unfinished = captures / "unfinished"
        with path.open("rb") as source, lzma.open(unfinished, "wb", preset=1) as packed:
            shutil.copyfileobj(source, packed)
        folder = captures / file_name(request.node.name)
        folder.mkdir(exist_ok=True)
        print(
            f"Kept {path.name}: {path.stat().st_size:,} bytes, {unfinished.stat().st_size:,} packed"
        )
        unfinished.rename(folder / f"{path.name}.xz")

    return pack
