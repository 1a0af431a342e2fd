"""pandas' frames and series, and arrays with a mask."""

import re
import subprocess

import pytest

from .harness.lab import Lab, pyext, script
from .harness.matrix import NEWER_TORCH
from .test_dap_variables import stopped
from .test_tensors import pixels_of


@pytest.fixture(scope="module", params=["pandas-2", "pandas-3"])
def frames(request, tmp_path_factory, native_library):
    """Runs commands on a core of frames.py."""
    lab = Lab(tmp_path_factory.mktemp("frames"), native_library)
    lab.argv = script(request.param, "frames.py")
    core = lab.kernel_core(lab.argv)

    def ask(command, status=0):
        result = pyext("core", core, "-x", command, status=status, cwd=lab.folder)
        return result.stderr if status else result.stdout

    lab.ask = ask
    lab.show = lambda expression: ask(f"py-print {expression}").partition("' = ")[2].strip()
    lab.has_arrow = request.param == "pandas-3"
    yield lab
    core.unlink()


def test_a_frame_shows_its_shape_and_columns(frames):
    wanted = {
        "df": f"<DataFrame [3, 9] columns={frames.truth()['columns']}>",
        "twins": "<DataFrame [1, 2] columns=['a', 'a']>",
        "levels": "<DataFrame [1, 2] columns=[('a', 1), ('b', 2)]>",
        "by_month": "<DataFrame [2, 2] columns=['x', 'month']>",
        "empty": "<DataFrame [0, 0] columns=[]>",
        "age": "<Series 'age' [3] float64: 31.0, nan, 7.5>",
        "unnamed": "<Series [3] int64: 5, 6, 7>",
        "df.shape": "(3, 9)",
        "len(df)": "3",
        "age.shape": "(3,)",
        "age.dtype": "dtype('float64')",
        "unnamed.values[:1]": "<ndarray [1] int64: 5>",
        "df.index": "<RangeIndex [3] int64: 0, 1, 2>",
    }
    assert {expression: frames.show(expression) for expression in wanted} == wanted
    assert frames.show("numbered").startswith("<DataFrame [2, 3000] columns=[0, 1, 2, ")


def test_columns_of_each_dtype(frames):
    missing = "nan" if frames.has_arrow else "None"
    wanted = {
        "age": ": 31.0, nan, 7.5",
        "name": f""": 'a', {missing}, "it's\"""",
        "count": " masked: 1, <NA>, 3",
        "is ok": " masked: <NA>, True, False",
        "kind": ": 'x', nan, 'y'",
        "day": ": '2026-01-02T00:00:00', 'NaT', '2026-01-03T00:00:00'",
        "zoned": ": '2026-01-02T00:00:00Z', 'NaT', '2026-01-03T00:00:00Z'",
        "text": ": 'p', <NA>, 'q'",
        "span": ": (0, 1], (1, 2], (2, 3]",
    }
    for name, values in wanted.items():
        dtype = frames.truth()["dtypes"][name]
        assert frames.show(f'df["{name}"]') == f"<Series '{name}' [3] {dtype}{values}>"
    assert "[2] PeriodArray: no values" in frames.show("by_month.month")
    if frames.has_arrow:
        assert frames.show("arrow.x").endswith("[2] double[pyarrow]: 1.5, <NA>>")
        assert "mean   3.5\n" in frames.ask("print-tensor arrow.y --stats")
        assert frames.show("pieces").endswith(""": "it's", 'a', nan>""")


def test_labels_are_not_taken_for_positions(frames):
    for expression, text in {
        "numbered[2999]": "[2999.0, 5999.0]",
        "levels['b', 2]": "[2]",
        "twins.iloc[:, -1]": "[2]",
        "df.iloc[2, 0]": "7.5",
        "df.age[2]": "7.5",
        "unnamed.iloc[0]": "5",
        "unnamed[1:]": "[6, 7]",
    }.items():
        assert frames.ask(f"print-tensor {expression}").endswith(f">\n{text}\n"), expression
    for expression, message in {
        "unnamed[0]": "as in .iloc[0]",
        "age[1:][1]": "as in .iloc[0]",
        "age[-1]": "as in .iloc[0]",
        "df['height']": "no column has that label. It has 'age', 'name', ",
        "twins['a']": "2 columns have that label",
        "df.iloc[:, 9]": "it has only 9 columns",
        "df": "df is a table. Choose a column, as in df['age']",
        "df['day'] --stats": "that takes numbers, and this Series 'day' holds datetime64[s]",
    }.items():
        assert message in frames.ask(f"print-tensor {expression}", 1)


def test_damage_is_reported_and_spreads_no_further(frames):
    assert frames.show("looped").endswith(": an array that holds itself>")
    assert frames.show("uneven").endswith(": a mask that does not fit its data>")
    assert "not an array" in frames.ask("py-print halved.lost", 1)
    assert frames.show("halved.kept") == "<Series 'kept' [1] int64: 2>"
    assert "DataFrame object at" in frames.show("unfinished")


def test_statistics_leave_out_what_is_masked(frames):
    for expression, wanted in frames.truth()["statistics"].items():
        output = frames.ask(f"print-tensor {expression} --stats")
        found = dict(re.findall(r"(?m)^(\w+) +(-?[\d,.e+-]*\d)", output))
        found = {name: float(found.get(name, "0").replace(",", "")) for name in wanted}
        assert found == pytest.approx(wanted, rel=1e-5), expression
    assert "1, the first at [1400, 5]" in frames.ask("print-tensor large --stats")


def test_masked_arrays(frames):
    wanted = {
        "small": "<MaskedArray [2, 3] float64 masked: 1.0, --, 3.0, --, 5.0, 6.0>",
        "small[::-1, 0]": "<MaskedArray [2] float64 strides=[-3] masked: --, 1.0>",
        "small[0].data": "<ndarray [3] float64: 1.0, nan, 3.0>",
        "small.mask[1]": "<ndarray [3] bool: True, False, False>",
        "small.shape": "(2, 3)",
        "unmasked": "<MaskedArray [2] int64: 1, 2>",
        "words": "<MaskedArray [2] <U1 masked: --, 'b'>",
    }
    assert {expression: frames.show(expression) for expression in wanted} == wanted
    assert frames.ask("print-tensor small").endswith("[[1.0,  --, 3.0],\n [ --, 5.0, 6.0]]\n")


def test_arrays_of_strings_and_objects(frames):
    assert frames.show("labels").startswith("<ndarray [1200] <U3: 'cat', 'dog', ")
    assert frames.show("labels.dtype") == "dtype('<U3')"
    assert frames.show("objects").startswith("<ndarray [3] object: 1, 'a', <ndarray [3] object: 1")
    assert frames.ask("print-tensor labels[1:3]").endswith("\n['dog', 'cat']\n")
    assert "its dtype is object" in frames.ask("print-tensor objects --save no.npy", 1)


SAVED = """
import numpy as np
truth, saved = np.load("kernel/truth.npz"), np.load("large.npy")
assert np.array_equal(saved["data"], truth["data"], equal_nan=True)
assert np.array_equal(saved["mask"], truth["mask"])
assert np.array_equal(np.load("labels.npy"), truth["labels"])
"""


def test_a_saved_file_and_a_picture_keep_the_mask(frames):
    assert "'data' and 'mask'" in frames.ask("print-tensor large[::-3] --save large.npy")
    frames.ask("print-tensor labels --save labels.npy")
    subprocess.run([frames.argv[0], "-c", SAVED], cwd=frames.folder, check=True)
    legend = frames.ask("print-tensor small --image small.png")
    assert "1 is dark blue, 6 is yellow, NaN magenta, Inf red, masked grey" in legend
    cells = [row[::85] for row in pixels_of(frames.folder / "small.png")[::85]]
    assert [[cell == (128, 128, 128) for cell in row] for row in cells] == [[0, 1, 0], [1, 0, 0]]


ARROW = """
import pyarrow as pa
columns = [[1.5, float("nan"), 3.0], ["a", None, "é"], [True, False, None], [7, 8, 9]]
table = pa.table(list(map(pa.array, columns)), names=["x", "a name of some length", "t", "t"])[1:]
twice = pa.concat_tables([table, table])["x"]
native.stop_here(truth(shape=table.shape, names=table.column_names))
"""


def test_pyarrows_tables(lab):
    wanted = {
        "table['a name of some length']": "<ChunkedArray [2] string: null, 'é'>",
        "table[2]": "<ChunkedArray [2] bool: False, null>",
        "table.columns[-1]": "<ChunkedArray [2] int64: 8, 9>",
        "twice[1:]": "<ChunkedArray [3] double: 3.0, nan, 3.0>",
    }
    commands = ["print-tensor table['x'] --stats", *(f"py-print {e}" for e in ["table", *wanted])]
    view = lab.view("dump", lab.write("pandas-3", ARROW), commands)
    statistics, summary, *shown = (text.split("' = ")[-1].strip() for text in view.outputs)
    assert "NaN    1, the first at [0]" in statistics
    assert summary == "<pyarrow.Table {shape} columns={names}>".format(**view.truth)
    assert shown == list(wanted.values())


MASKED_TENSOR = """
import torch, warnings
warnings.simplefilter("ignore")
data = torch.tensor([1.0, float("nan"), 4.0])
x = torch.masked.masked_tensor(data, torch.tensor([True, False, True]))
native.stop_here(truth())
"""


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_torchs_masked_tensors(lab, torch):
    commands = ["print-tensor x[:2]", "print-tensor x --stats"]
    part, statistics = lab.view("dump", lab.write(torch, MASKED_TENSOR), commands).outputs
    assert part == "<MaskedTensor [2] float32 cpu masked>\n[1.0,  --]\n"
    assert "masked 1\nNaN    0\n" in statistics
    assert "mean   2.5\n" in statistics


def test_an_editor_opens_a_frame_down_to_its_elements(lab):
    with stopped(lab, "pandas-3", "tables.py") as (_, pane):
        assert pane["df"].fields["indexedVariables"] == 3
        ages, names, counts = map(pane["df"].item, range(3))
        assert ages.value == "<Series 'age' [2] float64: 31.0, nan>"
        assert ages["statistics"].texts()["NaN"] == "1, the first at [1]"
        assert (names.item(1).value, counts.item(1).value) == ("'b'", "<NA>")
        assert names.item(1).fields["evaluateName"] == "df['name'].iloc[1]"
        assert pane.hover("df['name'].iloc[1]") == "'b'"
        assert "cannot be set" in pane.editor.refusal(
            "setVariable", **ages.item(0).address, value="1"
        )
