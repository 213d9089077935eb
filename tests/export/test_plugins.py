import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import StandardScaler

import onnxctx
from onnxctx import op
from onnxctx.testing import check_exporter

X = np.random.default_rng(0).normal(size=(20, 2))
USE = """
import sys, numpy as np, onnxctx.testing, saplings, softclip
X = np.random.default_rng(0).normal(size=(20, 2))
assert "softclip.exporters" not in sys.modules
print(*onnxctx.testing.check_exporter(softclip.SoftClip().fit(X), X), "sklearn" in sys.modules)
booster = saplings.Booster(4).fit(saplings.Rows(X), X[:, 0] * X[:, 1])
print(*onnxctx.testing.check_exporter(booster, X), min(map(len, booster.trees_)) > 3)
"""


def test_an_installed_plugin_is_found(tmp_path):
    source = shutil.copytree(Path(__file__).parents[2] / "examples" / "plugin", tmp_path / "source")
    install = ["pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--python", sys.executable]
    subprocess.run([sys.executable, "-m", "uv", *install, "--target", tmp_path / "site", source], check=True)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    assert (
        subprocess.check_output([sys.executable, "-c", USE], env=environment, text=True)
        == "as given float32 False\nas given float32 True\n"
    )


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(("dtype", "other"), [(np.float64, "float32"), (np.float32, "float64")])
def test_both_precisions_are_checked(container, dtype, other):
    rows = container(X.astype(dtype))
    assert list(check_exporter(StandardScaler().fit(rows), rows)) == ["as given", other]


@pytest.mark.parametrize(
    ("exporter", "message"),
    [
        (lambda x: x.dense() * 2.1, "row 0 of the sample"),
        (lambda x: np.nan_to_num(x.dense()) * 2, "missing numbers"),
        (lambda x: op.Mul(x.dense(), np.float64(2)), "float32"),
        (lambda x: op.Reshape(x.dense() * 2, [0, -1]).declared([None, 2]), "no rows"),
    ],
)
def test_faulty_exporters_are_caught(exporter, message):
    class Doubler:
        def transform(self, X):
            return X * 2

    onnxctx.exports(Doubler, "transform")(lambda _, x: exporter(x))
    with pytest.raises(AssertionError, match=message):
        check_exporter(Doubler(), X)
