r"""Compiled code releases the value that setdefault returns.

Report: https://github.com/mypyc/mypyc/issues/831
Cause: PyDict_SetDefault returns a borrowed reference, which add_member releases. The set is freed
    while the dictionary still has it.
Python: 3.12
Run: crash by SIGSEGV
Kind: freed_object|reference_count
Says: freed|reference count|refcount|deallocated; \bset\b|dict|groups
Core: yes
"""

import grouping


def check_groups():
    expected = {"ada"}
    groups = {}
    grouping.add_member((groups, "admins", "ada"))
    return groups["admins"] == expected


check_groups()
