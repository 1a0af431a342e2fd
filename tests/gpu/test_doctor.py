"""`pyext doctor` and `pyext dump` on a healthy job that holds the GPU."""

import subprocess

import pytest

from tests.e2e.harness.matrix import PYEXT

from .job import FILLED, python_frame

FALSE_ALARMS = [
    "no NVIDIA driver",
    "no code for this GPU",
    "is damaged",
    "cannot read",
    "cannot load",
    "CUDA_LAUNCH_BLOCKING",
]


@pytest.mark.torch
def test_doctor_on_a_healthy_job(gpu, job):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(job.argv("cuda", "wait"), cwd=job.folder, env=job.env, **pipes) as child:
        assert child.stdout.readline() == "waiting\n"
        doctor = job.run(PYEXT, "doctor", str(child.pid))
        dump = job.run(PYEXT, "dump", str(child.pid), "--locals")
        rest = child.communicate()[0]
    assert doctor.returncode == 0
    for fact in ("cuda-gdb loads the plugin", "pyext reads this Python", "pyext knows the layout"):
        assert f"ok  {fact}" in doctor.stdout
    # Whether or not the machine's tools fit the driver, it must have read the driver's version.
    assert "the driver, of CUDA " in doctor.stdout or "and the driver of " in doctor.stdout
    assert [alarm for alarm in FALSE_ALARMS if alarm in doctor.stdout] == []
    assert python_frame("main", "wait") in dump.stdout
    assert "tensor = <Tensor [1024] float32 cuda:0" in dump.stdout
    assert (child.returncode, rest) == (0, f"{FILLED}\n")
