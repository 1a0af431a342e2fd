"""Picks things out of JSON reports, and compares them with what a program said of itself."""

from .matrix import PROGRAMS


def python_frames(thread):
    return [frame for frame in thread["frames"] if frame["kind"] == "python"]


def shown(thread):
    return [frame["function"] for frame in thread["frames"] if not frame["folded"]]


def unfolded(thread):
    """The frames that the short text has a line for."""
    return [frame for frame in thread["frames"] if not frame["folded"] and not frame["wrapper"]]


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def named(report, name):
    (thread,) = [thread for thread in report["threads"] if thread["name"] == name]
    return thread


def in_order(wanted, found):
    remaining = iter(found)
    return all(item in remaining for item in wanted)


def line_of(marker, file="native.cpp"):
    lines = (PROGRAMS / file).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"// line: {marker}")]
    return number


def assert_frames_match(frames, true_frames):
    """Before 3.11 the interpreter has no qualified name to compare with."""
    qualified = all(frame["qualified"] for frame in true_frames)
    found = [
        (f["function"] if qualified else f["function"].rpartition(".")[2], f["file"], f["line"])
        for f in frames
    ]
    wanted = [(f["qualified"] or f["name"], f["file"], f["line"]) for f in true_frames]
    assert found == wanted
    for frame, true_frame in zip(frames, true_frames):
        if not frame["file"].startswith("<"):
            assert frame["source"] == true_frame["source"]


def assert_matches_truth(report, truth):
    assert report["pid"] == truth["pid"]
    assert report["python"] == truth["version"]
    threads = [thread for thread in report["threads"] if python_frames(thread)]
    assert len(threads) == len(truth["threads"])
    names = {thread["name"] for thread in truth["threads"]} - {None}
    for true_thread in truth["threads"]:
        name = true_thread["name"]
        (thread,) = [t for t in threads if (t["name"] == name if name else t["name"] not in names)]
        assert_frames_match(python_frames(thread), true_thread["frames"])


def assert_whole(report):
    """Every stack was unwound to its end, and every Python frame has its place."""
    assert report["notes"] == []
    for thread in report["threads"]:
        assert (thread["notes"], thread["unplaced"]) == ([], 0)
