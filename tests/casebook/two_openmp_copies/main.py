r"""Two packages each bring an OpenMP runtime.

Report: https://github.com/jianchang512/ChatTTS-ui/issues/22
Cause: LLVM's OpenMP runtime aborts because another copy has been initialized.
Python: torch-2.14
Run: crash by SIGABRT
Kind: duplicate_runtime
Says: libomp\.so; libiomp5\.so
Core: yes
"""

import ctypes
import os
import shutil
import sys

os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
runtime = os.path.join(sys.prefix, "lib/libomp.so")
bundled = shutil.copy(runtime, os.path.join(os.path.dirname(__file__), "libiomp5.so"))
ctypes.CDLL(bundled).omp_get_max_threads()
ctypes.CDLL(runtime).omp_get_max_threads()
