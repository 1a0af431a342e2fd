"""pyext names the cause of incidents that are recreated from public bug reports."""

import json
import signal

import pytest

from .harness import casebook
from .harness.reports import functions

INCIDENTS = casebook.incidents()
# These say where or how a process failed. They may follow any cause.
CIRCUMSTANCES = {
    "null_pointer",
    "wild_pointer",
    "illegal_instruction",
    "abort",
    "terminate",
    "uncaught_exception",
    "fatal_error",
    "import",
    "dataloader",
}
# gdb takes seconds to write a core, so the default run makes few.
DEFAULT_GCORES = {"finalizer_logs_into_queue", "static_variable_imports"}


def cases(incidents, is_slow=lambda incident: False):
    return [
        pytest.param(
            each, id=each.name, marks=[pytest.mark.wide] * (each.has("Wide") or is_slow(each))
        )
        for each in incidents
    ]


def explained_processes(lab, incident, report):
    """The processes whose first finding names the cause. No finding may give another cause."""
    findings = [each for process in report["processes"] for each in process["findings"]]
    text = "\n".join(f"{each['kind']}: {each['message']}" for each in findings) or "no finding"
    print(f"The cause: {incident.header['Cause']}\npyext: {text}")
    kinds = {each["kind"] for each in findings + report["findings"]}
    assert kinds <= incident.kinds | CIRCUMSTANCES, "a wrong cause"
    return [
        process
        for process in report["processes"]
        if any(incident.is_named_by(each, lab) for each in process["findings"][:1])
    ]


@pytest.mark.parametrize("incident", cases(INCIDENTS))
def test_the_cause_is_named(lab, incident):
    argv = incident.build(lab)
    if incident.is_hang:
        with casebook.hung(lab, argv) as pid:
            report = casebook.dump_job(lab, pid)
    else:
        report = casebook.report_of_run(lab, incident, argv)
    for process in report["processes"]:
        casebook.remove_openmp_registration(process["pid"])

    explained = explained_processes(lab, incident, report)
    if incident.is_miss:
        assert not explained, "the cause is named now, so remove Miss from the header"
        return
    assert explained, f"no finding says: {incident.header['Says']}"
    if incident.has("Across"):
        assert any(incident.is_named_by(each, lab) for each in report["findings"])
    if frame := incident.header.get("Frame"):
        assert any(frame in functions(thread) for thread in explained[0]["threads"])


IN_MEMORY = [each for each in INCIDENTS if each.has("Core") and not each.is_miss]


@pytest.mark.parametrize(
    "incident", cases(IN_MEMORY, lambda each: each.is_hang and each.name not in DEFAULT_GCORES)
)
def test_a_core_gives_the_same_cause(lab, incident):
    argv = incident.build(lab)
    if incident.is_hang:
        core = lab.folder / "hung.core"
        with casebook.hung(lab, argv) as pid:
            explained = explained_processes(lab, incident, casebook.dump_job(lab, pid))
            assert explained, "the live process has no such finding"
            lab.debug("gdb", [f"gcore {core}", "detach"], pid=explained[0]["pid"], load=False)
    else:
        core = lab.kernel_core(argv, signal.Signals[incident.header["Run"].split()[-1]])
    report = json.loads(lab.pyext("core", core, "--json").stdout)
    core.unlink()
    casebook.remove_openmp_registration(report["processes"][0]["pid"])
    assert explained_processes(lab, incident, report), f"no finding says: {incident.header['Says']}"


def test_nine_in_ten_of_at_least_fifty_causes_are_named():
    assert len({each.header["Report"] for each in INCIDENTS}) == len(INCIDENTS) >= 50
    assert 10 * sum(each.is_miss for each in INCIDENTS) <= len(INCIDENTS)
