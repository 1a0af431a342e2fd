"""A module's body waits for a thread that imports the same module.

Report: https://github.com/python/cpython/issues/125037
Cause: The main thread holds the import lock of `catalog` while it joins a thread that waits for
    that lock.
Python: 3.12
Run: hang
Kind: deadlock
Says: import|module.?lock; catalog; MainThread
Core: yes
"""

import catalog

print(catalog.PRICES)
