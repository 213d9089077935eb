"""The fourteen workloads, each at two sizes, on seeded synthetic data."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

TEST_ROWS = 10_000


def numbers(dtype, rows, columns, classes):
    X, y = make_classification(rows + TEST_ROWS, columns, n_informative=columns // 2, n_classes=classes, random_state=0)
    return X.astype(dtype), y


def mixed(dtype, rows, columns, levels):
    """Numeric columns, and three of text with up to `levels` categories."""
    X, y = numbers(dtype, rows, columns, 2)
    table, rng = pd.DataFrame(X).add_prefix("number"), np.random.default_rng(0)
    for count in (levels, levels // 4, 4):
        codes = (rng.zipf(1.1, len(y)) + y * rng.integers(0, 2, len(y))) % count
        table[f"text{count}"] = np.array([f"level {code}" for code in codes], dtype=object)
    return table, y


def documents(dtype, rows, words):
    """Forty words each, drawn by Zipf's law, with capitals and full stops."""
    rng = np.random.default_rng(0)
    vocabulary = np.array(["".join(rng.choice(list("abcdefghiklmnoprstuw"), rng.integers(3, 9))) for _ in range(words)])
    y = rng.integers(0, 2, rows + TEST_ROWS)
    picks = (rng.zipf(1.15, (len(y), 40)) + y[:, None]) % words
    return np.array([" ".join(row).capitalize() + "." for row in vocabulary[picks]], dtype=object), y


def encoded(dtype, model):
    encoder = OneHotEncoder(handle_unknown="ignore", dtype=dtype)
    columns = make_column_transformer((StandardScaler(), _starting("number")), (encoder, _starting("text")))
    return make_pipeline(columns, model)


def _starting(prefix):
    return lambda table: [name for name in table if name.startswith(prefix)]


@dataclass(frozen=True)
class Workload:
    """`make(dtype, size)` gives the estimator, and `data(dtype, *shape)` its rows. Each pair is (small, large)."""

    make: object
    sizes: tuple
    data: object = numbers
    shapes: tuple = ((2000, 20, 2), (10_000, 50, 3))
    trees: bool = False

    def fit(self, dtype, large):
        """The fitted estimator, its training rows, and rows that it has not seen."""
        X, y = self.data(dtype, *self.shapes[large])
        train = X[:-TEST_ROWS]
        return self.make(dtype, self.sizes[large]).fit(train, y[:-TEST_ROWS]), train, X[-TEST_ROWS:]


Mixed = partial(Workload, data=mixed, shapes=((3000, 6, 40), (10_000, 20, 1000)))
Trees = partial(Workload, trees=True)
Stored = partial(Workload, shapes=((500, 10, 2), (3000, 30, 3)))

WORKLOADS = {
    "scaler + PCA + logistic": Workload(
        lambda _, n: make_pipeline(StandardScaler(), PCA(n, random_state=0), LogisticRegression()), (10, 25)
    ),
    "one-hot + logistic": Mixed(lambda dtype, _: encoded(dtype, LogisticRegression()), (0, 0)),
    "one-hot + gradient boosting": Mixed(
        lambda dtype, n: encoded(dtype, GradientBoostingClassifier(n_estimators=n, random_state=0)),
        (100, 400),
        trees=True,
    ),
    "random forest": Trees(lambda _, n: RandomForestClassifier(n, random_state=0), (100, 200)),
    "HistGradientBoosting": Trees(
        lambda _, n: HistGradientBoostingClassifier(max_iter=n, early_stopping=False), (100, 400)
    ),
    "LightGBM": Trees(lambda _, n: LGBMClassifier(n_estimators=n, n_jobs=1, verbose=-1), (100, 400)),
    "XGBoost": Trees(lambda _, n: XGBClassifier(n_estimators=n, n_jobs=1), (100, 400)),
    "TF-IDF + logistic": Workload(
        lambda dtype, n: make_pipeline(TfidfVectorizer(max_features=n, dtype=dtype), LogisticRegression()),
        (2000, 20_000),
        documents,
        ((1000, 3000), (10_000, 30_000)),
    ),
    "SVC": Stored(lambda *_: SVC(), (0, 0)),
    "k-neighbours": Stored(lambda _, n: KNeighborsClassifier(n), (5, 10)),
    "MLP": Workload(lambda _, n: MLPClassifier(n, max_iter=10, random_state=0), ((32,), (128, 64))),
    "k-means": Workload(lambda _, n: KMeans(n, n_init=1, random_state=0), (8, 64)),
    "polynomial + ridge": Stored(lambda _, n: make_pipeline(PolynomialFeatures(n), Ridge()), (2, 2)),
    "Gaussian naive Bayes": Workload(lambda *_: GaussianNB(), (0, 0)),
}
