"""Waits until the program has imported a package. No hook of the interpreter is needed for that."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not getattr(module.__spec__, "_initializing", False)


class ImportWatch:
    """A finder that finds nothing. It hears of a package as that imports one of its own modules.

    importlib then sets an attribute of the package's spec when the package has run to its end.
    """

    def __init__(
        self, name: str, on_import: Callable[[], None], on_look: Callable[[], None]
    ) -> None:
        self.name, self.on_import, self.on_look = name, on_import, on_look
        self.spec: Any = None
        self.spec_type: Any = None
        sys.meta_path = [self, *sys.meta_path]  # Another thread may be going through the old list.
        self.watch_spec()

    def find_spec(self, *_: object, **__: object) -> None:
        self.watch_spec()
        self.on_look()

    def watch_spec(self) -> None:
        spec = getattr(sys.modules.get(self.name), "__spec__", None)
        if spec is None or spec is self.spec or self not in sys.meta_path:
            return
        self.release_spec()

        def set_attribute(target: object, key: str, value: object) -> None:
            object.__setattr__(target, key, value)
            if key == "_initializing" and not value:
                self.release_spec()
                self.on_import()

        self.spec, self.spec_type = spec, type(spec)
        spec.__class__ = type(type(spec).__name__, (type(spec),), {"__setattr__": set_attribute})

    def release_spec(self) -> None:
        spec, self.spec = self.spec, None
        if spec is not None:
            spec.__class__ = self.spec_type

    def close(self) -> None:
        sys.meta_path = [each for each in sys.meta_path if each is not self]
        self.release_spec()
