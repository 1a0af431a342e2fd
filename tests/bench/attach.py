"""From attaching to all stacks, and the start of gdb, with and without pyext."""

from tests.e2e.harness.debuggers import load_line
from tests.e2e.harness.lab import script
from tests.e2e.harness.matrix import PYEXT, program

from .measure import measure

OURS = "py-native-bt all"


def show(title, timings):
    print(f"\n{title}")
    plain = next(iter(timings.values()))
    for name, timing in timings.items():
        print(f"  {name:<30}{timing}, ratio {timing.median / plain.median:.3f}")


def run(lab, runs):
    batch = ["-nx", "-batch", "-ex"]
    starts = {
        "gdb with Python": [program("gdb"), *batch, "python pass"],
        "and the plugin": [program("gdb"), *batch, load_line("gdb")],
    }
    show("the start of gdb", measure(starts, runs * 3))
    with lab.running(script("torch-2.14", "busy_training.py", "16")) as child:
        pid = ["-p", str(child.pid)]
        for name, flags, plain in [
            ("gdb", batch, "thread apply all bt"),
            ("lldb", ["-x", "-b", "-o"], "bt all"),
            ("lldb-21", ["-x", "-b", "-o"], "bt all"),
            ("lldb-22", ["-x", "-b", "-o"], "bt all"),
        ]:
            launcher = ["env", f"PYEXT_DEBUGGER={program(name)}", PYEXT, name.partition("-")[0]]
            commands = {
                name: [program(name), *pid, *flags, plain],
                f"pyext {name}": [*launcher, *pid, *flags, OURS],
                f"pyext {name} --quick": [*launcher, "--quick", *pid, *flags, OURS],
            }
            timings = measure(commands, min(runs, 3))
            for label, timing in timings.items():
                assert ("Py  descend" if "pyext" in label else "#0") in timing.output, label
            show("from attaching to all stacks", timings)
