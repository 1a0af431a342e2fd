"""Makes up the reports of ranks, and reads the text that pyext prints for a job."""

import re


def summary_of(text):
    """The heading that counts the processes, and the lines below it."""
    (summary,) = re.findall(r"^[\d,]+ process(?:es)? with .*(?:\n  .*)*", text, re.MULTILINE)
    return summary.splitlines()


def python(function, line, file="/app/train.py"):
    return {"kind": "python", "function": function, "file": file, "line": line}


def native(function):
    return {"kind": "native", "function": function, "module": "/lib/libwork.so"}


def rank(number, *frames, threads=(), **more):
    stacks = [list(frames) or [python("step", 12)], *threads]
    return {
        "pid": 100 + number,
        "host": "node",
        "rank": number,
        "python": "3.12.0",
        "threads": [{"tid": 100 + number + i, "frames": each} for i, each in enumerate(stacks)],
        **more,
    }


def waiting(number, name, members, sequence=1, **group):
    operation = {"kind": "collective", "name": "all_reduce", "sequence": sequence}
    operation |= {"state": "pending", "awaited": True, "peer": None, "issued": 1000.5}
    operation |= {"inputs": [{"sizes": [4, 2], "dtype": "float32"}], "outputs": []}
    operation["place"] = {"function": "step", "file": "/app/train.py", "line": 12}
    group |= {"name": name, "members": [members], "last_issued": sequence}
    return rank(
        number,
        python("all_reduce", 90, "/env/site-packages/torch/distributed/distributed_c10d.py"),
        python("step", 12),
        time=1010.0,
        collective={"name": "all_reduce", "sequence": sequence, "group": name},
        groups=[{**group, "operations": [operation]}],
    )


def two_absent_ranks():
    ranks = [waiting(n, "0", [0, 4, 1], 4, default=True) for n in (0, 1)]
    absent = {**ranks[0]["groups"][0], "last_issued": 3, "operations": []}
    ranks += [rank(n, python("save", 30), time=1010.0, groups=[absent]) for n in (2, 3)]
    return [{**each, "world_size": 4} for each in ranks]
