"""Compares what pyext saved and printed for many_tensors.py with what NumPy makes of the truth."""

import json
import re
import sys
import warnings
from pathlib import Path

import numpy as np

warnings.simplefilter("ignore")
folder = Path(sys.argv[1])
facts = json.loads((folder / "truth.json").read_text())


def check_saved(saved, expected, computed):
    assert (saved.dtype, saved.shape) == (expected.dtype, expected.shape)
    if computed:  # Widening and negating keep a NaN, but not its bits.
        assert np.array_equal(saved, expected, equal_nan=True)
    else:
        assert saved.tobytes() == expected.tobytes()


def check_summary(summary, expected):
    shown = summary.split(": ")[1].rstrip(">").replace(", …", "").split(", ")
    first = expected.ravel()[:6]
    if not first.size:
        assert shown == ["empty"]
    elif expected.dtype.kind in "biu":
        assert shown == [str(number) for number in first.tolist()]
    else:
        numbers = np.array([complex(number) for number in shown])
        for part in (np.real, np.imag):
            tolerance = 1e-4 if expected.dtype.itemsize <= 8 else 0
            np.testing.assert_allclose(
                part(numbers), part(first.astype(complex)), rtol=tolerance, atol=1e-45
            )


def check_statistics(text, expected):
    figures = dict(re.findall(r"(?m)^(count|NaN|Inf|min|max|mean|std) +(.*)$", text))
    assert figures["count"] == f"{expected.size:,}"
    values = expected.astype(np.longdouble) if expected.dtype.kind != "c" else None
    if values is None:
        values = np.where(np.isnan(expected), np.nan, np.abs(expected.astype(np.complex128)))
        values = values.astype(np.longdouble)
    for name, where in [("NaN", np.isnan(values)), ("Inf", np.isinf(values))]:
        wanted = "0"
        if where.any():
            first = [int(i) for i in np.unravel_index(where.argmax(), where.shape)]
            wanted = f"{where.sum():,}, the first at {first}"
        assert figures.get(name, "0") == wanted
    finite = values[np.isfinite(values)]
    if not finite.size:
        assert "min" not in figures
        return
    if expected.dtype.kind in "iu":
        assert [int(figures["min"]), int(figures["max"])] == [
            int(expected.min()),
            int(expected.max()),
        ]
    wanted = {"min": finite.min(), "max": finite.max(), "mean": finite.mean()}
    if finite.size > 1:
        wanted["std"] = finite.std(ddof=1)
    for name, number in wanted.items():
        margin = 1e-4 * abs(number) + 1e-12 * np.abs(finite).max() + 1e-45
        assert abs(np.longdouble(figures[name]) - number) <= margin, (name, number)
    bars = [int(count.replace(",", "")) for count in re.findall(r"(?m) ([\d,]+) #+$", text)]
    assert sum(bars) == (finite.size if finite.min() < finite.max() else 0)


for key, output in json.loads((folder / "outputs.json").read_text()).items():
    print(key, output)
    expected = np.load(folder / f"{key}.expected.npy")
    check_saved(
        np.load(folder / f"{key}.npy"), expected, "widened" in output or facts[key]["negated"]
    )
    check_summary(output.splitlines()[0], expected)
    check_statistics(output, expected)
