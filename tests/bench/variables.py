"""Opens a list of a million items in an editor, beside one of a hundred."""

import select
import statistics
import time

from tests.e2e.harness.editor import Editor
from tests.e2e.harness.variables import Pane

SIZE = 1_000_000
PROGRAM = f"""import collections
small = list(range({SIZE} - 100, {SIZE}))
large = list(range({SIZE}))
table, queue = dict.fromkeys(large), collections.deque(large)
members, ordered = set(large), collections.OrderedDict(table)
print()
"""
MIDDLE = {"filter": "indexed", "start": SIZE // 2, "count": 100}
PAGES = {
    "a list of 100": ("small", {"filter": "indexed", "start": 0, "count": 100}),
    "a list of a million, its first page": ("large", {**MIDDLE, "start": 0}),
    "the same, its middle page": ("large", MIDDLE),
    "the same, its last page": ("large", {**MIDDLE, "start": SIZE - 100}),
    "the same, for a client that does not page": ("large", {}),
}
OTHERS = {
    "a dict of a million, its middle page": ("table", MIDDLE),
    "a deque": ("queue", MIDDLE),
    "a set": ("members", MIDDLE),
    "an OrderedDict": ("ordered", MIDDLE),
}


def _seconds(editor, pane, name, paging):
    """To find the variable, and to get its page. The client's own checks are not counted."""
    total, reference = 0, None
    for command in ("evaluate", "variables"):
        finding = {"expression": name, "context": "hover", **pane.frame}
        arguments = {"variablesReference": reference, **paging} if reference else finding
        start = time.perf_counter()
        seq = editor.send(command, **arguments)
        select.select([editor.process.stdout], [], [])
        total += time.perf_counter() - start
        body = editor.response(seq)["body"]
        reference = body.get("variablesReference")
    assert len(body["variables"]) in (100, 101)
    return total


def run(lab, runs):
    for debugger in ("gdb", "lldb"):
        with Editor(lab, debugger) as editor:
            editor.launch(lab.write("debian", PROGRAM))
            editor.break_at("program.py", PROGRAM.count("\n") + 1)
            editor.run()
            editor.stop()
            pane, cases = Pane(editor), {**PAGES, **OTHERS}
            rounds = [
                [_seconds(editor, pane, *case) for case in cases.values()] for _ in range(3 * runs)
            ]
        medians = dict(zip(cases, map(statistics.median, zip(*rounds))))
        small = medians["a list of 100"]
        print(f"\nOpening a variable in an editor, with {debugger}")
        for name, seconds in medians.items():
            print(f"  {name:<44}{seconds * 1000:7.1f} ms{seconds / small:7.2f}")
        assert max(medians[name] for name in PAGES) <= 2 * small
