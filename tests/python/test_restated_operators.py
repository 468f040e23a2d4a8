"""Rare forms of operators run on tuned kernels, and give what ONNX Runtime gives."""

import json

import numpy as np
import pytest

import lamina
from single_node import case, check, run_oracle

RANDOM = np.random.default_rng(0)


def reals(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def codes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def ints(*values):
    return np.int64(values)


X, VOLUME = reals(2, 3, 4, 5), reals(2, 3, 5, 6, 7)
HOLLOW = X * np.float32([0, 1, 1, 1])[:, None]
MASKED = np.where(HOLLOW == 0, -np.inf, X).astype(np.float32)
WINDOW = {"kernel_shape": [2, 3, 2], "strides": [2, 1, 2], "pads": [1, 0, 1, 0, 2, 1]}
FOLDS = ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
HIGHEST = np.full((3, 1100), 255, np.uint8)

CASES = [
    *(case("Reduce" + fold, 18, X, ints(0, 2), keepdims=0) for fold in FOLDS),
    case("ReduceLogSum", 18, abs(X), ints(-1, 1)),
    case("ReduceLogSumExp", 18, X * 100, ints(3)),
    case("ReduceSum", 11, codes("i2", 3, 4, 5).astype("i8"), axes=[0, 2]),
    case("ArgMin", 13, HOLLOW, axis=3, keepdims=0),
    case("ArgMax", 13, codes("u1", 4, 90), axis=1),
    case("Hardmax", 13, HOLLOW, axis=1),
    case("Mean", 13, X, reals(5), reals(4, 1)),
    case("Pow", 15, codes("i2", 9).astype("i4"), np.array(2)),
    case("LayerNormalization", 17, X, reals(4, 5), reals(4, 5), axis=2),
    case("LayerNormalization", 17, X, reals(5), reals(5), outputs=3),
    case("LayerNormalization", 17, X, reals(2, 1, 1, 5), reals(2, 1, 1, 5)),
    case("RMSNormalization", 23, X, reals(1, 1, 1, 5)),
    case("RMSNormalization", 23, X, reals(5), axis=-2),
    case("MeanVarianceNormalization", 13, X),
    case("LpNormalization", 22, HOLLOW),
    case("LpNormalization", 22, HOLLOW, p=1, axis=1),
    case("Conv", 22, X, reals(6, 1, 3, 2), reals(6), group=3, pads=[1, 0, 1, 1]),
    case("Conv", 22, X[:, :, 0], reals(9, 1, 2), group=3, strides=[2]),
    case("Conv", 22, VOLUME, reals(3, 1, 2, 3, 2), reals(3), group=3, **WINDOW),
    case("Conv", 22, VOLUME, reals(3, 1, 2, 1, 3), group=3, dilations=[3, 1, 2]),
    case("Einsum", 12, X, equation="abcd->db"),
    case("Einsum", 12, X, reals(5, 6), equation="...cd,de->...e"),
    case("Einsum", 12, reals(3, 4), reals(5, 6), reals(4, 5), equation="ij,kl,jk->li"),
    case(
        "MatMulInteger",
        10,
        codes("u1", 2, 3, 600),
        codes("u1", 600, 5),
        np.array(7, "u1"),
        codes("u1", 5),
    ),
    case("MatMulInteger", 10, HIGHEST, HIGHEST.T.copy()),
    case(
        "ConvInteger",
        10,
        codes("u1", 1, 40, 5, 5),
        codes("u1", 4, 40, 3, 3),
        np.array(9, "u1"),
        pads=[1] * 4,
    ),
    case("MaxPool", 19, VOLUME, dilations=[1, 2, 1], **WINDOW),
    case("MaxPool", 19, VOLUME, kernel_shape=[2, 2, 2], strides=[2, 2, 2], ceil_mode=1),
    case("AveragePool", 19, VOLUME, **WINDOW),
    case("AveragePool", 19, VOLUME, count_include_pad=1, **WINDOW),
    case("AveragePool", 19, VOLUME, kernel_shape=[3, 2, 2], auto_pad="SAME_LOWER"),
    case("LpPool", 18, VOLUME, **WINDOW),
    case("LpPool", 18, X, kernel_shape=[2, 2], p=1),
    case("GlobalLpPool", 18, X),
    case("ConvTranspose", 11, VOLUME, reals(3, 2, 2, 3, 2), reals(2), **WINDOW),
    case(
        "ConvTranspose",
        11,
        VOLUME,
        reals(3, 2, 3, 1, 2),
        group=3,
        strides=[2] * 3,
        output_padding=[1] * 3,
    ),
    case("AffineGrid", 20, reals(2, 2, 3), ints(2, 1, 4, 5)),
    case("AffineGrid", 20, reals(2, 3, 4), ints(2, 1, 3, 4, 5), align_corners=1),
    case("DeformConv", 19, X, reals(4, 3, 2, 3), reals(2, 12, 3, 3)),
    case(
        "DeformConv",
        19,
        *(reals(1, 4, 6, 7), reals(6, 2, 2, 2), reals(1, 16, 4, 6), reals(6), reals(1, 8, 4, 6)),
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 1, 1],
    ),
    case("ai.onnx.ml.FeatureVectorizer", 18, reals(3, 2), reals(3, 4), inputdimensions=[2, 4]),
    case("ai.onnx.ml.Imputer", 18, HOLLOW[0, 0], imputed_value_floats=[1.0, 2.0, 3.0, 4.0, 5.0]),
]


def kernels_of(node, runtime_inputs=1, **options):
    model, _ = node.model(runtime_inputs)
    return {row["kernel"] for row in json.loads(lamina.inspect(model, **options).json())["kernels"]}


@pytest.mark.parametrize("node", CASES, ids=str)
def test_a_rare_form_runs_on_tuned_kernels(node):
    check(node, run_oracle(node))
    assert "reference" not in kernels_of(node)


def coded(step, zero_point):
    return np.array(step, "f4"), np.array(zero_point, "u1")


A, B = (codes("u1", 2, 9, 9), *coded(0.02, 120)), (codes("u1", 9, 9), *coded(0.013, 7))


@pytest.mark.parametrize(
    ("node", "kernel"),
    [
        (case("QLinearMatMul", 21, *A, *B, *coded(0.11, 128)), "int8.integers"),
        (
            case("com.microsoft.QLinearWhere", 21, A[0] > 99, *A, *B, *coded(0.031, 90)),
            "int8.lookup",
        ),
    ],
    ids=str,
)
def test_two_quantised_activations_stay_in_integers(node, kernel):
    model, given = node.model(len(node.inputs))
    constants = {name: value for name, value in given.items() if value.ndim == 0}
    library = lamina.build(model, constants=constants)
    module = lamina.GraphModule(library)
    module.run(**{name: value for name, value in given.items() if name not in constants})
    np.testing.assert_allclose(module.get_output(0).astype(int), run_oracle(node)[0], atol=1)
    assert kernel in kernels_of(node, constants=constants, runtime_inputs=len(node.inputs))


def test_an_exact_build_restates_nothing():
    assert kernels_of(case("LpNormalization", 22, X), exact=True) == {"reference"}


def test_the_sum_of_a_masked_row_of_exponentials_is_minus_infinity():
    x = MASKED.copy()
    x[0, 0, 1, 0] = np.inf
    expected = np.log(
        np.exp(x).sum(-1, keepdims=True), where=x[..., :1] > -np.inf, out=x[..., :1].copy()
    )
    check(case("ReduceLogSumExp", 18, x, ints(3)), [expected])


def test_resized_bytes_are_rounded_once():
    picture = codes("u1", 1, 2, 5, 6)
    rest = (None, np.float32([1, 1, 2, 2]))
    [real] = run_oracle(case("Resize", 19, picture.astype("f4"), *rest, mode="linear"))
    node = case("Resize", 19, picture, *rest, mode="linear")
    check(node, [real.round().astype("u1")])
    assert "reference" not in kernels_of(node)


def test_an_integer_quotient_refuses_a_divisor_of_zero():
    model, feed = case("Div", 14, np.int32([4, 4]), np.int32([2, 0])).model(2)
    with pytest.raises(lamina.InvalidError, match="divided by zero"):
        lamina.backend.run_model(model, feed)
