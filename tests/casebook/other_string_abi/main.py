r"""An extension and its library disagree about std::string.

Report: https://github.com/astra-toolbox/astra-toolbox/issues/44
Cause: The extension wants add_option with the C++11 string, and the library defines it with the old
    one.
Python: 3.11
Run: death
Kind: undefined_symbol
Says: scan::add_option; libscan\.so; ABI
Core: no
"""

import tomography

tomography.configure("fan")
