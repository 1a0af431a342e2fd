"""Who holds the GIL, who waits for it, and who collects garbage."""

import pytest

from .harness.matrix import GENERATIONS, PYTHONS
from .harness.reports import named, shown

CONTENDED = """
import threading
threading.Thread(target=native.park, name="bystander", daemon=True).start()
native.wait_until_parked(1)
waiter = Callback(lambda: None)
native_with_gil.hold_gil_against(waiter, b"")
"""


def check_contended(lab, python, viewer):
    lab.env["PYTHON_GIL"] = "1"
    view = lab.view(viewer, lab.write(python, CONTENDED), ["py-native-bt all --json", "py-bt all"])
    main, bystander, waiter = view.report["threads"]
    assert (main["name"], bystander["name"]) == ("MainThread", "bystander")
    assert "native_thread_main" in shown(waiter)
    assert [main["gil"], bystander["gil"], waiter["gil"]] == ["holds", "none", "waits"]
    assert view.outputs[1].count("holds the GIL") == view.outputs[1].count("waits for the GIL") == 1


@pytest.mark.parametrize("python", PYTHONS)
def test_gil_holder_and_waiter(lab, python):
    check_contended(lab, python, "core")


@pytest.mark.parametrize("viewer", ["gdb", "lldb"])
def test_gil_in_debuggers(lab, viewer):
    check_contended(lab, "debian", viewer)


@pytest.mark.parametrize("python", ["3.13t", "3.14t"])
def test_nobody_holds_a_disabled_gil(lab, python):
    source = "import sys\nnative_with_gil.stop_here(truth(enabled=sys._is_gil_enabled()))"
    view = lab.view("dump", lab.write(python, source))
    assert view.truth["enabled"] is False
    assert view.report["threads"][0]["gil"] == "none"


# The collector has let go of the GIL, and the main thread holds it.
COLLECTING = """
import gc, threading
class Cycle:
    def __del__(self):
        native.park()
def collect():
    cycle = Cycle()
    cycle.me = cycle
    del cycle
    gc.collect()
gc.disable()
threading.Thread(target=collect, name="collector", daemon=True).start()
threading.Thread(target=native.park, name="bystander", daemon=True).start()
native.wait_until_parked(2)
native_with_gil.stop_here(b"")
"""


@pytest.mark.parametrize("python", ["3.7", *GENERATIONS])
def test_the_collecting_thread(lab, python):
    view = lab.view("core", lab.write(python, COLLECTING), ["py-native-bt all --json", "py-bt all"])
    collecting = [thread["name"] for thread in view.report["threads"] if thread["collecting"]]
    assert collecting == ["collector"]
    assert shown(named(view.report, "collector"))[2:4] == ["Cycle.__del__", "collect"]
    assert '"collector": collecting garbage' in view.outputs[1]


@pytest.mark.parametrize("python", GENERATIONS)
def test_no_thread_collects_after_a_collection(lab, python):
    source = "import gc\ngc.collect()\nnative_with_gil.stop_here(b'')"
    assert lab.view("dump", lab.write(python, source)).report["threads"][0]["collecting"] is False
