"""Makes a SIGTERM act as Ctrl-C first, so that gdb quits only with the program at rest.

Otherwise gdb 12 and 13 give up half way through detaching, which can leave breakpoints in the
program or send it SIGINT.
"""

from __future__ import annotations

import contextlib
import signal

from . import ctrl_c
from .console import ide_protocol, output_or_nothing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyext_binding import Core


def defer(core: Core, *, has_traps: bool, running: bool, may_quit: bool) -> None:
    """Call it whenever the program stops or goes on."""
    if not core.sigterm_waits():
        # An IDE has no prompt at which a deferred one could be let go.
        wanted = has_traps and (running or not ide_protocol())
        core.defer_sigterm(on=wanted and ctrl_c.stops_attached_program())
    elif running:
        signal.raise_signal(signal.SIGINT)
    elif may_quit:
        release(core)


def release(core: Core) -> None:
    """Makes gdb quit now. A script's next command could resume the program first."""
    ctrl_c.take()
    core.defer_sigterm(on=False)
    # gdb notes a SIGTERM as a Ctrl-C too, and would pass that on to the program.
    with contextlib.suppress(KeyboardInterrupt), ctrl_c.left_to_gdb():
        pass
    # gdb acts on a SIGTERM only at certain points. Examining memory is one of them.
    output_or_nothing("x/b $pc")
