"""A Python project with an extension, and a virtual environment of its own to install it in."""

import os
import re
import shutil
import subprocess

from .debuggers import TIMEOUT, pending_allowed, run_debugger
from .matrix import PREFIX, PROGRAMS, prefix, program
from .reports import line_of

INSTALL = "python -m pip install --no-build-isolation --no-index"


def place(marker, file):
    return f"{file}:{line_of(marker, 'packages/' + file)}"


def pyproject(backend, *requires, name="sums", more=""):
    return (
        f'[build-system]\nrequires = {list(requires)}\nbuild-backend = "{backend}"\n\n'
        f'[project]\nname = "{name}"\nversion = "1.0"\n\n{more}'
    )


class Package:
    """The environment sees the packages and programs of `base`, unless it is `bare`."""

    def __init__(self, folder, base="builders", bare=False):
        self.source = folder / "my package"
        self.source.mkdir()
        self.venv = folder / "venv"
        self.elsewhere = folder / "elsewhere"
        self.elsewhere.mkdir()
        options = [] if bare else ["--without-pip"]
        subprocess.run([program(base), "-m", "venv", *options, self.venv], check=True)
        (self.site,) = self.venv.glob("lib/python3*/site-packages")
        path = [self.venv / "bin", PREFIX / "bin", os.environ["PATH"]]
        if not bare:
            inherited = next(prefix(base).glob("lib/python3*/site-packages")).resolve()
            (self.site / "base.pth").write_text(f"{inherited}\n")
            path.insert(1, prefix(base) / "bin")
        self.env = {**os.environ, "PATH": os.pathsep.join(map(str, path))}
        self.env["VIRTUAL_ENV"] = str(self.venv)
        self.folder = self.source  # in which the user runs the debugger and the remedy

    def copy(self, *names, to="."):
        (self.source / to).mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copyfile(PROGRAMS / "packages" / name, self.source / to / name)

    def write(self, name, text):
        (self.source / name).parent.mkdir(parents=True, exist_ok=True)
        (self.source / name).write_text(text)

    def shell(self, command, cwd=None, status=0):
        result = subprocess.run(
            command,
            shell=True,
            cwd=cwd or self.source,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=5 * TIMEOUT,
            check=False,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    def debug(self, location, code, debugger="gdb", launcher=True, then=()):
        """All that is printed from `run` on."""
        script = self.folder / "use.py"
        script.write_text(code)
        commands = [*pending_allowed(debugger), f"b {location}"]
        argv = [str(self.venv / "bin/python"), str(script)]
        options = {"argv": argv, "cwd": self.folder, "env": self.env, "launcher": launcher}
        outputs = run_debugger(debugger, [*commands, "run", *then], **options)
        return "".join(outputs[len(commands) :])

    def mend(self, location, code, **options):
        """Runs the command that break-why prints, after which the breakpoint must hit.

        Returns the cause and that command.
        """
        text = self.debug(location, code, **options, then=["break-why 1"])
        assert not stops_at(location, text), text
        cause, command = re.findall(r"  (.*)\n  To mend it: (.*)", text)[-1]
        print(cause, command, self.shell(command, self.folder), sep="\n")
        text = self.debug(location, code, **options)
        assert stops_at(location, text), text
        return cause, command


def stops_at(location, text):
    """Whether the debugger says that it has stopped at this FILE:LINE."""
    return bool(re.search(rf"(Breakpoint 1(\.\d+)?, |frame #0: ).* at (.*/)?{location}\b", text))
