r"""A library with libstdc++ linked in is loaded after the system's libstdc++.

Report: https://github.com/html-extract/hext/issues/39
Cause: The two copies of libstdc++ share some of their locale's variables, so use_facet finds the
    wrong facet and throws.
Python: debian
Run: crash by SIGABRT
Kind: duplicate_runtime
Says: librules\.so; libstdc\+\+
Core: yes
"""

import ctypes

ctypes.CDLL("libmesh.so").describe_mesh(3)
ctypes.CDLL("librules.so").sort_key_size(b"href")
