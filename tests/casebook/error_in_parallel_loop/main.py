"""A solver's error cannot be caught in Python.

Report: https://github.com/KratosMultiphysics/Kratos/issues/2833
Cause: A C++ exception leaves an OpenMP region, so std::terminate runs and the binding's handler
    never sees it.
Python: debian
Run: crash by SIGABRT
Kind: uncaught_exception
Says: OpenMP; MeshError; negative volume
Core: yes
"""

import structure

try:
    structure.assemble(64)
except RuntimeError as error:
    print("the mesh needs repair:", error)
