"""pyext merge loses nothing of a report, in whatever form the report was saved."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import os
import random
import re
import resource
import subprocess
import tarfile
import zipfile

import pytest

from .harness.lab import Lab, pyext, script
from .harness.matrix import PYEXT

WAITING = """
def work(text='a "quoted"  {brace} \\\\ é', processes=[1]):
    native.call_back(Callback(lambda: native.stop_here(b"")))
work()
"""


@pytest.fixture(scope="module")
def process(tmp_path_factory, native_library):
    lab = Lab(tmp_path_factory.mktemp("merge"), native_library)
    with lab.running(lab.write("3.13", WAITING)) as child:
        return json.loads(pyext("dump", child.pid, "--json", "--locals").stdout)["processes"][0]


@pytest.fixture
def reports(process):
    return [report_of({**process, "rank": rank, "host": f"node{rank}"}) for rank in range(3)]


def report_of(*processes, **more):
    return {"format": 1, "processes": list(processes), **more}


def merge(content, *options, status=0):
    """Its output and its warnings, with the content on a pipe."""
    data = content.encode() if isinstance(content, str) else content
    result = subprocess.run(
        [PYEXT, "merge", *options], input=data, capture_output=True, check=False
    )
    assert result.returncode == status, result.stderr
    return result.stdout.decode(), result.stderr.decode()


def lines(reports, **options):
    return "".join(json.dumps(report, **options) + "\n" for report in reports)


def pretty(value):
    return json.dumps(value, indent=2).splitlines()


def prefixed(reports, prefix):
    rows = lines(reports, indent=2).splitlines()
    return "".join(f"{prefix(number)}{row}\n" for number, row in enumerate(rows))


def alternating(reports):
    rows = [[""] * 7 * rank + pretty(report) for rank, report in enumerate(reports)]
    return "".join(
        f"12:00:{number % 60:02}.{number} [rank{rank * 10}]: {row}\n"
        for number, turn in enumerate(itertools.zip_longest(*rows, fillvalue=""))
        for rank, row in enumerate(turn)
    )


def in_parts(reports, form):
    return "".join(
        form(text[at : at + 500], at + 500 >= len(text)) + "\n"
        for text in map(json.dumps, reports)
        for at in range(0, len(text), 500)
    )


def piped_through(*command):
    return lambda reports: subprocess.check_output(command, input=lines(reports).encode())


def as_tar(reports):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for number, report in enumerate(reports):
            content = lzma.compress(json.dumps(report).encode())
            entry = tarfile.TarInfo(f"run/ränk{number}.json.xz")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def as_zip(reports):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("run/", "")
        archive.writestr("__MACOSX/run/._rank0.json", b"\0\5\x16\7")
        for number, report in enumerate(reports):
            archive.writestr(f"run/ränk{number}.json", json.dumps(report))
    return buffer.getvalue()


NOISE = ["if (x) {", "{'loss': 0.5}", '{"level": "info"}', 'he said {"', "50% [==>  ]", "}"]

FORMS = {
    "sorted keys": lambda reports: lines(reports, sort_keys=True),
    "format last": lambda reports: lines(dict(reversed(each.items())) for each in reports),
    "another key first": lambda reports: lines({"job": {"id": 1}, **each} for each in reports),
    "inside another object": lambda reports: lines({"report": each} for each in reports),
    "no line breaks": lambda reports: "".join(map(json.dumps, reports)),
    "array": json.dumps,
    "indented array": lambda reports: json.dumps(reports, indent="\t"),
    "CRLF and BOM": lambda reports: "\ufeff" + lines(reports, indent=2).replace("\n", "\r\n"),
    "UTF-16": lambda reports: lines(reports, indent=2, ensure_ascii=False).encode("utf-16"),
    "colours": lambda reports: lines(reports, indent=2).replace(": ", "\x1b(B\x1b[m: \x1b[0;32m"),
    "among noise": lambda reports: "".join(
        f"{noise}\n{lines(reports, indent=indent)}" for noise in NOISE for indent in (None, 1)
    ),
    "prefix": lambda reports: "".join(f'[0] {{a}} "b INFO {lines([each])}' for each in reports),
    "prefix on the first line": lambda reports: "".join(
        f"INFO stacks: {lines([each], indent=2)}" for each in reports
    ),
    "time on each line": lambda reports: prefixed(
        reports, lambda n: f"\x1b[32m[2031-01-02 10:{n // 60:02}:{n % 60:02},{n}]\x1b[0m web_1  | "
    ),
    "counter on each line": lambda reports: prefixed(reports, lambda n: f"{n:6}\t"),
    "label on each line": lambda reports: prefixed(reports, lambda _: " 3: "),
    "messages between lines": lambda reports: prefixed(reports, lambda _: "epoch done\n[0] "),
    "alternating writers": alternating,
    "Kubernetes log": lambda reports: in_parts(
        reports, lambda part, last: f"2031-01-02T10:00:00.{len(part)}Z stdout {'PF'[last]} {part}"
    ),
    "Docker log": lambda reports: in_parts(
        reports, lambda part, last: json.dumps({"log": part + "\n" * last, "stream": "stdout"})
    ),
    "gzip": lambda reports: gzip.compress(lines(reports).encode()),
    "joined gzip": lambda reports: b"".join(gzip.compress(lines([e]).encode()) for e in reports),
    "bzip2": lambda reports: bz2.compress(lines(reports).encode()),
    "xz": piped_through("xz"),
    "lz4": piped_through("lz4"),
    "zstd": piped_through("zstd"),
    "zstd --long": piped_through("zstd", "--long=31"),
    "tar": as_tar,
    "zip": as_zip,
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_form(reports, form, tmp_path):
    content = FORMS[form](reports)
    output, warnings = merge(content, "--json")
    assert warnings == ""
    assert json.loads(output)["processes"] == [each["processes"][0] for each in reports]
    path = tmp_path / "saved"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert "  ranks 0-2 in work.<locals>.<lambda> at program.py:4\n" in pyext("merge", path).stdout


def without_line(report, part):
    rows = pretty(report)
    rows.remove(next(row for row in rows if part in row))
    return "\n".join(rows)


def with_wrong_checksum(report):
    content = bytearray(gzip.compress(b"a log line\n"))
    content[-6] ^= 1
    return bytes(content)


CAUSES = {
    "it is empty": lambda _: "",
    "stacks as text": lambda report: merge(json.dumps(report))[0],
    "binary data": lambda _: b"7z\xbc\xaf\x27\x1c\0\4" * 9,
    "`pyext core FILE --json`": lambda _: b"\x7fELF\2\1\1\0",
    "single quotes": str,
    "lines are numbered": lambda report: prefixed([report], lambda number: f"{number}: "),
    "a newer pyext wrote it": lambda report: json.dumps({**report, "format": 2}),
    '"format" is missing': lambda report: json.dumps({"processes": report["processes"]}),
    "its start": lambda report: json.dumps(report["processes"][0]),
    'no list of "processes"': lambda _: '{"format": 1, "nodes": []}',
    '"pid" cannot be "x"': lambda _: json.dumps(report_of({"pid": "x", "threads": []})),
    "it is cut short": lambda report: json.dumps(report)[:999],
    "cut short, damaged": lambda report: without_line(report, "},"),
    "packing is cut short": lambda report: gzip.compress(json.dumps(report).encode())[:200],
    "checksum does not match": with_wrong_checksum,
}


@pytest.mark.parametrize("cause", CAUSES)
def test_message_names_the_cause(reports, cause):
    assert cause in merge(CAUSES[cause](reports[0]), status=1)[1]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("separator", ["", "\n"])
def test_report_that_is_cut_short_takes_no_other_with_it(process, indent, separator):
    chance = random.Random(1)
    cut = json.dumps(report_of(process), indent=indent)
    log = ""
    for rank in range(150):
        whole = json.dumps(report_of({**process, "rank": rank}), indent=indent)
        log += f"{cut[: chance.randrange(len(cut) - 20)]}{separator}{whole}\n"
    output, warnings = merge(log, "--json")
    assert [each["rank"] for each in json.loads(output)["processes"]] == list(range(150))
    assert "cut short" in warnings


def test_crash_after_a_dump_is_kept_and_duplicates_fold(process):
    crash = {"signal": "SIGSEGV", "address": "0x0", "tid": process["pid"]}
    saved = [report_of(process), report_of({**process, "crash": crash})]
    log = lines(saved) + lines(saved, sort_keys=True, indent=1)
    assert json.loads(merge(log, "--json")[0])["processes"] == [
        process,
        {**process, "crash": crash},
    ]
    heading, crashed, dumped, remark, *_ = merge(log)[0].splitlines()
    assert heading == "1 process with 2 distinct stacks"
    assert "crashed with SIGSEGV" in crashed
    assert "crashed" not in dumped
    assert remark == "  1 process is listed more than once, from reports that differ"


def test_device_frames_and_unplaced_frames():
    def on_rank(rank, kernel):
        frames = [
            {"kind": "device", "function": kernel, "file": "k.cu", "line": 5},
            {"kind": "native", "function": "launch", "module": "/k.so"},
            {"kind": "python", "function": "step", "file": "t.py", "line": 3},
        ]
        thread = {"tid": 1, "frames": frames, "unplaced": 1}
        thread["device"] = {"block": [7, 0, 0], "thread": [3, 2, 1], "launch": 12}
        thread["notes"] = ["Python frames cannot be placed among the native ones, as it is so."]
        return {"pid": 1, "rank": rank, "python": "3.12.0", "threads": [thread]}

    text, _ = merge(json.dumps(report_of(on_rank(0, "scale"), on_rank(1, "fill"))))
    assert "GPU block (7,0,0), thread (3,2,1)\n#0  GPU scale at k.cu:5\n" in text
    assert "#0  GPU fill at k.cu:5\nThe host as it was at launch 12" in text
    assert text.endswith(
        "#0  C++ launch (k.so)\n"
        "Python frames that cannot be placed among those above, as it is so:\n"
        "#1  Py  step at t.py:3\n"
    )


LIBC_LINE = re.compile(r" at \S+(?= \(libc\.so)")
NULL_CALL = "def work(x=1): ctypes.CFUNCTYPE(None)(0)()\nwork()"
GENERATED_CODE = """import mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex("31ed 6a00 6a00 0f0b"))  # No frame pointer, no return address, a trap.
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
"""


@pytest.mark.parametrize(
    ("program", "signal", "shown"),
    [
        (lambda lab: lab.write("3.13", NULL_CALL), 11, "a call through a null pointer"),
        (lambda lab: lab.write("3.8", GENERATED_CODE), 4, "cannot be placed among those above"),
        (lambda lab: lab.write("3.13", GENERATED_CODE), 4, "a gap"),
        (lambda _: script("3.13", "many_threads.py"), 11, "no Python state"),
        (lambda _: script("torch-2.14", "bad_backward.py"), 11, "of the autograd engine"),
    ],
    ids=["null call", "unplaced", "gap", "threads", "torch"],
)
def test_merge_prints_what_core_prints(lab, program, signal, shown):
    core = lab.kernel_core(program(lab), signal)
    report = pyext("core", core, "--locals", "--json").stdout
    assert merge(report, "--json") == (report, "")
    assert shown in merge(report)[0]
    for options in [], ["--full"]:
        direct = pyext("core", core, "--locals", *options).stdout
        merged = merge(report, *options)[0].partition("\n== ")[2].partition("\n")[2]
        # For the short text, core does not look up lines in the C library. The JSON has them.
        assert LIBC_LINE.sub("", merged) == LIBC_LINE.sub("", direct)


def test_long_array_on_one_line_is_not_held_in_memory(process, tmp_path):
    limit = 24 << 20
    padded = {**process, "notes": ["x" * 100_000]}
    path = tmp_path / "array.json"
    path.write_text(json.dumps([report_of(*({**padded, "rank": n} for n in range(400)))]))
    assert os.path.getsize(path) > limit
    text = pyext(
        "merge", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    ).stdout
    assert "  ranks 0-399 in " in text
