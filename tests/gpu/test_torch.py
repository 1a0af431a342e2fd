"""torch's memory on the GPU, and a hang in NCCL."""

import sys

import pytest

from .scenarios import check_late_rank, check_memory

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.torch]


def test_memory_of_cuda_tensors(job):
    check_memory(job, sys.executable, "cuda")


def test_late_rank_in_nccl(job, keep):
    check_late_rank(job, sys.executable, "cuda", keep)
