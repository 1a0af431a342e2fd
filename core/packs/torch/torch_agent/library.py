"""The program's torch, and the parts of it that differ between releases."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

torch: Any = sys.modules["torch"]
native: Any = torch._C
FOLDER: str = torch.__file__.rpartition("/")[0] + "/"

_frames = native._dynamo.eval_frame
# Takes None, or what it has returned before. While that is None, Dynamo compiles no frame.
set_compiler = _frames.set_eval_frame


def never_compile(function: Any) -> Any:
    """Dynamo would take a hook that runs within a compiled function for the program's own code."""
    code = getattr(function, "__code__", function)
    if hasattr(_frames, "set_code_exec_strategy"):
        actions = _frames._FrameAction
        strategy = _frames._FrameExecStrategy(actions.SKIP, actions.DEFAULT)
        _frames.set_code_exec_strategy(code, strategy)
    else:
        _frames.skip_code(code)
    return function


class WeakStorage:
    """A weak reference to a storage's Python object would not last as long as the storage."""

    def __init__(self, tensor: Any) -> None:
        self.storage_type = torch.UntypedStorage
        self.pointer = tensor.untyped_storage()._weak_ref()

    def get(self) -> Any:
        return self.storage_type._new_with_weak_ptr(self.pointer)

    def __del__(self) -> None:
        if "pointer" in vars(self):
            self.storage_type._free_weak_ref(self.pointer)
