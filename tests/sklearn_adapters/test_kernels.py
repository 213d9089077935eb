"""Support vector machines, kernel ridge, Gaussian processes, kernel PCA and kernel approximations."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import kernel_approximation as approximations
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import chi2_kernel, kernel_metrics, laplacian_kernel
from sklearn.semi_supervised import LabelPropagation, LabelSpreading
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

import onnxctx
from agreement import assert_exact, run
from predictors import data, exact, fitted, named, thinned

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::RuntimeWarning")
DTYPES = [np.float32, np.float64]
LIBSVM = ["rbf", "linear", "poly", "sigmoid"]
COMPOSED = [
    None,
    2.0 * kernels.RBF([1, 2, 3, 1, 2]) + kernels.WhiteKernel(0.1),
    *(kernels.Matern(1.5, nu=nu) for nu in (0.5, 1.5, 2.5, 3.5, np.inf)),
    kernels.RationalQuadratic(1.2, 0.7) * kernels.DotProduct(0.5) ** 2 + 0.3,
    kernels.ExpSineSquared(2.0, 30.0) + kernels.WhiteKernel(),
    kernels.ConstantKernel(2.0) + kernels.WhiteKernel(),
    *(kernels.PairwiseKernel(0.3, metric=name) for name in ("laplacian", "poly", "cosine")),
]


@pytest.mark.parametrize(("classes", "dtype"), [(2, np.float64), (3, np.float32), (5, np.float64)])
@pytest.mark.parametrize("kernel", LIBSVM)
def test_support_vector_classifiers(kernel, classes, dtype):
    exact(SVC(kernel=kernel, coef0=0.2, probability=True), *data(dtype=dtype), classes=classes)


@pytest.mark.parametrize(
    "model",
    [
        *(NuSVC(nu=0.3), NuSVR(), SVR(kernel="poly", degree=5, gamma=0.1), SVR(kernel="linear"), SVR(epsilon=100)),
        *(OneClassSVM(), OneClassSVM(kernel="linear"), SVC(decision_function_shape="ovo"), SVC(break_ties=True)),
        *(SVC(kernel="poly", degree=0), SVC(kernel="linear", probability=True), SVC(gamma=3000.0)),
        *(KernelRidge(), KernelRidge(kernel="rbf"), KernelPCA(3, kernel="cosine"), KernelPCA(2)),
        *(approximations.Nystroem(n_components=9), approximations.RBFSampler(n_components=7)),
        *(approximations.AdditiveChi2Sampler(), approximations.PolynomialCountSketch(n_components=7, coef0=1)),
    ],
    ids=named,
)
@pytest.mark.parametrize("form", [np.asarray, thinned])
def test_dense_and_sparse(model, form):
    X, y = data()
    exact(model, form(X), y)


@pytest.mark.parametrize(("classes", "kernel"), [(13, "rbf"), (25, "linear"), (34, "rbf")])
def test_many_classes(classes, kernel):
    exact(SVC(kernel=kernel, probability=True), *data(400), classes=classes)


@given(st.integers(0, 2**16), st.sampled_from([0, 1e4, 1e6]), st.sampled_from([0.01, 1, 100]))
def test_a_radial_kernel_keeps_its_digits(seed, offset, gamma):
    exact(SVR(gamma=gamma), *data(40, 6, offset=offset, seed=seed), verify=False)


@pytest.mark.parametrize("rows", [255, 256, 257, 1000])
def test_chunks_join_up(rows):
    model, _ = fitted(KernelRidge(kernel="rbf"), *data(342))
    X = data(rows, seed=1)[0]
    assert_exact(model, X[:2], X)


@pytest.mark.parametrize("model", [SVR(), SVR(kernel="poly"), KernelRidge(kernel="laplacian")], ids=named)
def test_wide_sparse_rows_stay_sparse(model):
    X = scipy.sparse.random_array((200, 10_000), density=0.002, format="csr", rng=0)
    assert exact(model, X, data(200)[1]).ByteSize() < 500_000


def test_wide_sparse_rows_with_a_column_far_from_the_origin():
    times, y = data(200, 1, offset=1e6)
    X = scipy.sparse.hstack([scipy.sparse.random_array((200, 10_000), density=0.002, rng=0), times], format="csr")
    exact(SVR(gamma=0.1), X, y, verify=False)


@pytest.mark.parametrize(
    "model",
    [
        *(SVC(kernel="precomputed", probability=True), SVR(kernel="precomputed"), OneClassSVM(kernel="precomputed")),
        *(KernelRidge(kernel="precomputed"), KernelPCA(2, kernel="precomputed")),
    ],
    ids=named,
)
def test_precomputed_kernels(model):
    X, y = data()
    exact(model, laplacian_kernel(X, X[:90]), y)


@pytest.mark.parametrize("kernel", [chi2_kernel, partial(laplacian_kernel, gamma=2), kernels.Matern()], ids=named)
def test_kernels_of_scikit_learn_as_functions(kernel):
    exact(SVC(kernel=kernel), *data())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kernel", kernel_metrics())
def test_named_kernels(kernel, dtype):
    X, y = data(dtype=dtype)
    exact(KernelRidge(alpha=30, kernel=kernel, gamma=0.1, degree=2.5), X, np.column_stack([y, -y]).astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "model",
    [
        *(KernelPCA(3, kernel="rbf"), KernelPCA(3, kernel="poly"), approximations.Nystroem("chi2", n_components=5)),
        *(approximations.RBFSampler(gamma="scale"), approximations.SkewedChi2Sampler(n_components=6)),
        approximations.AdditiveChi2Sampler(sample_steps=4, sample_interval=0.3),
        *(
            approximations.PolynomialCountSketch(degree=d, n_components=n)
            for d, n in ((1, 5), (3, 100), (2, 1), (2, 1025))
        ),
    ],
    ids=named,
)
def test_transformers(model, dtype):
    exact(model, data(dtype=dtype)[0])


@pytest.mark.parametrize("kernel", COMPOSED, ids=named)
def test_gaussian_processes(kernel):
    X, y = data(60)
    exact(GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None, normalize_y=True), X, y)
    exact(GaussianProcessClassifier(kernel, optimizer=None), X, y, classes=2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gaussian_processes_with_several_outputs(dtype):
    X, y = data(60, dtype=dtype)
    exact(GaussianProcessRegressor(alpha=0.1, normalize_y=True), X, np.column_stack([y, 5 + y * y]))
    exact(GaussianProcessClassifier(), X, y)
    exact(GaussianProcessClassifier(multi_class="one_vs_one"), X, y, methods=["predict"])
    assert_exact(GaussianProcessRegressor(n_targets=2), X, X)


def test_gaussian_process_far_from_the_origin():
    exact(GaussianProcessRegressor(kernels.Matern(2.0) + kernels.RBF(0.7), alpha=0.1), *data(60, offset=1.7e9))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "model", [LabelPropagation(gamma=2), LabelSpreading(gamma=2), LabelSpreading("knn")], ids=named
)
def test_label_propagation(model, dtype):
    X, y = data(dtype=dtype)
    labels = np.where(np.arange(len(y)) % 3, np.digitize(y, np.quantile(y, [0.3, 0.6])), -1)
    X[-1] += 100  # every weight underflows
    exact(model, X, labels)


@pytest.mark.parametrize(
    "model",
    [KernelRidge(kernel="chi2", gamma=1), approximations.AdditiveChi2Sampler(), approximations.SkewedChi2Sampler()],
)
def test_rows_that_a_kernel_rejects_fail_the_run(model):
    model, X = fitted(model, *data())
    with pytest.raises(Exception, match="got a"):
        run(onnxctx.to_onnx(model, X), -X)


class Flat(kernels.RBF):
    def __call__(self, X, Y=None, eval_gradient=False):
        return super().__call__(X, Y) ** 0.5


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KernelRidge(kernel=lambda a, b: a @ b), "given as a function"),
        (GaussianProcessRegressor(kernels.Matern(nu=1.0), optimizer=None), "Bessel"),
        (GaussianProcessRegressor(Flat(), optimizer=None), "kernel Flat"),
        (GaussianProcessClassifier(multi_class="one_vs_one"), "no probabilities"),
        (SVC(break_ties=True, decision_function_shape="ovo"), "break_ties"),
    ],
    ids=named,
)
def test_refusals(model, reason):
    with pytest.raises(onnxctx.UnsupportedError, match=reason):
        onnxctx.to_onnx(*fitted(model, *data(30)), verify=False)
