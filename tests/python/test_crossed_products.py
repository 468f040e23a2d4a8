"""Crossed products add inputs to weights, and must still round as each sum's own terms allow."""

import numpy as np
import pytest

import lamina
from support import node, save_model, value

pytestmark = pytest.mark.filterwarnings("ignore::lamina.Note")

TARGET = "x86-64-v4+adders"
ROWS, DEPTH, COLUMNS = 60, 500, 160


def product(folder, weights, *after, target=TARGET, **options):
    nodes = [node("MatMul", "x w", "sums" if after else "y"), *after]
    ports = [value("x", [ROWS, DEPTH])], [value("y", None)]
    model = save_model(folder / "model.onnx", nodes, *ports, {"w": np.float32(weights)})
    return lamina.build(model, target=target, threads=2, **options)


def kernels(library):
    return [row.kernel for row in lamina.GraphModule(library).profile(runs=1).rows()]


def results(library, x, threads=2):
    module = lamina.GraphModule(library, threads=threads)
    module.run(x=x)
    return np.array(module.get_output(0))


def ordinary(x, w, random):
    return x, w


def positive(x, w, random):
    return np.abs(x) + 3, w


def rows_and_columns_of_any_size(x, w, random):
    return x * 10 ** random.uniform(-25, 25, (ROWS, 1)), w * 10 ** random.uniform(-9, 0, COLUMNS)


def features_in_any_units(x, w, random):
    units = 10 ** random.uniform(-3, 12, DEPTH)
    return x * units, w / units[:, None]


def huge_features_that_are_unused(x, w, random):
    x[:, ::3], w[::3] = 1e30, 0
    return x, w


def huge_features_that_some_columns_ignore(x, w, random):
    x[:, :40], w[:40, :5] = -1e9, 0
    return x, w


def blocks_on_a_diagonal(x, w, random):
    x[:, : DEPTH // 2] *= 1e8
    w[: DEPTH // 2, : COLUMNS // 2] = w[DEPTH // 2 :, COLUMNS // 2 :] = 0
    return x, w


def zeros_and_single_entries(x, w, random):
    x[::2], w[:, 7] = 0, 0
    x[::4, 11] = 1
    return x, w


def near_overflow(x, w, random):
    return x * 5e37, w / 100


@pytest.mark.parametrize(
    "make",
    [
        ordinary,
        positive,
        rows_and_columns_of_any_size,
        features_in_any_units,
        huge_features_that_are_unused,
        huge_features_that_some_columns_ignore,
        blocks_on_a_diagonal,
        zeros_and_single_entries,
        near_overflow,
    ],
)
def test_each_result_is_within_rounding_of_its_own_terms(tmp_path, make):
    random = np.random.default_rng(0)
    x, w = make(random.normal(size=(ROWS, DEPTH)), random.normal(0, 0.05, (DEPTH, COLUMNS)), random)
    x, w = np.float32(x), np.float32(w)
    library = product(tmp_path, w)
    assert kernels(library) == ["matmul.crossed"]

    actual = results(library, x)

    assert np.all(np.abs(actual - np.float64(x) @ w) <= 1e-6 * (np.abs(np.float64(x)) @ np.abs(w)))
    np.testing.assert_array_equal(actual, results(library, x, threads=1))


def rectified(x, w, random):
    return np.maximum(x, 0), w


def a_few_massive_features(x, w, random):
    x[:, 5::100] = 300
    w[5::100, ::2] /= 300
    return x, w


@pytest.mark.parametrize("make", [ordinary, positive, rectified, a_few_massive_features])
def test_a_typical_column_rounds_as_in_the_plain_product(tmp_path, make):
    random = np.random.default_rng(0)
    x, w = make(random.normal(size=(ROWS, DEPTH)), random.normal(0, 0.05, (DEPTH, COLUMNS)), random)
    x, w = np.float32(x), np.float32(w)
    exact = np.float64(x) @ w

    def error(target):
        actual = results(product(tmp_path, w, target=target), x)
        return np.median(np.linalg.norm(actual - exact, axis=0) / np.linalg.norm(exact, axis=0))

    assert error(TARGET) <= 1.25 * error("x86-64-v4")


def test_infinities_and_nans_stay_in_their_rows_and_keep_their_signs(tmp_path):
    random = np.random.default_rng(1)
    x = random.standard_normal((ROWS, DEPTH), np.float32)
    w = random.standard_normal((DEPTH, COLUMNS), np.float32) / 20
    x[3, 2], x[9, 499], x[20, 7], x[21, 6], w[6], w[2, 5] = np.inf, -np.inf, np.nan, np.inf, 0, 0
    with np.errstate(invalid="ignore"):
        expected = (np.float64(x)[:, :, None] * w).sum(axis=1)
    np.testing.assert_allclose(results(product(tmp_path, w), x), expected, atol=1e-5)


def test_sums_that_must_be_exact_are_not_crossed(tmp_path):
    random = np.random.default_rng(2)
    trained = random.normal(0, 0.05, (DEPTH, COLUMNS))
    libraries = [
        product(tmp_path, random.integers(-99, 100, (DEPTH, COLUMNS))),
        product(tmp_path, trained, node("Sign", "sums", "y")),
        product(tmp_path, trained, exact=True),
    ]
    assert [kernels(library)[0] for library in libraries] == ["matmul.packed"] * 3
