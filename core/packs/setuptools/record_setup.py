"""Writes down the commands with which a setup.py would build its extensions, and runs none of them.

    python record_setup.py PROJECT SCRATCH

It runs `setup.py build_ext` with SCRATCH for its folders, and writes SCRATCH/commands.json for
recording.cpp. Commands are caught where they start, in subprocess.Popen, because projects replace
most of the methods above that. All other programs run, such as a test for a compiler's flag.
"""

from __future__ import annotations

import json
import os
import runpy
import shlex
import subprocess
import sys
from typing import Any

OTHER_BUILD_TOOLS = ("cmake", "cargo", "bazel", "meson", "scons")


class Finished(BaseException):
    """Ends setup.py before any step that would copy or change the libraries."""


class Recorder:
    def __init__(self, scratch: str) -> None:
        self.scratch = scratch
        self.temp = os.path.join(scratch, "temp")
        self.lib = os.path.join(scratch, "lib")
        self.distribution: Any = None
        self.steps: dict[str, dict[str, str]] = {}  # by their outputs
        # Two extensions may compile one source with different flags, to the same object.
        self.renamed: dict[str, str] = {}
        self.refused = ""

    def intercept(self, words: list[str], folder: str) -> bool:
        """Returns whether the command was written down, and so must not run."""
        tool = os.path.basename(words[0])
        if "--version" in words or not self.distribution:
            return False
        if tool in OTHER_BUILD_TOOLS:
            self.refused = tool
            raise Finished
        if tool == "ninja" and "-t" not in words and self.is_scratch(folder):
            listed = subprocess.check_output([words[0], "-t", "compdb"], cwd=folder)
            commands = [shlex.split(entry["command"]) for entry in json.loads(listed)]
            for command in sorted(filter(None, commands), key=lambda each: "-c" not in each):
                self.add(command, folder)
            return True
        if tool.endswith("ranlib"):
            return words[-1] in self.steps
        return self.add(words, folder)

    def is_scratch(self, path: str) -> bool:
        return path.startswith(self.scratch + os.sep)

    def sources(self) -> set[str]:
        names = [name for each in self.distribution.ext_modules or () for name in each.sources]
        names += [name for _, each in self.distribution.libraries or () for name in each["sources"]]
        return {os.path.abspath(name) for name in names}

    def add(self, words: list[str], folder: str) -> bool:
        archives = [word for word in words[:3] if word.endswith(".a")]
        output = words[words.index("-o") + 1] if "-o" in words[:-1] else "".join(archives[:1])
        if not self.is_scratch(output):
            return False
        sources = self.sources() & {os.path.abspath(os.path.join(folder, word)) for word in words}
        words = [word if word == output else self.recorded_input(word) for word in words]
        if not sources and not any(word in self.steps for word in words):
            return False
        step = {"folder": folder, "command": " ".join(map(shlex.quote, words)), "output": output}
        if sources and "-c" in words:
            step["source"] = sources.pop()
        self.renamed.pop(output, None)
        if self.steps.setdefault(output, step) != step:
            self.renamed[output] = other = f"{output}.{len(self.steps)}.o"
            command = step["command"].replace(shlex.quote(output), shlex.quote(other))
            self.steps[other] = {**step, "command": command, "output": other, "shared": "yes"}
            self.steps[output]["shared"] = "yes"
        return True

    def recorded_input(self, word: str) -> str:
        archive = os.path.join(self.temp, f"lib{word[2:]}.a")
        if word.startswith("-l") and archive in self.steps:
            return archive
        return self.renamed.get(word, word)

    def run_commands(self, distribution: Any) -> None:
        self.distribution = distribution
        overrides: dict[str, dict[str, object]] = {
            "build_ext": {"build_temp": self.temp, "build_lib": self.lib, "inplace": False},
            "build_clib": {"build_temp": self.temp, "build_clib": self.temp},
        }
        for command, options in overrides.items():
            given = {name: ("pyext", value) for name, value in options.items()}
            distribution.get_option_dict(command).update(given)
        if distribution.has_c_libraries():
            distribution.run_command("build_clib")
        build_ext = distribution.get_command_obj("build_ext")
        build_one, build_all = build_ext.build_extension, build_ext.build_extensions

        def build_extension(extension: Any) -> None:
            try:
                build_one(extension)
            except Exception:
                # What a project does after the link fails, since there is no library.
                if build_ext.get_ext_fullpath(extension.name) not in self.steps:
                    raise

        def build_extensions() -> None:
            build_ext.parallel = None
            build_all()
            raise Finished

        build_ext.build_extension, build_ext.build_extensions = build_extension, build_extensions
        distribution.run_command("build_ext")

    def add_usual_places(self, step: dict[str, str]) -> None:
        """Where the user's own builds put what this step makes."""
        build = self.distribution.get_command_obj("build")
        build.ensure_finalized()
        output = step["output"]
        if output.startswith(self.lib + os.sep):
            module = step["module"] = os.path.relpath(output, self.lib)
            build_py = self.distribution.get_command_obj("build_py")
            build_py.ensure_finalized()
            folder = build_py.get_package_dir(os.path.dirname(module).replace(os.sep, "."))
            step["in_place"] = os.path.abspath(os.path.join(folder, os.path.basename(module)))
            step["built"] = os.path.abspath(os.path.join(build.build_platlib, module))
        elif "source" in step and "shared" not in step:
            name = os.path.relpath(output, self.temp)
            step["built"] = os.path.abspath(os.path.join(build.build_temp, name))

    def save(self) -> None:
        for step in self.steps.values():
            self.add_usual_places(step)
        recording: dict[str, object] = {"steps": list(self.steps.values()), "path": sys.path}
        if self.refused:
            recording["refused"] = self.refused
        with open(os.path.join(self.scratch, "commands.json"), "w") as file:
            json.dump(recording, file)


def catch_commands(recorder: Recorder) -> None:
    start: Any = subprocess.Popen.__init__

    def start_or_record(self: Any, args: Any, *others: Any, **options: Any) -> None:
        if isinstance(args, (list, tuple)):
            folder = os.path.abspath(options.get("cwd") or ".")
            if recorder.intercept([os.fsdecode(word) for word in args], folder):
                args = ["/bin/sh", "-c", ":"]
        start(self, args, *others, **options)

    subprocess.Popen.__init__ = start_or_record  # type: ignore[method-assign]


def main(project: str, scratch: str) -> None:
    os.chdir(project)
    sys.path[0] = project
    sys.argv = ["setup.py", "build_ext"]
    # As in an active environment, whose bin/ has the tools that pip installed.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    setuptools: Any = __import__("setuptools")  # The project's own, and not until sys.path is set.
    recorder = Recorder(scratch)
    catch_commands(recorder)

    def run_commands(distribution: Any) -> None:
        recorder.run_commands(distribution)

    # A setup.py may use distutils' class directly, which is a base of setuptools' own.
    for each in setuptools.Distribution.__mro__:
        if "run_commands" in vars(each):
            each.run_commands = run_commands
    try:
        if os.path.exists("setup.py"):
            runpy.run_path("setup.py", run_name="__main__")
        else:
            setuptools.setup()
    except Finished:
        pass
    recorder.save()


if __name__ == "__main__":
    main(*sys.argv[1:])
