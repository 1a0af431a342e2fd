#!/usr/bin/env python3
"""Runs pyext's GPU tests: `./run FOLDER`. `./run --help` says more."""

import sys

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    from tools.gpu_kit.main import main

    sys.exit(main())
