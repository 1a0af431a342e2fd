"""What a user does in VS Code. Usage: python -m tests.vscode.scenarios NAME PROJECT"""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from .editor import TIMEOUT, debugging_processes, eventually, open_editor

WAITING = """import sys
def wait(answer):
    print("ready", flush=True)
    sys.stdin.readline()
    print(answer)
wait(42)
"""


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def from_python_into_cpp(project):
    python, cpp = project / "photo.py", project / "filters.cpp"
    alone = subprocess.run(
        [project / ".venv/bin/python", "-u", python], capture_output=True, text=True, check=False
    )
    assert alone.returncode == -signal.SIGSEGV
    lowest, highest = map(float, re.findall(r"-?\d\.\d+", alone.stdout))

    with open_editor(project) as editor:
        editor.open_python("photo.py")
        editor.toggle_breakpoint("filters.blur(")
        editor.press("F5")
        call = line_of(python, "filters.blur(")
        editor.stops_in("develop", "photo.py", call)
        expect(editor.frames).to_have_text(["develop", "<module>"])
        editor.screenshot("1-python")

        editor.choose_from_menu(editor.variable("result"), "View Tensor")
        status = editor.tensor_page.get_by_role("status")
        expect(status).to_have_text(f"In develop at photo.py:{call}")
        assert editor.statistic("max") == 0

        editor.press("F11")
        editor.stops_in("blur", "filters.cpp")
        expect(editor.frames).to_have_text(["blur", "develop", "<module>"])
        editor.screenshot("2-cpp")

        # The panel shows the Python frame's tensor as C++ fills it.
        editor.line("i % width").click()
        editor.command("Debug: Add Conditional Breakpoint")
        expect(editor.page.locator(".breakpoint-widget")).to_be_visible()
        editor.page.keyboard.insert_text("i == 560")
        editor.press("Enter")
        expect(editor.rows("breakpoints").filter(has_text="filters.cpp")).to_be_visible()
        editor.press("F5")
        expect(editor.variable("i")).to_contain_text("560")
        eventually(lambda: editor.statistic("max") > 0)
        half_way = editor.statistic("mean")
        editor.screenshot("3-half-way")

        editor.press("Shift+F11")
        editor.stops_in("develop", "photo.py")
        eventually(lambda: editor.statistic("mean") != half_way)
        assert abs(editor.statistic("min") - lowest) < 1e-3
        assert abs(editor.statistic("max") - highest) < 1e-3
        picture = editor.tensor_page.locator("img")
        assert picture.evaluate("img => img.naturalWidth / img.naturalHeight") == 36 / 24
        # The policy has let the page's style through.
        expect(picture).to_have_css("image-rendering", "pixelated")

        editor.variable("image").click()
        expect(editor.variable("shape")).to_contain_text("24, 36")
        editor.screenshot("4-tensor")

        editor.press("F5")
        editor.stops_in("exposure", "filters.cpp", line_of(cpp, "lens->gain"))
        expect(editor.page.locator(".exception-widget")).to_contain_text("A null pointer")
        expect(editor.terminal).to_contain_text(alone.stdout.strip())
        editor.screenshot("5-crash")

        assert len(debugging_processes()) >= 3
        editor.close()
        eventually(lambda: not debugging_processes())
    assert not (project / ".vscode").exists()


def with_the_launch_json_of_setup(project):
    lldb = "lldb-19" if shutil.which("lldb-19") else "lldb"
    with open_editor(project, settings={"pyext.debugger": lldb}) as editor:
        editor.open_python("photo.py")
        editor.toggle_breakpoint("import torch")
        editor.press("F5")
        editor.stops_in("<module>", "photo.py", 2)
        assert any("lldb" in command[0] for command in debugging_processes().values())
        editor.stop()

        # With C++ in front, the same Python file runs. This entry names gdb.
        editor.open("filters.cpp")
        editor.command("Debug: Select and Start Debugging")
        editor.pick("pyext: Python and C++")
        editor.stops_in("<module>", "photo.py", 2)
        assert any("gdb" in command[0] for command in debugging_processes().values())
        editor.stop()


def attach_from_the_list(project):
    script = Path.home() / "waiting.py"
    script.write_text(WAITING)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    child = subprocess.Popen([project / ".venv/bin/python", script], **pipes)
    assert child.stdout.readline() == "ready\n"
    with open_editor(project) as editor:
        editor.open_python("photo.py")
        editor.command("Debug: Select and Start Debugging")
        editor.pick("pyext: Python and native code")
        editor.pick("pyext: Attach")
        editor.pick("waiting.py")
        expect(editor.page.locator(".call-stack-state-message")).to_have_text("Running")
        editor.press("F6")
        editor.page.locator(".debug-call-stack .stack-frame", has_text="waiting.py").first.click()
        expect(editor.variable("answer")).to_contain_text("42")
        editor.screenshot("attached")
        editor.close()
        eventually(lambda: list(debugging_processes()) == [child.pid])
    assert child.communicate("\n", timeout=TIMEOUT)[0] == "42\n"
    assert child.returncode == 0


def without_pyext(project):
    (Path.home() / ".local/share/pyext/program-path").unlink()
    with open_editor(project, trusted=False) as editor:
        editor.dialog.get_by_role("button", name="No, I don't trust").click()
        editor.open("photo.py")
        # This command is from an extension that needs no trust, so the extensions have loaded.
        eventually(lambda: editor.has_command("Merge Conflict: Accept All Current"))
        assert not editor.has_command("Debug Python File with pyext")
        editor.command("Workspaces: Manage Workspace Trust")
        editor.page.get_by_role("button", name=re.compile("^Trust")).first.click()
        expect(editor.page.get_by_text("You trust this folder")).to_be_visible()
        editor.page.locator(".monaco-modal-editor-block .codicon-close").first.click()
        editor.open_python("photo.py")
        editor.debug_button.click()
        expect(editor.dialog).to_contain_text(re.compile("not beside .*pyext setup --vscode"))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
