"""A tuple steals a reference that its maker did not own.

Report: https://github.com/OpenChemistry/tomviz/pull/638
Cause: The extension gives away a borrowed reference. The object is freed while a list still has it,
    and the collector meets it there.
Python: 3.10
Run: crash by SIGSEGV
Kind: freed_object|reference_count
Says: freed|dealloc; list|collect
Core: yes
"""

import gc

import operators

# An object of this size has a mapping of its own, so its memory is gone once it is freed.
volumes = [bytes(64 << 20)]
operators.apply(volumes[0])
gc.collect()
