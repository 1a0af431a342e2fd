"""AddressSanitizer stops an extension that reads before a short string.

Report: https://github.com/jamesturk/cjellyfish/pull/10
Cause: phonetic_code reads the last two letters of a name that has only one.
Python: debian
Run: death
Kind: sanitizer
Says: heap-buffer-overflow
Core: no
Frame: phonetic_code
"""

import os
import subprocess
import sys

if "LD_PRELOAD" not in os.environ:
    ask = [os.environ.get("CC", "gcc"), "-print-file-name=libasan.so"]
    os.environ["LD_PRELOAD"] = subprocess.check_output(ask, text=True).strip()
    os.execv(sys.executable, [sys.executable, __file__])

import names

names.phonetic_code("A")
