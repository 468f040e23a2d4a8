"""Older opsets and corner cases, which ONNX's node tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, parser

import lamina
from single_node import case, check, run_oracle

RANDOM = np.random.default_rng(3)
INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)


def floats(*shape, dtype=np.float32):
    return np.asarray(RANDOM.standard_normal(shape) * 3, dtype)


def integers(*shape, low=-9, high=10, dtype=np.int64):
    return np.asarray(RANDOM.integers(low, high, shape), dtype)


def bools(*shape):
    return np.asarray(RANDOM.random(shape) < 0.5)


def longs(*values):
    return np.array(values, np.int64)


def scalar(value, dtype=np.int64):
    return np.array(value, dtype)


OLDER_OPSETS = [
    case("Clip", 7, floats(3, 4), min=-1.0, max=0.5),
    case("Clip", 10, floats(5), max=0.0),
    case("Dropout", 7, floats(2, 3), ratio=0.3),
    case("Gemm", 7, floats(2, 3), floats(4, 3), floats(4), transB=1, beta=0.5),
    case("Softmax", 7, floats(2, 3, 4)),
    case("LogSoftmax", 11, floats(2, 3, 4), axis=-2),
    case("Hardmax", 11, floats(2, 3, 4)),
    case("Pad", 7, floats(2, 3), pads=[1, 0, 0, 2], value=1.5),
    case("Pad", 10, floats(1, 2, 4, 4), pads=[0, 0, 1, 2, 0, 0, 3, 1], mode="reflect"),
    case("Slice", 9, floats(4, 5), starts=[1, -4], ends=[1000, -1]),
    case("Slice", 9, floats(4, 5), starts=[2], ends=[4], axes=[1]),
    case("Split", 7, floats(2, 7), outputs=2, axis=1, split=[3, 4]),
    case("Split", 11, floats(6, 2), outputs=3),
    case("Squeeze", 7, floats(1, 3, 1), axes=[2]),
    case("Squeeze", 11, floats(1, 3, 1)),
    case("Unsqueeze", 11, floats(3, 2), axes=[-1, 0]),
    case("ReduceSum", 11, floats(2, 3, 4), axes=[-1, 0], keepdims=0),
    case("ReduceMean", 17, floats(2, 3, 4), axes=[1]),
    case("ReduceMax", 7, floats(2, 3), keepdims=0),
    case("TopK", 9, floats(3, 6), outputs=2, k=2),
    case("TopK", 10, floats(6, 3), longs(4), outputs=2, axis=0),
    case("Scatter", 9, floats(3, 2), longs([2, 0]), floats(1, 2)),
    case("OneHot", 9, longs(0, 2, 5), scalar(4), floats(2), axis=0),
    case("DepthToSpace", 7, floats(2, 8, 2, 3), blocksize=2),
    case("DFT", 17, floats(2, 12, 3, 1)),
    case("Upsample", 7, floats(1, 2, 3, 3), scales=[1.0, 1.0, 2.0, 3.0]),
    case("Upsample", 9, floats(1, 2, 3, 3), np.float32([1, 1, 2, 2]), mode="linear"),
    case("Resize", 10, floats(1, 2, 4, 6), np.float32([1, 1, 0.5, 1.5])),
    case("PRelu", 7, floats(2, 3, 2, 2), floats(3, 1, 1)),
    case("Max", 8, floats(2, 1), floats(3), floats()),
]

EMPTY_TENSORS = [
    case("Add", 14, floats(0, 3), floats(1, 3)),
    case("ArgMax", 13, floats(0, 3), axis=1),
    case("Cast", 13, floats(2, 0), to=TensorProto.INT32),
    case("Compress", 11, floats(3, 2), np.zeros(3, bool), axis=0),
    case("Concat", 13, floats(2, 0), floats(2, 3), floats(2, 0), axis=1),
    case("Concat", 13, floats(0, 4), floats(0, 4), axis=0),
    case("ConstantOfShape", 20, longs(2, 0)),
    case("Conv", 11, floats(0, 2, 4, 4), floats(3, 2, 3, 3)),
    case("CumSum", 14, floats(0, 2), scalar(0)),
    case("Expand", 13, floats(1, 3), longs(0, 1)),
    case("Flatten", 13, floats(0, 3, 2), axis=2),
    case("Gather", 13, floats(4, 3), longs()),
    case("Gather", 13, floats(0, 3), longs(2), axis=1),
    case("GatherND", 13, floats(4, 3), integers(0, 2)),
    case("Gemm", 13, floats(0, 3), floats(3, 2), floats(2)),
    case("MatMul", 13, floats(2, 0), floats(0, 3)),
    case("NonZero", 13, np.zeros((2, 3), np.float32)),
    case("NonZero", 13, floats(0, 3)),
    case("NonMaxSuppression", 11, floats(1, 0, 4), floats(1, 2, 0), longs(5)),
    case("Pad", 13, floats(0, 2), longs(1, 0, 1, 1)),
    case("Range", 11, scalar(3), scalar(3), scalar(1)),
    case("ReduceMax", 18, floats(2, 0), longs(1)),
    case("ReduceProd", 18, floats(0, 2), longs(0)),
    case("ReduceSum", 13, floats(2, 0, 3), longs(1), keepdims=0),
    case("Reshape", 14, floats(0, 6), longs(-1, 2, 3)),
    case("ScatterND", 16, floats(3, 2), integers(0, 1), floats(0, 2)),
    case("Shape", 15, floats(2, 0)),
    case("Slice", 13, floats(4, 3), longs(3), longs(1)),
    case("Softmax", 13, floats(0, 4)),
    case("Split", 13, floats(3, 2), longs(0, 3, 0), outputs=3),
    case("Tile", 13, floats(2, 3), longs(0, 2)),
    case("TopK", 11, floats(2, 3), longs(0), outputs=2),
    case("Transpose", 13, floats(0, 3, 2)),
    case("Unique", 11, floats(0), outputs=4),
    case("Where", 16, bools(0), floats(), floats(2, 1)),
]

SCALARS_AND_OMISSIONS = [
    case("Add", 14, floats(), floats()),
    case("Clip", 13, floats(6), None, scalar(1, np.float32)),
    case("Clip", 13, floats(6), scalar(2, np.float32), scalar(1, np.float32)),
    case("ConstantOfShape", 20, longs()),
    case("Dropout", 13, floats(3), outputs=2),
    case("Expand", 13, floats(), longs(2, 3)),
    case("Expand", 13, floats(2, 3), longs()),
    case("Flatten", 13, floats(2, 3), axis=2),
    case("Gather", 13, longs(4, 5, 6), scalar(-1)),
    case("NonZero", 13, scalar(2)),
    case("NonZero", 13, scalar(0)),
    case("Pad", 18, floats(2, 3), longs(1, 2), None, longs(-1)),
    case("ReduceSum", 13, floats()),
    case("ReduceSum", 13, floats(2, 3), longs()),
    case("ReduceMean", 18, floats(2, 3), longs(), noop_with_empty_axes=1),
    case("Reshape", 14, floats(1, 1), longs()),
    case("Shape", 15, floats()),
    case("Size", 13, floats()),
    case("Slice", 13, floats(6, 2), longs(-1), longs(INT64_MIN), None, longs(-2)),
    case("Transpose", 13, floats()),
    case("Unsqueeze", 13, floats(), longs(0)),
    case("Where", 16, bools(), longs(1, 2), scalar(7)),
]

TYPES_AND_EXTREMES = [
    case("Add", 14, longs(2**62 + 1, -(2**62) - 1), longs(2, -2)),
    case("Cast", 13, np.float32([-2.7, -0.2, 0.9, 300.5]), to=TensorProto.INT64),
    case("Cast", 13, np.float32([0, -0.0, 0.1, np.nan]), to=TensorProto.BOOL),
    case("Cast", 13, longs(200, -129, 2**40 + 3), to=TensorProto.INT8),
    case("Cast", 13, np.float32([65519, 65520, 1e-7, 2049]), to=TensorProto.FLOAT16),
    case("Clip", 13, longs(INT64_MAX - 2, INT64_MAX), None, scalar(INT64_MAX - 1)),
    case("CumSum", 14, integers(2, 300), scalar(-1, np.int32), exclusive=1, reverse=1),
    case("Div", 14, longs(-7, 7, -7), longs(2, -2, -2)),
    case("Equal", 13, longs(2**53 + 1, 5), longs(2**53, 5)),
    case("Less", 13, np.uint64([2**63, 1]), np.uint64([1, 2**63])),
    case("Max", 13, np.float32([np.nan, 1]), np.float32([1, np.nan])),
    case("Mul", 14, floats(2, 200, dtype=np.float16), floats(200, dtype=np.float16)),
    case("Pow", 15, longs(2, -3, 10), longs(10, 3, 0)),
    case("Range", 11, *(scalar(value, np.float32) for value in (0, 1, 0.1))),
    case("Range", 11, scalar(10), scalar(-3), scalar(-4)),
    case("ReduceLogSumExp", 18, np.float32([[1000, 1001], [-1000, -1001]]), longs(1)),
    case("ReduceMean", 18, integers(3, 5, dtype=np.int32), longs(1)),
    case("Sigmoid", 13, np.float32([-200, 200, np.inf, -np.inf])),
    case("Softplus", 7, np.float32([-200, 0, 200])),
    case("Split", 13, floats(30, 2), np.ones(30, np.int64), outputs=30),
    case("TopK", 11, integers(2, 300, low=0, high=5), longs(150), outputs=2, largest=0),
    case("Unique", 11, integers(40, 2, low=0, high=3), outputs=4, axis=0, sorted=0),
]


@pytest.mark.parametrize(
    "node", OLDER_OPSETS + EMPTY_TENSORS + SCALARS_AND_OMISSIONS + TYPES_AND_EXTREMES, ids=str
)
def test_agrees_with_onnx_runtime(node):
    check(node, run_oracle(node))


def random_shape(rng):
    return tuple(int(dim) for dim in rng.integers(1, 6, rng.integers(1, 5)))


def random_axes(rng, rank):
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return axes - rank * rng.integers(0, 2, len(axes))


def random_slice(rng, x):
    axes = random_axes(rng, x.ndim)
    starts = rng.choice([*range(-7, 8), INT64_MAX, INT64_MIN], len(axes))
    ends = rng.choice([*range(-7, 8), 2**62, INT64_MIN], len(axes))
    return case("Slice", 13, x, starts, ends, axes, rng.choice([-9, -2, -1, 1, 1, 2, 9], len(axes)))


def random_pad(rng, x):
    mode = str(rng.choice(["constant", "edge", "reflect", "wrap"]))
    pads = np.concatenate([rng.integers(0, x.shape), rng.integers(0, x.shape)])
    if mode == "constant":
        pads -= np.tile(x.shape, 2) // 3
    return case("Pad", 19, x, pads, mode=mode)


def random_reduce(rng, x):
    op = "Reduce" + rng.choice(["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"])
    return case(op, 18, x, random_axes(rng, x.ndim), keepdims=int(rng.integers(2)))


def random_broadcast(rng, x):
    shape = [dim if dim > 1 else 3 for dim in x.shape][rng.integers(x.ndim + 1) :]
    other = rng.standard_normal([rng.choice([dim, 1]) for dim in shape]).astype(np.float32)
    return case(str(rng.choice(["Sub", "Div", "Min", "Less", "Mean"])), 14, x, other)


def random_tile(rng, x):
    return case("Tile", 13, x, rng.integers(1, 4, x.ndim))


def random_transpose(rng, x):
    return case("Transpose", 13, x, perm=rng.permutation(x.ndim).tolist())


def random_gather(rng, x):
    axis = int(rng.integers(-x.ndim, x.ndim))
    shape = rng.integers(1, np.add(x.shape, 1))
    indices = rng.integers(-x.shape[axis], x.shape[axis], shape)
    return case(str(rng.choice(["Gather", "GatherElements"])), 13, x, indices, axis=axis)


def random_scatter(rng, x):
    depth = rng.integers(1, x.ndim + 1)
    indices = rng.integers(0, x.shape[:depth], (3, depth))
    updates = rng.standard_normal((3, *x.shape[depth:])).astype(np.float32)
    return case("ScatterND", 18, x, indices, updates, reduction=str(rng.choice(["add", "max"])))


def random_fourier(rng, x):
    length = scalar(rng.integers(1, 40))
    axis = scalar(1 + rng.integers(x.ndim))
    return case(
        "DFT", 20, np.stack([x, -x / 2], -1)[None], length, axis, inverse=int(rng.integers(2))
    )


@pytest.mark.parametrize(
    "make",
    [
        random_slice,
        random_pad,
        random_reduce,
        random_broadcast,
        random_tile,
        random_transpose,
        random_gather,
        random_scatter,
        random_fourier,
    ],
)
def test_random_cases_agree_with_onnx_runtime(make):
    rng = np.random.default_rng(5)
    for _ in range(40):
        node = make(rng, rng.standard_normal(random_shape(rng)).astype(np.float32))
        check(node, run_oracle(node))


def test_stft_of_speech_frames_agrees_with_numpy():
    """At this length, which is no power of two, ONNX Runtime is too inexact to judge."""
    signal, window = floats(2, 900, 1), floats(400)
    frames = np.stack([signal[:, start : start + 400, 0] for start in range(0, 501, 160)], 1)
    spectrum = np.fft.rfft(frames.astype(np.float64) * window)
    expected = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    check(case("STFT", 17, signal, scalar(160), window, scalar(400)), [expected])


def test_scan_of_opset_8_walks_each_batch():
    body = parser.parse_graph(
        "step (sum, x) => (next, seen) { next = Add(sum, x) seen = Neg(next) }"
    )
    start, x = floats(2, 4), floats(2, 3, 4)
    sums = start[:, None] + np.cumsum(x[:, ::-1], axis=1)
    node = case("Scan", 8, None, start, x, outputs=2, body=body, num_scan_inputs=1, directions=[1])
    check(node, [sums[:, -1], -sums])


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float32])
@pytest.mark.parametrize("bounds", [(0, 20, 1), (5, 300, 3), (40, -61, -2), (0, 64, 1)])
def test_a_long_range_counts_evenly(dtype, bounds):
    operands = [np.array(bound, dtype) for bound in bounds]
    check(case("Range", 11, *operands), [np.arange(*bounds, dtype=dtype)])


def test_opsets_before_7_run_where_the_meaning_is_unchanged():
    x, row = floats(3, 3), floats(3)
    check(case("Add", 1, x, row, broadcast=1, consumed_inputs=[0, 0]), [x + row])
    with pytest.raises(lamina.UnsupportedError, match="its form in opset 6"):
        lamina.build(case("Dropout", 6, x).model(1)[0])


def test_opsets_before_7_broadcast_along_a_given_axis():
    x, row, plane = floats(3, 3, 3, 3), floats(3), floats(3, 3)
    check(case("Add", 6, x, row, broadcast=1, axis=0), [x + row[:, None, None, None]])
    check(case("Mul", 6, x, plane, broadcast=1, axis=1), [x * plane[:, :, None]])
    check(case("Less", 1, x, plane, broadcast=1, axis=2), [x < plane])
    check(case("PRelu", 6, x, row), [np.where(x < 0, x * row[:, None, None], x)])
    check(case("PRelu", 6, row, row), [np.where(row < 0, row * row, row)])


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
def test_pads_longer_than_the_axis_repeat_as_in_numpy(mode):
    x = floats(1, 3, 2)
    node = case("Pad", 19, x, longs(2, 7, 0, 1, 4, 5), mode=mode)
    check(node, [np.pad(x, [(2, 1), (7, 4), (0, 5)], mode)])


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (case("Gather", 13, floats(3, 2), longs(3)), "index 3"),
        (case("Gather", 13, floats(3, 2), longs(INT64_MIN), axis=1), "index -9223"),
        (case("Gather", 13, floats(0, 2), longs(0)), "index 0"),
        (case("GatherElements", 13, floats(3), np.int32([-4])), "index -4"),
        (case("GatherND", 13, floats(3, 2), longs([1, 2])), "index 2"),
        (case("ScatterElements", 18, floats(3), longs(3), floats(1)), "index 3"),
        (case("ScatterND", 18, floats(3), longs([-4]), floats(1)), "index -4"),
        (case("TensorScatter", 24, floats(1, 4, 2), floats(1, 2, 2), longs(3)), "index 3"),
        (case("ReverseSequence", 10, floats(3, 1), longs(4)), "length 4"),
        (case("NegativeLogLikelihoodLoss", 13, floats(1, 3), longs(3)), "label 3"),
        (case("Div", 14, longs(1), longs(0)), "divided by zero"),
        (case("Reshape", 14, floats(2, 3), longs(4, -1)), r"2x3 cannot be reshaped to \[4, -1\]"),
        (case("TopK", 11, floats(3), longs(4), outputs=2), "k is 4"),
    ],
    ids=str,
)
def test_bad_values_are_named(node, words):
    for model, feed in node.forms():
        with pytest.raises(lamina.InvalidError, match=words):
            lamina.backend.run_model(model, feed)


@pytest.mark.parametrize("target", ["n, rest", "rest, n", "n, n", "n, three, rest", "m, n"])
@pytest.mark.parametrize("source", ["x", "kept"])
@pytest.mark.parametrize("count", [0, 2])
def test_a_size_that_is_zero_at_run_time_copies_a_dimension(source, target, count):
    model = parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 18]>
        g (float[4, 6] x, bool[6] keep) => (y, size)
        <int64[1] rest = {{-1}}, int64[1] three = {{3}}> {{
            kept = Compress<axis = 1>(x, keep)
            m = Shape<end = 1>({source})
            n = Shape<start = 1>(kept)
            target = Concat<axis = 0>({target})
            shaped = Reshape({source}, target)
            y = Neg(shaped)
            size = Shape(shaped)
        }}"""
    )
    feed = {"x": floats(4, 6), "keep": np.arange(6) < count}
    x = feed["x"] if source == "x" else feed["x"][:, :count]
    sizes = [{"n": count, "m": 4, "three": 3, "rest": -1}[name] for name in target.split(", ")]
    sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    try:
        expected = -x.reshape(sizes)
    except ValueError:
        return  # The model is not valid for these inputs.
    y, size = lamina.backend.run_model(model, feed)
    np.testing.assert_array_equal(y, expected, strict=True)
    assert tuple(size) == expected.shape
