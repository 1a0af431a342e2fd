"""A stack keeps its callers at every instruction of a call, a yield, a resumption and a throw."""

import json

import pytest

from .harness.lab import script
from .harness.matrix import INSTALLED, PYTHONS, wide
from .harness.reports import assert_whole, python_frames

SCENARIOS = ["loop", "next", "await", "stream", "throw", "close", "call", "mixed"]
# Which moments exist depends on how the compiler ordered the interpreter's stores.
QUICK = [("debian", "next"), ("3.12", "loop")]
ALL_PYTHONS = ["debian", *(name for name in INSTALLED if name[0].isdigit())]

STEP_THROUGH_ROUND = """
set $start = $pc
stepi
while $pc != $start
    py-native-bt --json
    stepi
end
"""


def names(thread):
    return [frame["function"].rpartition(".")[2] for frame in python_frames(thread)]


def callers_of(name):
    """By the naming rule of resumptions.py."""
    parts = name.split("_")
    return ["_".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)] + ["<module>"]


@pytest.mark.parametrize(
    ("python", "scenario"),
    [
        (python, scenario) if (python, scenario) in QUICK else wide(python, scenario)
        for python in ALL_PYTHONS
        for scenario in SCENARIOS
    ],
)
def test_every_instruction_of_a_round(lab, python, scenario):
    (lab.folder / "round.gdb").write_text(STEP_THROUGH_ROUND)
    commands = ["set breakpoint pending on", "break getppid", "run", "continue", "delete"]
    argv = script(python, "resumptions.py", scenario)
    output = lab.debug("gdb", [*commands, "source round.gdb"], argv=argv)[-1]
    reports = [json.loads(line) for line in output.splitlines() if line.startswith('{"format"')]
    assert len(reports) > 200, output[-2000:]
    stacks = set()
    for report in reports:
        (process,) = report["processes"]
        assert_whole(process)
        stacks.add(tuple(names(process["threads"][0])))
    assert len(stacks) >= 2
    # Up to 3.10, Python does not link in every generator that passes a throw() on.
    optional = {"main_throw_outer", "main_throw_outer_middle"}
    for innermost, *callers in stacks:
        assert innermost.startswith(f"main_{scenario}")
        wanted = callers_of(innermost)
        assert callers == [name for name in wanted if name in callers or name not in optional]


THROWS = """
def catcher(depth):
    try:
        yield
    except KeyError:
        thrower(depth - 1) if depth > 1 else native.stop_here(truth())
        yield

def passer(depth):
    yield from catcher(depth)

def thrower(depth):
    source = passer(depth)
    next(source)
    source.throw(KeyError)

thrower(int(sys.argv[1]))
"""


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("python", PYTHONS)
def test_a_generator_that_handles_a_throw_from_one_that_delegates(lab, python, depth):
    report = lab.view("dump", [*lab.write(python, THROWS), str(depth)]).report
    assert_whole(report)
    one_throw = ["catcher", "passer", "thrower"]
    if python.startswith(("3.7", "3.8")):  # which do not record the generator in between
        one_throw.remove("passer")
    assert names(report["threads"][0]) == [*one_throw * depth, "<module>"]


def test_a_note_says_when_callers_cannot_be_found(lab):
    """With three throws in progress, nothing in 3.9 says in which order the outer two came."""
    (thread,) = lab.view("dump", [*lab.write("3.9", THROWS), "3"]).report["threads"]
    assert names(thread) == ["catcher", "passer"]
    assert "pyext cannot find the caller" in thread["notes"][0]
