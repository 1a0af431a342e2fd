"""What works before a GPU is needed. If these fail, the fault is in the machine's tools."""

import pytest

from tests.e2e.harness.debuggers import load_line
from tests.e2e.harness.matrix import PYEXT

from .job import assert_in_order, python_frame


def test_cuda_gdb_loads_the_plugin(job):
    shown = job.debug([load_line("cuda-gdb"), "pyext version"], load=False)
    assert shown["pyext version"] == job.run(PYEXT, "--version").stdout, shown[
        load_line("cuda-gdb")
    ]


def test_cuda_gdb_leaves_the_programs_environment_alone(job):
    """The kit may have given cuda-gdb a Python of its own."""
    # The other variables stay out of the log, since they may hold secrets.
    argv = ["/bin/sh", "-c", "env | grep -E '^(PYTHON|LD_)'; true"]
    shown = job.debug(["run"], argv=argv, load=False)["run"]

    def of_python(text):
        return {line for line in text.splitlines() if line.startswith(("PYTHON", "LD_"))}

    assert "exited normally" in shown
    assert of_python(shown) == of_python(job.run(*argv).stdout)


@pytest.mark.torch
def test_stop_at_a_launch_and_read_a_host_tensor(job):
    commands = ["break-on-launch fill", "run", "py-native-bt", "py-up", "py-print tensor[1:4]"]
    shown = job.debug(commands, argv=job.argv("cpu", "fill"), launcher=True)
    assert "fill, grid (7,3,2), block (64,4,1), 512 bytes of shared memory" in shown["run"]
    assert_in_order(
        shown["py-native-bt"], python_frame("launch", "launch"), python_frame("main", "call")
    )
    assert "cpu: 1.0, 2.0, 3.0" in shown["py-print tensor[1:4]"]
