"""Runs the agent's modules without the import system: modules.py says why.

bootstrap.py runs this file, and leaves its `mailbox` among the globals. After this file's own text,
the mailbox has the name and the text of each module, with a zero byte after each. A pack's
modules are named as in `NAME_agent.FILE`, and import the agent's own as `agent.FILE`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


# No `from __future__` here, as that would import a module.
def load(sources: "dict[bytes, bytes]", name: str) -> "ModuleType":
    module_type, real = type(sys), vars(sys.modules["builtins"])
    future = module_type("__future__")
    vars(future)["annotations"] = None
    loaded: dict[str, ModuleType] = {}

    def import_module(name: str, *arguments: "Any") -> "Any":
        if name == "__future__":
            return future
        if len(arguments) >= 4 and arguments[3]:
            name = arguments[0]["_package"] + name
        elif name.startswith("agent."):
            name = name[len("agent.") :]
        elif "." not in name or name.encode() not in sources:
            return sys.modules.get(name) or real["__import__"](name, *arguments)
        if name not in loaded:
            loaded[name] = module_type("pyext")
            vars(loaded[name]).update(__builtins__=builtins, _package=name[: name.find(".") + 1])
            exec(compile(sources[name.encode()], "<pyext>", "exec"), vars(loaded[name]))
        return loaded[name]

    # With a copy, the agent is also safe from a program that replaces a built-in function later.
    builtins = {**real, "__import__": import_module}
    module: ModuleType = import_module("agent." + name)
    return module


if "mailbox" in globals():
    parts = bytes(globals().pop("mailbox")).rstrip(b"\0").split(b"\0")
    load(dict(zip(parts[1::2], parts[2::2])), "session").install()
