"""Runs pyext's stand-in for py-spy, and the real py-spy that it is compared with."""

import subprocess

from .debuggers import TIMEOUT
from .matrix import SHARE, prefix

STAND_IN = SHARE / "compat/py-spy"

# Under Yama, this lets a program's child read it.
CONSENT = "import ctypes\nctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))\n"
# As SGLang does when its watchdog fires.
DUMPS_ITSELF = """import os, subprocess, sys
def report():
    return subprocess.call(f"py-spy dump --native --pid {os.getpid()}", shell=True)
sys.exit(report())
"""


def real_py_spy():
    return prefix("peers") / "bin/py-spy"


def run(py_spy, *arguments, status=0, **options):
    """With a `status` of None, any will do."""
    command = [py_spy, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT, check=False, **options
    )
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result
