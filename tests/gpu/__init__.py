"""The tests that need a GPU. They use the nvcc and cuda-gdb on PATH, and the Python that runs them.

Time on a GPU is scarce, so each test prints all that its programs printed, and also asks cuda-gdb
for facts that it does not check. docs/gpu-kit.md says how to run these tests and add one.
"""
