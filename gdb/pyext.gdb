# Loads pyext into gdb or cuda-gdb: source /path/to/share/pyext/pyext.gdb

# gdb defines $_streq in Python, so a gdb without Python lacks it.
if $_isvoid($_streq)
  echo pyext: this gdb has no Python. Install one that has (apt install gdb, or conda install gdb); cuda-gdb also needs the libpython of a version that it supports.\n
else
  python
def _load_pyext():
    import os
    import sys

    # A gdb script has no __file__, but gdb holds it open while it runs.
    for descriptor in sorted(os.listdir("/proc/self/fd"), key=int, reverse=True):
        folder, name = os.path.split(os.path.realpath("/proc/self/fd/" + descriptor))
        if name == "pyext.gdb" and os.path.isdir(os.path.join(folder, "pyext_gdb")):
            if folder not in sys.path:
                sys.path.append(folder)
            __import__("pyext_gdb").load()
            return
    sys.stderr.write("pyext: this pyext.gdb is apart from its files. Source the one in share/pyext.\n")


_load_pyext()
del _load_pyext
  end
end
