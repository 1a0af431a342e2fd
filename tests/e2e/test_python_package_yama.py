"""Runs tests/guest/test_python_package.py under a kernel that has Yama."""

import pytest

from tools.dev import systems
from tools.dev.environments import TOOLS

from .harness.guest import run_in_guest, seen_from_guest
from .harness.matrix import PREFIX, installed


@pytest.mark.wide
def test_under_yama(tmp_path, native_library):
    (kernel,) = installed(systems.X86_64_GUEST).prefix.glob("boot/vmlinuz-*")
    env = {
        "PYEXT_PREFIX": seen_from_guest(PREFIX),
        "PYEXT_PREBUILT": seen_from_guest(native_library.parent),
    }
    tests = ["tests/guest/test_python_package.py"]
    run_in_guest(tmp_path, "x86_64", kernel, root="/", python=TOOLS.path, tests=tests, env=env)
