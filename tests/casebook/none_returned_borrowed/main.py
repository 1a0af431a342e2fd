"""A fit aborts after thousands of calls of an extension.

Report: https://github.com/pace-neutrons/Euphonic/issues/270
Cause: The function returns None without a new reference, so None's count falls to zero.
Python: debian
Run: crash by SIGABRT
Kind: reference_count
Says: None; reference
Core: yes
"""

import phonons

for step in range(1_000_000):
    phonons.calculate(step)
