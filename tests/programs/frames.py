"""Holds pandas' frames and NumPy's masked arrays, and writes down what those say of themselves."""
# ruff: noqa: F841 - pyext reads these variables

import importlib.util

import numpy as np
import pandas as pd

from support import native, truth

chance = np.random.default_rng(1)


def figures(values, masked):
    """`values` are those that are not masked."""
    values = np.asarray(values, float)
    finite = values[np.isfinite(values)]
    counts = {"count": values.size + masked, "masked": masked, "NaN": np.isnan(values).sum()}
    measures = {"min": finite.min(), "max": finite.max(), "mean": finite.mean()}
    return {name: float(figure) for name, figure in {**counts, **measures}.items()}


def of_series(series):
    if isinstance(series.dtype, np.dtype):
        return figures(series, 0)
    return figures(series.dropna(), series.isna().sum())


def shuffled_frame():
    """Its columns lie in several blocks, in another order than their own."""
    names = [f"c{i}" for i in range(12)]
    frame = pd.DataFrame(chance.normal(size=(50, 12)), columns=names)
    frame = frame.astype({"c1": "float32", "c2": "int64", "c7": "int64", "c8": "int64"})
    frame.insert(3, "holes", pd.array([None if i % 7 == 0 else i for i in range(50)], "Int64"))
    frame["reals"] = frame["holes"] / 4
    frame.loc[5, "c4"] = np.nan
    return frame.copy()[chance.permutation(frame.columns)].iloc[::-1, ::-1]


def hold():
    df = pd.DataFrame({"age": [31.0, np.nan, 7.5], "name": ["a", None, "it's"]})
    df["count"] = pd.array([1, None, 3], "UInt8")
    df["is ok"] = pd.array([None, True, False], "boolean")
    df["kind"] = pd.Categorical(["x", None, "y"])
    df["day"] = pd.to_datetime(["2026-01-02", None, "2026-01-03"]).as_unit("s")
    df["zoned"] = df["day"].dt.tz_localize("UTC")
    df["text"] = pd.array(["p", None, "q"], "string[python]")
    df["span"] = pd.interval_range(0, 3)
    age, unnamed = df["age"], pd.Series([5, 6, 7], index=[2, 1, 0])
    shuffled = shuffled_frame()
    numbered = pd.DataFrame(np.arange(6000.0).reshape(2, 3000))
    twins = pd.DataFrame([[1, 2]], columns=["a", "a"])
    levels = pd.DataFrame([[1, 2]], columns=pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]))
    by_month = pd.DataFrame({"x": [1, 2]}, index=pd.period_range("2026", periods=2, freq="M"))
    by_month["month"] = by_month.index
    empty = pd.DataFrame()
    if importlib.util.find_spec("pyarrow"):
        arrow = pd.DataFrame({"x": [1.5, None], "y": [3, 4]}).convert_dtypes(
            dtype_backend="pyarrow"
        )
        pieces = pd.concat([df["name"][2:], df["name"][:2]])

    small = np.ma.array([[1.0, np.nan, 3.0], [4.0, 5.0, 6.0]], mask=[[0, 1, 0], [1, 0, 0]])
    unmasked, words = np.ma.array([1, 2]), np.ma.array(["a", "b"], mask=[1, 0])
    # More than one block, and with a mask whose strides are not those of the data.
    data = np.asfortranarray(chance.normal(size=(1500, 1000)))
    large = np.ma.array(data, mask=np.ascontiguousarray(data > 1))
    large.data[[3, 1400], 5], large.mask[[3, 1400], 5] = np.nan, [True, False]
    objects = np.array([1, "a", None], object)
    objects[2] = objects
    labels = np.array(["cat", "dog"] * 600)

    looped, uneven = pd.Index([1, 2]), pd.array([1, None], "Int64")
    looped._data, uneven._mask = looped, np.zeros(5, bool)
    halved = pd.DataFrame({"lost": pd.array([1], "Int64"), "kept": [2]})
    halved._mgr.blocks[halved._mgr.blknos[0]].values._data = None
    unfinished = pd.DataFrame.__new__(pd.DataFrame)

    statistics = {f"shuffled[{name!r}]": of_series(shuffled[name]) for name in shuffled}
    for name, array in {"large": large, "large[::-3, 5:9]": large[::-3, 5:9]}.items():
        statistics[name] = figures(array.compressed(), array.mask.sum())
    np.savez("truth.npz", data=large.data[::-3], mask=large.mask[::-3], labels=labels)
    native.stop_here(
        truth(
            columns=list(df),
            dtypes={name: str(df[name].dtype) for name in df},
            statistics=statistics,
        )
    )


hold()
