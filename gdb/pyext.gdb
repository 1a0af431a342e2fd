# Loads pyext into gdb or cuda-gdb: source /path/to/share/pyext/pyext.gdb

# gdb defines $_streq in Python, so a gdb without Python lacks it.
if $_isvoid($_streq)
  echo pyext: this gdb has no Python. Install one that has (apt install gdb, or conda install gdb); cuda-gdb also needs the libpython of a version that it supports.\n
else
  python
# Any gdb must be able to read this, even one with Python 2.
def _load_pyext():
    import os
    import re
    import sys

    def refuse(reason):
        # The command lets a script go on after `pyext symbols --lazy`, as `pyext gdb` sends it.
        class Unavailable(gdb.Command):
            def invoke(self, argument, from_tty):
                if argument != "symbols --lazy":
                    raise gdb.GdbError(reason)

        Unavailable.__doc__ = reason
        Unavailable("pyext", gdb.COMMAND_USER)
        sys.stderr.write(reason + "\n")

    # A vendor's name may come before the number.
    release = re.search(r"(\d+)\.\d+", gdb.VERSION)
    if sys.version_info < (3, 8) or (release and int(release.group(1)) < 12):
        return refuse(
            "pyext: needs gdb 12 or newer with Python 3.8 or newer, and this is gdb %s with Python "
            "%d.%d. Install a newer one (conda install -c conda-forge gdb); `pyext dump`, `core` and "
            "`run` need none." % ((release.group(0) if release else gdb.VERSION,) + sys.version_info[:2])
        )

    # A gdb script has no __file__, but gdb holds it open while it runs.
    for descriptor in sorted(os.listdir("/proc/self/fd"), key=int, reverse=True):
        folder, name = os.path.split(os.path.realpath("/proc/self/fd/" + descriptor))
        if name == "pyext.gdb" and os.path.isdir(os.path.join(folder, "pyext_gdb")):
            if folder not in sys.path:
                sys.path.append(folder)
            problem = __import__("pyext_gdb").load()
            return problem and refuse(problem)
    refuse("pyext: this pyext.gdb is apart from its files. Source the one in share/pyext.")


_load_pyext()
del _load_pyext
  end
end
