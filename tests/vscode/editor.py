"""Real VS Code, as code-server, in a headless browser. Needs network and pid namespaces of its own."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

TIMEOUT = 120
PORT = 8080
SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "extensions.autoCheckUpdates": False,
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    "editor.minimap.enabled": False,
    "editor.stickyScroll.enabled": False,
    "breadcrumbs.enabled": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.colorTheme": "Default Dark Modern",
    "debug.openDebug": "openOnSessionStart",
    "debug.toolBarLocation": "docked",
    "terminal.integrated.gpuAcceleration": "off",  # so that its text is in the page
    "window.dialogStyle": "custom",
}


def eventually(ask):
    deadline = time.monotonic() + TIMEOUT
    while not (answer := ask()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.1)
    return answer


def _is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def debugging_processes():
    """The command line of each pyext, debugger and Python, other than this one, by its id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if re.search("pyext|gdb|lldb|python", (folder / "exe").readlink().name):
                found[int(folder.name)] = (folder / "cmdline").read_text().split("\0")
    del found[os.getpid()]
    return found


class Editor:
    def __init__(self, page):
        self.page = page
        self.press = page.keyboard.press

    def screenshot(self, name):
        self.page.screenshot(path=Path.home() / f"{name}.png")

    def pick(self, label):
        """Chooses from the list that is open at the top of the window."""
        self.page.locator(".quick-input-list .monaco-list-row", has_text=label).first.click()

    def has_command(self, title):
        """Leaves the palette open. It lists only the commands that there were as it opened."""
        self.press("Escape")
        self.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{title}")
        self.page.wait_for_timeout(500)
        return self.page.locator(".quick-input-list .monaco-list-row", has_text=title).count() > 0

    def command(self, title):
        eventually(lambda: self.has_command(title))
        self.pick(title)

    def open(self, name):
        self.press("Control+Shift+E")
        self.page.locator(".explorer-folders-view").get_by_text(name, exact=True).dblclick()
        expect(self.page.locator(".tab.active", has_text=name)).to_be_visible()

    def open_python(self, name):
        """F9 and F5 do nothing until VS Code has loaded its debuggers."""
        self.open(name)
        expect(self.debug_button).to_be_visible()
        eventually(lambda: self.has_command("Debug: Select and Start Debugging"))
        self.press("Escape")

    @property
    def debug_button(self):
        return self.page.get_by_role("button", name="Debug Python File with pyext")

    def line(self, text):
        return self.page.locator(".editor-instance .view-line", has_text=text).first

    def toggle_breakpoint(self, text):
        self.line(text).click()
        self.press("F9")

    def rows(self, view):
        """Of "call-stack", "variables", "watch" or "breakpoints"."""
        return self.page.locator(f".debug-{view} .monaco-list-row")

    def variable(self, name, view="variables"):
        label = self.page.locator(".name", has_text=re.compile(rf"^{re.escape(name)}\b(?!\.)"))
        return self.rows(view).filter(has=label).first

    def stops_in(self, function, file, line=None):
        top = self.page.locator(".debug-call-stack .stack-frame").first
        expect(top).to_contain_text(re.compile(rf"{function}.*{file}{line or ''}"))
        expect(self.page.locator(".tab.active", has_text=file)).to_be_visible()
        expect(self.page.locator(".debug-top-stack-frame-line")).to_be_visible()

    @property
    def frames(self):
        return self.page.locator(".debug-call-stack .stack-frame .label")

    def choose_from_menu(self, target, label):
        target.click(button="right")
        item = self.page.get_by_role("menuitem", name=label)
        item.hover()
        self.press("Enter")

    @property
    def tensor_page(self):
        return self.page.frame_locator("iframe.webview:visible").frame_locator("#active-frame")

    def statistic(self, name):
        row = self.tensor_page.locator("dl div", has_text=re.compile(f"^{name}"))
        return float(row.locator("dd").inner_text().split()[0])

    def stop(self):
        self.press("Shift+F5")
        expect(self.page.locator(".statusbar.debugging")).to_be_hidden()
        eventually(lambda: not debugging_processes())

    @property
    def terminal(self):
        return self.page.locator(".terminal-wrapper.active .xterm-rows")

    @property
    def dialog(self):
        return self.page.locator(".monaco-dialog-box")

    def close(self):
        """As the user closes the tab, which lets the page tell the server."""
        self.page.goto("about:blank")


@contextlib.contextmanager
def open_editor(folder, *, trusted=True, settings=None):
    """`code-server` on PATH must keep its data in ~/data. The namespace's end takes the server along."""
    assert os.getpid() == 1, "the server asks for no password, so it runs only in the namespaces"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # As over SSH, a setting that names a program belongs to the server's machine.
    for scope, values in [("User", SETTINGS), ("Machine", settings or {})]:
        path = Path.home() / "data" / scope / "settings.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    options = ["--auth=none", f"--bind-addr=127.0.0.1:{PORT}", "--disable-telemetry"]
    options += ["--disable-update-check", *(["--disable-workspace-trust"] if trusted else [])]
    with (Path.home() / "server.log").open("w") as log:
        subprocess.Popen(["code-server", *options], stdout=log, stderr=log)
    eventually(_is_listening)
    expect.set_options(timeout=TIMEOUT * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(TIMEOUT * 1000)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"http://127.0.0.1:{PORT}/?folder={folder}")
        editor = Editor(page)
        try:
            page.locator(".explorer-folders-view").wait_for()
            yield editor
        except BaseException:
            editor.screenshot("failure")
            raise
