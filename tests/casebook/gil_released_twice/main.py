"""A function releases the GIL that it has already released.

Report: https://github.com/intrepidcs/python_ics/issues/175
Cause: error_messages calls PyEval_SaveThread a second time, without the GIL.
Python: 3.11
Run: crash by SIGABRT
Kind: no_gil|fatal_error
Says: GIL; PyEval_SaveThread|error_messages
Core: yes
"""

import device

device.error_messages(0)
