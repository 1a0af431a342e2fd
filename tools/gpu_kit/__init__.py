"""Runs the GPU tests on a machine with no network. `./dev gpu-kit` copies this into the kit.

`main` chooses a cuda-gdb that can load the plugin (`cuda_gdb`), records facts about the machine
(`machine`), runs pytest on tests/gpu with `plugin` loaded, and packs what the tests left
(`results`). It needs only the standard library and pytest, and works in a temporary folder.
"""
