#!/usr/bin/env python3
"""Runs pyext's GPU tests: `./run FOLDER`. `./run --help` says more."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 8):  # noqa: UP036 - The machine's Python may be any.
        print("The kit needs Python 3.8 or later: PYTHON gpu-kit/run FOLDER", file=sys.stderr)
        sys.exit(2)
    sys.dont_write_bytecode = True
    from tools.gpu_kit.main import main

    sys.exit(main())
