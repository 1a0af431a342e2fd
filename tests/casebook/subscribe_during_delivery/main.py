"""A program adds a listener while the library delivers a message.

Report: https://github.com/Auterion/libmav-python/pull/11
Cause: The receiving thread holds the connection's mutex and needs the GIL for a callback, while
    the main thread holds the GIL and waits for that mutex.
Python: 3.11
Run: hang
Kind: deadlock
Says: GIL; mutex; MainThread
Core: yes
"""

import telemetry

print("ready", flush=True)
telemetry.connect(lambda: None)
telemetry.subscribe(lambda: None)
