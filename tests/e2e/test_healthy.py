"""Programs that only look stuck get no finding, however often they are dumped."""

import pytest

from .harness.casebook import dump_job, session
from .harness.compile import compile_library
from .harness.debuggers import TIMEOUT
from .harness.matrix import PROGRAMS, prefix, program, wide

# The functions of healthy.py, by the interpreter that runs them.
HEALTHY = {
    "debian": "http_server idle_fork_pool nested_locks join_under_the_gil two_openmp_runtimes"
    " pipeline_with_back_pressure lock_released_inside_its_block",
    "3.8": "busy_fork_pool conditions slow_log_handler child_waits_for_a_signal",
    "3.9": "idle_spawn_pool shared_buffered_file native_mutexes idle_coprocess",
    "3.10": "subtasks_with_a_free_worker finalizers_take_locks child_of_a_threaded_parent",
    "3.11": "idle_process_executor full_and_empty_queues slow_static_initializers slow_import"
    " file_locks_in_contention",
    "3.12": "only_a_signal_wakes_it busy_spawn_pool lock_handed_over condition_under_the_gil"
    " openmp_only_in_the_child sibling_reads_slowly",
    "3.13": "asyncio_server workers_await_a_plain_future lock_of_a_finished_thread"
    " read_under_the_gil openmp_only_in_the_parent join_while_a_thread_takes_results",
    "3.14": "idle_forkserver_pool opposite_orders_with_a_time_limit lock_shared_with_children",
    "3.14t": "subtasks_of_another_pool nested_locks",
    "3.15": "busy_forkserver_pool child_waits_for_the_parents_file_lock",
    "incidents": "flask_server uvicorn_server grpc_server idle_joblib_workers"
    " uvloop_in_a_forked_worker",
    "torch-2.14": "persistent_loader loader_with_slow_samples",
    "torch-2.5": "loader_with_slow_consumer",
}
PAIRS = [(name, python) for python, names in HEALTHY.items() for name in names.split()]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    output = tmp_path_factory.mktemp("healthy") / "libhealthy.so"
    return compile_library("healthy.cpp", output, "-g", "-fopenmp")


@pytest.mark.parametrize(
    ("name", "python", "dumps"),
    [(*pair, 3) for pair in PAIRS if "torch" not in pair[1]] + [wide(*pair, 100) for pair in PAIRS],
)
def test_a_healthy_program_gets_no_finding(lab, library, name, python, dumps):
    lab.env.update(PYEXT_HEALTHY=str(library), OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
    if name == "two_openmp_runtimes":
        lab.env["PYEXT_LIBOMP"] = str(prefix("torch-2.14") / "lib/libomp.so")
    with session(lab, [program(python), PROGRAMS / "healthy.py", name]) as job:
        assert job.stdout.readline() == "ready\n"
        for _ in range(dumps):
            report = dump_job(lab, job.pid)
            assert job.pid in [process["pid"] for process in report["processes"]]
            findings = [
                each for part in (report, *report["processes"]) for each in part["findings"]
            ]
            assert not findings, findings[0]["message"]
        assert job.poll() is None
        job.terminate()
        assert job.wait(TIMEOUT) == 0
        assert job.stdout.readline() == "finished\n"
