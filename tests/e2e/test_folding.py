"""The short form folds Python's wrappers, and the user can fold and keep other frames."""

import json
import re
import signal

import pytest

from .harness.matrix import mostly_wide

WRAPPED = """
import functools, importlib, json, threading
def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
@logged
def parse(text):
    return json.loads(text, parse_int=convert)
def convert(digits):
    native.stop_here(truth())
open("plugin.py", "w").write("import __main__; __main__.parse('7')")
sys.path.append(".")
importlib.import_module("plugin")
"""


def rows(text):
    """The numbered frames, by their functions."""
    return {name: int(number) for number, name in re.findall(r"(?m)^#(\d+) +\S+ +(\S+)", text)}


@pytest.mark.parametrize("python", mostly_wide(["3.8", "debian", "3.14"], "debian"))
def test_wrappers_are_folded_and_keep_their_numbers(lab, python):
    with lab.running(lab.write(python, WRAPPED)) as child:
        text = lab.pyext("dump", child.pid).stdout
        report = lab.pyext("dump", child.pid, "--json").stdout
        wrapper = lab.pyext("dump", child.pid, "-x", f"py-frame {rows(text)['parse'] + 1}").stdout
        traceback = lab.pyext("dump", child.pid, "-x", "py-bt").stdout
    assert "… 1 frame of decorators" in text
    assert re.search(r"… \d+ frames of importlib", text)
    assert "wrapper at" not in text
    assert "wrapper at" in wrapper
    assert "wrapper\n" in traceback
    numbered = [
        each
        for each in json.loads(report)["processes"][0]["threads"][0]["frames"]
        if not each["folded"]
    ]
    assert {name: numbered[number]["function"] for name, number in rows(text).items()} == {
        name: name for name in rows(text)
    }
    assert text[text.index("Py  convert") :] in lab.pyext("merge", input=report).stdout


def test_fold_and_keep(lab):
    options = ["--fold", "json/", "--fold", "pars?", "--keep", "decorators", "--keep", "ffi_call"]
    argv = lab.write("debian", WRAPPED)
    with lab.running(argv) as child:
        plain = lab.pyext("dump", child.pid).stdout
        report = lab.pyext("dump", child.pid, "--json").stdout
        texts = [
            lab.pyext("dump", child.pid, *options).stdout,
            lab.pyext("dump", child.pid, "-x", "py-native-bt " + " ".join(options)).stdout,
        ]
    texts.append(lab.pyext("merge", *options, input=report).stdout)
    texts.append(lab.supervise(argv, *options, status=-signal.SIGSEGV)[0])
    for text in texts:
        assert "JSONDecoder" not in text
        assert "parse" not in rows(text)
        assert "json/ and pars?" in text
        assert "logged.<locals>.wrapper" in rows(text)
        assert re.search(r"(?m)^ +C\+\+ ffi_call", text)
    assert rows(texts[0])["<module>"] == rows(plain)["<module>"]


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_keep_in_a_debugger(lab, debugger):
    view = lab.view(
        debugger, lab.write("debian", WRAPPED), ["py-native-bt --keep decorators --keep importlib"]
    )
    assert {"logged.<locals>.wrapper", "import_module"} <= set(rows(view.outputs[0]))


def test_variables_of_libraries_are_left_out(lab):
    with lab.running(lab.write("debian", WRAPPED)) as child:
        short = lab.pyext("dump", child.pid, "--locals").stdout
        kept = lab.pyext("dump", child.pid, "--locals", "--keep", "raw_decode").stdout
    assert "digits = '7'" in short
    assert "text = '7'" in short
    assert "idx = 0" not in short
    assert "--keep PATTERN" in short
    assert "idx = 0" in kept


def test_a_file_of_the_users_with_a_wrappers_name_is_shown(lab):
    (lab.folder / "runpy.py").write_text("def run(work): work()")
    source = "import importlib.machinery as m\nown = m.SourceFileLoader('own', os.path.abspath('runpy.py')).load_module()\n"
    with lab.running(
        lab.write("debian", source + "own.run(lambda: native.stop_here(truth()))")
    ) as child:
        assert "run" in rows(lab.pyext("dump", child.pid).stdout)


def test_the_users_own_wrapper_is_shown_if_it_does_more(lab):
    source = WRAPPED.replace(
        "        return function(", "        attempt = 1\n        return function("
    )
    with lab.running(lab.write("debian", source)) as child:
        assert "attempt = 1" in lab.pyext("dump", child.pid, "--locals").stdout


def test_pytest_and_threading_are_folded(lab):
    (lab.folder / "test_it.py").write_text(
        "from support import *\nimport threading\n"
        "def test_it():\n    thread = threading.Thread(target=lambda: native.stop_here(truth()))\n    thread.start()\n    thread.join()"
    )
    argv = lab.write(
        "hosts", "import pytest\npytest.main(['-qq', '-s', '-p', 'no:cacheprovider', 'test_it.py'])"
    )
    text, _ = lab.supervise(argv, status=-signal.SIGSEGV)
    assert "… 3 frames of threading" in text
    assert re.search(r"test_it at test_it.py.*\n.*\n +… \d\d frames of pytest\n.* <module>", text)


MODEL = """
import torch
class Stop(torch.nn.Module):
    @torch.no_grad()
    def forward(self, x):
        native.stop_here(truth())
torch.nn.Sequential(torch.nn.Sequential(Stop()))(torch.ones(1))
"""


@pytest.mark.parametrize("torch", mostly_wide(["torch-2.14", "torch-2.5"], "torch-2.14"))
def test_the_call_machinery_of_modules_is_folded(lab, torch):
    with lab.running(lab.write(torch, MODEL)) as child:
        text = lab.pyext("dump", child.pid, "-x", "py-native-bt").stdout
    assert re.findall(r"Py  (\S+)", text) == [
        "Stop.forward",
        "Sequential.forward",
        "Sequential.forward",
        "<module>",
    ]
    assert "… 3 frames of decorators and nn.Module" in text


def test_the_heading_has_the_command(lab):
    argv = [*lab.write("debian", "native.stop_here(truth())"), "--rate", "\x1b[2J"]
    with lab.running(argv) as child:
        heading = lab.pyext("dump", child.pid).stdout.splitlines()[0]
    assert re.search(r", `python3 \S+program.py --rate \\x1b\[2J`$", heading)
