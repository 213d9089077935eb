"""Traced code on text and dates, ahead of an encoder or a scaler and a linear model, beside the pipeline itself.

python benchmarks/text_features.py
"""

import warnings

from timing import geometric_mean, race  # isort: skip

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import onnxctx

ROWS = 10_000
FEATURES = {
    "lower": lambda X: X.home.str.lower(),
    "split": lambda X: X.email.str.split("@").str[1],
    "slice": lambda X: X.zip.str[:2],
    "len": lambda X: X.email.str.len(),
    "contains": lambda X: X.email.str.contains("gmail|yahoo", case=False),
    "extract": lambda X: X.term.str.extract(r"(\d+)", expand=False).astype(float),
    "to_numeric": lambda X: pd.to_numeric(X.score, errors="coerce"),
    "apply": lambda X: X.email.apply(lambda text: sum(c.isdigit() for c in text)),
    "parse days": lambda X: pd.to_datetime(X.day, format="%Y-%m-%d").dt.dayofweek,
    "parse ISO times": lambda X: pd.to_datetime(X.iso).dt.month,
    "time zone": lambda X: X.utc.dt.tz_convert("Europe/Paris").dt.hour,
    "day_name": lambda X: X.utc.dt.day_name(),
}


def table():
    rng = np.random.default_rng(0)
    times = pd.to_datetime(rng.integers(1.5e9, 1.6e9, ROWS), unit="s")
    hosts = rng.choice(["gmail.com", "Yahoo.com", "corp.example"], ROWS)
    return pd.DataFrame(
        {
            "home": rng.choice(["RENT", "OWN", "MORTGAGE"], ROWS),
            "term": rng.choice([" 36 months", " 60 months"], ROWS),
            "email": [f"user{row}@{host}" for row, host in enumerate(hosts)],
            "zip": [f"{code:05d}" for code in rng.integers(1000, 99999, ROWS)],
            "score": [f"{score:.2f}" for score in rng.uniform(0, 100, ROWS)],
            "day": times.strftime("%Y-%m-%d"),
            "iso": times.strftime("%Y-%m-%dT%H:%M:%S"),
            "utc": times.tz_localize("UTC"),
        }
    )


def speedups(feature, X):
    numbers, texts = (make_column_selector(**{key: ["number", "bool"]}) for key in ("dtype_include", "dtype_exclude"))
    encode = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), texts))
    model = make_pipeline(FunctionTransformer(lambda X: feature(X).to_frame("feature")), encode, LogisticRegression())
    runner = onnxctx.load(onnxctx.to_onnx(model.fit(X, np.arange(ROWS) % 2), X[:100]), threads=1)
    for rows in (X[:1], X):
        own, ours = race(
            lambda rows=rows: model.predict_proba(rows), lambda rows=rows: runner.predict_proba(rows), seconds=0.3
        )
        yield own / ours


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'load() against the pipeline':28}{'1 row':>8}{f'{ROWS:,} rows':>13}")
    X, ratios = table(), []
    for name, feature in FEATURES.items():
        ratios.append(list(speedups(feature, X)))
        print(f"{name:28}{ratios[-1][0]:7.1f}x{ratios[-1][1]:12.1f}x", flush=True)
    one, many = map(geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':28}{one:7.1f}x{many:12.1f}x")
