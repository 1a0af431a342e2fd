"""Runs commands in a real gdb, cuda-gdb or lldb, and gives back what each printed."""

import os
import re
import subprocess
import tempfile

from .matrix import PREFIX, SHARE, program

TIMEOUT = int(os.environ.get("PYEXT_TEST_TIMEOUT", "180"))
MARK = "@@pyext-test@@"

# What gdb and lldb print when an exception escapes from a plugin.
PLUGIN_FAULT = re.compile(
    r"Python Exception|Error occurred in Python|Error while executing Python code"
    r'|File \\?"[^"\n]*/share/pyext/[^"\n]*", line'
)


def assert_debugger_was_well(text, status=0):
    """Every way of running a debugger ends here, so that no test passes over a broken plugin."""
    assert status == 0, f"the debugger ended with status {status}:\n{text}"
    assert not PLUGIN_FAULT.search(text), f"an exception escaped from a plugin:\n{text}"


def is_lldb(name):
    return name.startswith("lldb")


def show(debugger, name):
    return f"frame variable {name}" if is_lldb(debugger) else f"print {name}"


def pending_allowed(debugger):
    return [] if is_lldb(debugger) else ["set breakpoint pending on"]


def load_line(name, share=SHARE):
    if is_lldb(name):
        return f'command script import "{share}/pyext_lldb"'
    return f"source {share}/pyext.gdb"


def target_arguments(name, argv=None, core=None, pid=None):
    if pid:
        return ["-p", str(pid)]
    if core:
        return [argv[0], "--core", str(core)]
    return [*(["--"] if is_lldb(name) else ["--args"]), *argv] if argv else []


def run_debugger(
    name,
    commands,
    *,
    argv=None,
    core=None,
    pid=None,
    load=True,
    launcher=False,
    prefix=PREFIX,
    **options,
):
    """One output for each command. An error is output too, and the commands after it still run."""
    load = load and not launcher
    start = [program(name)]
    if launcher:
        start = [prefix / "bin/pyext", "lldb" if is_lldb(name) else "gdb"]
        options["env"] = {**options.get("env", os.environ), "PYEXT_DEBUGGER": program(name)}
    commands = [load_line(name, prefix / "share/pyext"), *commands] if load else commands
    target = target_arguments(name, argv, core, pid)
    with tempfile.NamedTemporaryFile("w") as script:
        if is_lldb(name):
            mark = f"script print('{MARK}', flush=True)"
            lines = [line for command in commands for line in (mark, command)]
            script.write("\n".join([*lines, mark, "quit", ""]))
            script.flush()
            os.chmod(script.name, 0o644)
            settings = ["auto-confirm true", "interpreter.stop-command-source-on-error false"]
            if name in ("lldb-21", "lldb-22"):  # which can otherwise deadlock as it opens a core
                settings.append("target.parallel-module-load false")
            setup = [word for setting in settings for word in ("-O", f"settings set {setting}")]
            words = ["--no-lldbinit", *setup, "--source", script.name]
        else:
            mark = rf"echo {MARK}\n"
            words = ["-nx", "-batch", "-iex", "set auto-load python-scripts off"]
            words += [word for command in commands for word in ("-ex", mark, "-ex", command)]
            words += ["-ex", mark]
        result = subprocess.run(
            [*start, *words, *target],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=TIMEOUT,
            check=False,
            **options,
        )
    text = re.sub(r"(?m)^\(lldb\) .*\n", "", result.stdout.decode(errors="backslashreplace"))
    assert_debugger_was_well(text, result.returncode)
    # cuda-gdb 12.1 says this of newer processors when it first reads a core's registers.
    text = re.sub(r"(?m)^warning: Section `.reg-xstate/.*\n", "", text)
    *outputs, last_words = text.split(MARK + "\n")[1:] or [""]
    assert len(outputs) == len(commands), text
    if is_lldb(name):  # which may report an exit only as it quits
        outputs[-1] += last_words
    return outputs[1:] if load else outputs
