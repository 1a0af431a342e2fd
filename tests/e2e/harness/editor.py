"""Speaks the Debug Adapter Protocol to `pyext dap`, as an editor does.

Each message of the adapter is checked against the protocol's schema. When the editor closes, no
process of the session may be left.
"""

import contextlib
import functools
import json
import os
import re
import select
import subprocess
import tempfile
import uuid
from pathlib import Path

import jsonschema

from .debuggers import TIMEOUT, assert_debugger_was_well
from .lab import eventually, forbid_cores
from .matrix import PROGRAMS, PYEXT, prefix, program, wide

MARK = "PYEXT_TEST_SESSION"  # a variable that all processes of a session inherit

ALL_DEBUGGERS = ["gdb", "gdb-18", "lldb", "cuda-gdb-13", wide("gdb-12"), wide("lldb-21")]
TWO_DEBUGGERS = ["gdb", "lldb", *map(wide, ["gdb-12", "gdb-18", "cuda-gdb-13", "lldb-21"])]
ONE_DEBUGGER = ["gdb", *map(wide, ["gdb-12", "gdb-18", "cuda-gdb-13", "lldb", "lldb-21"])]

COUNTING = PROGRAMS / "counting.cpp"
LINE = {
    text.rpartition("// line: ")[2]: number
    for number, text in enumerate(COUNTING.read_text().splitlines(), 1)
    if "// line: " in text
}


def write_program(lab, source, library=None, python="3.13"):
    """The command line. The first line of the file loads `library` as `lib`."""
    first = f"import ctypes; lib = ctypes.CDLL('{library}')" if library else "import os, sys, time"
    (lab.folder / "program.py").write_text(first + source)
    return [program(python), "program.py"]


@functools.cache
def _definitions():
    (path,) = prefix("dap-schema").glob("lib/*/site-packages/debugpy/**/debugProtocol.json")
    return json.loads(path.read_text())["definitions"]


@functools.cache
def _validator(name):
    return jsonschema.Draft4Validator(
        {"$ref": f"#/definitions/{name}", "definitions": _definitions()}
    )


def validate(message):
    kind = message["type"].capitalize()
    name = message.get("event") or message["command"]
    if message.get("success") is False:
        name = "error"
    elif name.startswith("pyext/"):
        name = ""
    _validator(name[:1].upper() + name[1:] + kind).validate(message)


def place(frame):
    return f"{frame.get('source', {}).get('name')}:{frame['line']}"


class Editor(contextlib.AbstractContextManager):
    def __init__(self, lab, debugger="gdb", **client):
        """`client` has more arguments for "initialize"."""
        self.lab = lab
        self.mark = uuid.uuid4().hex
        self.env = {**lab.env, MARK: self.mark, "HOME": str(lab.folder)}
        self.heard = []  # all messages, in order
        self.thread = None  # of the last stop
        self._unclaimed = []
        self._unread = b""
        self._count = 0
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - __exit__ closes it
        path = debugger if "/" in debugger else program(debugger)
        self.process = subprocess.Popen(
            [PYEXT, "dap"],
            cwd=lab.folder,
            env={**self.env, "PYEXT_DEBUGGER": path, "PYEXT_LOG": "dap=debug"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            preexec_fn=forbid_cores,  # noqa: PLW1509
        )
        self._initialize = self.send("initialize", adapterID="pyext", **client)

    def __exit__(self, failure, *_):
        self.process.stdin.close()
        self.process.stdout.close()
        try:
            self.process.wait(TIMEOUT)
            eventually(lambda: not self.processes())
        finally:
            with self._log:
                self._log.seek(0)
                log = self._log.read().decode(errors="replace")
            print(log, self.output("console"))
        if not failure:
            assert_debugger_was_well(log)

    def processes(self):
        """The pids of the adapter, its debugger, and all that they have started."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if f"{MARK}={self.mark}".encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    # Messages

    def write(self, message):
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def number(self):
        self._count += 1
        return self._count

    def send(self, command, /, **arguments):
        seq = self.number()
        self.write({"seq": seq, "type": "request", "command": command, "arguments": arguments})
        return seq

    def _read(self):
        while True:
            header = re.match(rb"Content-Length: (\d+)\r\n\r\n", self._unread)
            if header and len(self._unread) >= (end := header.end() + int(header[1])):
                break
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], self.heard[-5:]
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, f"the adapter has ended after {self.heard[-5:]}"
            self._unread += more
        message, self._unread = json.loads(self._unread[header.end() : end]), self._unread[end:]
        validate(message)
        assert message["seq"] == len(self.heard) + 1
        self.heard.append(message)
        self._unclaimed.append(message)

    def wait(self, fits):
        """The first message that fits, and that no earlier call has returned."""
        position = 0
        while True:
            if position == len(self._unclaimed):
                self._read()
            if fits(self._unclaimed[position]):
                return self._unclaimed.pop(position)
            position += 1

    def response(self, seq):
        return self.wait(lambda message: message.get("request_seq") == seq)

    def ask(self, command, /, **arguments):
        """The body of the response, which must be a success."""
        response = self.response(self.send(command, **arguments))
        assert response["success"], response
        return response.get("body")

    def refusal(self, command, /, **arguments):
        """The message of the response, which must be a failure."""
        response = self.response(self.send(command, **arguments))
        assert not response["success"], response
        return response["message"]

    def event(self, name, **fields):
        def fits(message):
            return message.get("event") == name and fields.items() <= message["body"].items()

        return self.wait(fits)["body"]

    def events(self, name):
        """The bodies of all that have come so far."""
        return [each["body"] for each in self.heard if each.get("event") == name]

    def output(self, category="stdout"):
        return "".join(e["output"] for e in self.events("output") if e["category"] == category)

    def wait_for_output(self, text, category="stdout"):
        while text not in self.output(category):
            self._read()

    # What a user does

    @functools.cached_property
    def capabilities(self):
        return self.response(self._initialize)["body"]

    def launch(self, argv, **keys):
        """`argv` is a Python, a script and its arguments. The program waits for run()."""
        python, script, *words = map(str, argv)
        self.ask("launch", python=python, program=script, args=words, **keys)
        self.event("initialized")

    def attach(self, **keys):
        self.ask("attach", **keys)
        self.event("initialized")

    def break_at(self, path, *lines):
        """Each line is a number, or the protocol's SourceBreakpoint. It replaces the file's."""
        wanted = [{"line": each} if isinstance(each, int) else each for each in lines]
        source = {"path": str(self.lab.folder / path)}
        return self.ask("setBreakpoints", source=source, breakpoints=wanted)["breakpoints"]

    def run(self):
        self.ask("configurationDone")

    def stop_or_exit(self):
        message = self.wait(lambda message: message.get("event") in ("stopped", "exited"))
        self.thread = message["body"].get("threadId")
        return message

    def stop(self):
        message = self.stop_or_exit()
        assert message["event"] == "stopped", (message, self.output("stderr"))
        return message["body"]

    def exit_code(self):
        message = self.stop_or_exit()
        assert message["event"] == "exited", message
        self.event("terminated")
        return message["body"]["exitCode"]

    def resume(self):
        self.ask("continue", threadId=self.thread)

    def step(self, request):
        """Returns where it ends, as FILE:LINE."""
        self.ask(request, threadId=self.thread)
        assert self.stop()["reason"] == "step"
        return self.place()

    def frames(self, thread=None):
        return self.ask("stackTrace", threadId=thread or self.thread)["stackFrames"]

    def frame(self):
        """The one that an editor selects: the innermost with a source."""
        return next(each for each in self.frames() if "source" in each)

    def place(self):
        return place(self.frame())

    def evaluate(self, expression, context="repl", frame=None):
        frame = frame or self.frame()
        return self.ask("evaluate", expression=expression, context=context, frameId=frame["id"])
