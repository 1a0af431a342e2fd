"""The OOM killer of a cgroup of version 2, and that of the whole machine."""

import subprocess
from pathlib import Path

import pytest

from tests.e2e.test_out_of_memory import (
    assert_stack_is_right_or_missing,
    grow,
    growing,
    limited_cgroup,
    outcome,
    test_limit_of_a_cgroup,  # noqa: F401 - these run here too, with the fixture below
    test_oom_kill_of_another_process_is_not_blamed,  # noqa: F401
    test_victim_whose_memory_the_kernel_has_taken,  # noqa: F401
)

pytestmark = pytest.mark.privileged
ROOT = Path("/sys/fs/cgroup")


@pytest.fixture
def cgroup():
    if not (ROOT / "cgroup.procs").exists():
        subprocess.run(["mount", "-t", "cgroup2", "none", ROOT], check=True)
    (ROOT / "cgroup.subtree_control").write_text("+memory")
    with limited_cgroup(ROOT, "memory.max") as folder:
        yield folder


def test_memory_of_the_machine(lab):
    with growing(lab) as (job, _):
        grow(job)
        text, process, finding = outcome(lab, job)
    assert (finding["kind"], finding["guess"]) == ("out_of_memory", False)
    assert "cgroup" not in finding["facts"]
    assert_stack_is_right_or_missing(text, process)
    if {"limit", "size"} <= finding["facts"].keys():
        total = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
        assert 0.7 * total < finding["facts"]["size"] < finding["facts"]["limit"] == total
