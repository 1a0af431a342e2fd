"""The program's signal handlers can run inside pyext's hooks. What they raise must go on."""

from __future__ import annotations

OWN_FILE = "<pyext>"


def reraise_if_from_signal_handler(error: BaseException) -> None:
    """A handler is the one function that gets the frame that calls it as an argument."""
    entry = error.__traceback__
    while entry:
        frame, entry = entry.tb_frame, entry.tb_next
        if frame.f_code.co_filename == OWN_FILE or not frame.f_back:
            continue
        values = list(frame.f_locals.values())
        values += [each for value in values if type(value) is tuple for each in value[:3]]
        if any(each is frame.f_back for each in values):
            raise error
