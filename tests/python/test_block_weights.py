"""Weights in blocks stay packed, in every spelling, and give what their widened values give."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import lamina as package
from checking import check_model
from support import assert_close, lamina_error, node, random_array, save_model, value

INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))
RANGES = {INT4: (-8, 8), UINT4: (0, 16), np.int8: (-128, 128), np.uint8: (0, 256)}
TOKENS = np.int64([[3, -1, 40]])


def codes(shape, dtype=np.uint8, seed=1):
    return np.random.default_rng(seed).integers(*RANGES[dtype], shape).astype(dtype)


def scales(*shape):
    return random_array(*shape, seed=2) / np.float32(300)


def microsoft(op, inputs, output, **attributes):
    return node(op, inputs, output, domain="com.microsoft", **attributes)


def nbits(x, name, y, depth, columns, bits=4, block_size=32, **attributes):
    """A MatMulNBits node, and its constants."""
    blocks = -(-depth // block_size)
    weights = {
        name: codes((columns, blocks, block_size * bits // 8), seed=ord(name[0])),
        f"{name}_scales": scales(columns, blocks),
    }
    form = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    return microsoft("MatMulNBits", [x, *weights], y, **form, **attributes), weights


def widened(weights, name, depth, bits=4):
    """The [N, K] matrix of a node from `nbits`, in float64."""
    stored = weights[name]
    values = np.stack([stored & 15, stored >> 4], -1) if bits == 4 else stored
    values = values.reshape(*stored.shape[:2], -1) - 2.0 ** (bits - 1)
    return (values * weights[f"{name}_scales"][..., None]).reshape(len(stored), -1)[:, :depth]


def rounded(x, block_size):
    blocks = x.reshape(*x.shape[:-1], -1, block_size)
    largest = np.abs(blocks).max(-1, keepdims=True)
    return (np.rint(blocks * (np.float32(127) / largest)) * largest / 127).reshape(x.shape)


def save(folder, nodes, weights, x, result=np.float32, declared=None):
    ports = [value("x", declared or x.shape, x.dtype)], [value("y", None, result)]
    path = save_model(folder / "model.onnx", nodes, *ports, weights, opset=21)
    model = onnx.load(path)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return path


def run(model, x, **options):
    module = package.GraphModule(package.build(model, threads=2, **options), threads=2)
    module.run(x=x)
    return np.asarray(module.get_output(0))


def kernels_of(profile):
    return [row["kernel"] for row in profile["rows"]]


def stored_bytes(model, **options):
    return package.build(model, **options).memory().to_dict()["constant_bytes"]


# The weights' shape, the axis of their blocks, the layers that read "w", and their input.
READERS = {
    "matmul": ((200, 96), 0, [node("MatMul", "x w", "y")], random_array(2, 5, 200)),
    "vector": ((200, 96), 0, [node("MatMul", "x w", "y")], random_array(200)),
    "gemm": ((96, 200), 1, [node("Gemm", "x w b", "y", transB=1, beta=2.0)], random_array(3, 200)),
    "gather": ((96, 200), 1, [node("Gather", "w x", "y")], TOKENS),
    "tied": (
        (96, 200),
        1,
        [node("Gather", "w x", "t"), node("Transpose", "w", "u"), node("MatMul", "t u", "y")],
        TOKENS,
    ),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("dtype", "block_size", "shifted"),
    [(INT4, 32, False), (INT4, 64, True), (UINT4, 48, False), (np.int8, 32, True)],
)
def test_dequantized_blocks_stay_packed(tmp_path, reader, dtype, block_size, shifted):
    shape, axis, layers, x = READERS[reader]
    blocks = [-(-size // block_size) if at == axis else size for at, size in enumerate(shape)]
    weights = {"q": codes(shape, dtype), "s": scales(*blocks)}
    if shifted:
        weights["z"] = codes(blocks, dtype, seed=3)
    dequantize = node("DequantizeLinear", list(weights), "w", axis=axis, block_size=block_size)
    bias = {"b": random_array(96)} if reader == "gemm" else {}
    model = save(tmp_path, [dequantize, *layers], weights | bias, x)
    profile = check_model(model, tmp_path, {"x": x}, tolerance=1e-5)
    assert set(kernels_of(profile)) <= {"blocks.float", "blocks.gather"}
    assert stored_bytes(model) <= 1.06 * model.stat().st_size


@pytest.mark.parametrize(
    ("scale_shape", "attributes", "packed"),
    [
        ((), {}, True),
        ((7,), {"axis": 1}, True),
        ((3, 7), {"axis": 0, "block_size": 5}, True),
        ((15,), {"axis": 0}, False),
        ((15, 2), {"axis": 1, "block_size": 4}, False),
    ],
)
def test_every_granularity_of_int4_runs(tmp_path, scale_shape, attributes, packed):
    weights = {
        "q": codes((15, 7), INT4),
        "s": scales(*scale_shape),
        "z": codes(scale_shape, INT4, seed=3),
    }
    nodes = [node("DequantizeLinear", "q s z", "w", **attributes), node("MatMul", "x w", "y")]
    x = random_array(4, 15)
    model = save(tmp_path, nodes, weights, x)
    assert ("blocks.float" in kernels_of(check_model(model, tmp_path, {"x": x}))) == packed


@pytest.mark.parametrize(("dtype", "shifted"), [(INT4, False), (UINT4, False), (UINT4, True)])
def test_a_table_of_four_bits_is_gathered(tmp_path, dtype, shifted):
    weights = {"q": codes((50, 48), dtype), "s": scales(50, 3)}
    if shifted:
        weights["z"] = codes((50, 3), dtype, seed=3)
    gather = microsoft("GatherBlockQuantized", ["q", "x", *list(weights)[1:]], "y", block_size=16)
    model = save(tmp_path, [gather], weights, TOKENS)
    assert kernels_of(check_model(model, tmp_path, {"x": TOKENS})) == ["blocks.gather"]
    with pytest.raises(package.Error, match="index 50 is outside a table of 50 rows"):
        run(model, np.int64([[0, 50, 1]]))


def test_int4_is_refused_where_it_is_not_dequantized(tmp_path):
    nodes = [node("QuantizeLinear", "x s z", "t"), node("DequantizeLinear", "t s z", "y")]
    model = save(tmp_path, nodes, {"s": np.float32(1), "z": codes((), INT4)}, random_array(4))
    message = lamina_error("run", model, status=3)
    assert "'z' is int4, and such a weight can only be dequantised" in message


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_tied_table_is_stored_once_with_half_scales(tmp_path, dtype):
    product, weights = nbits("t", "q", "y", 128, 512, accuracy_level=4)
    weights["q_scales"] = weights["q_scales"].astype(np.float16).astype(dtype)
    nodes = [
        node("Reshape", "q shape", "table"),
        microsoft("GatherBlockQuantized", "table x q_scales", "t", bits=4, block_size=32),
        product,
    ]
    model = save(tmp_path, nodes, weights | {"shape": np.int64([512, 64])}, TOKENS, dtype)
    assert stored_bytes(model) == 512 * 4 * (16 + 2)
    table = widened(weights, "q", 128)
    expected = (table[TOKENS] @ table.T).astype(dtype)
    assert_close(run(model, TOKENS), expected, 1e-2)
    assert_close(run(model, TOKENS, exact=True), expected, 1e-5 if dtype == np.float32 else 2e-3)


def test_padding_gives_way_where_size_is_preferred(tmp_path):
    product, weights = nbits("t", "q", "y", 64, 41, accuracy_level=4)
    gather = microsoft("GatherBlockQuantized", "table x q_scales", "t", bits=4, block_size=32)
    nodes = [node("Reshape", "q shape", "table"), gather, product]
    model = save(tmp_path, nodes, weights | {"shape": np.int64([41, 32])}, TOKENS)
    assert stored_bytes(model) == 48 * 2 * (16 + 4)
    assert stored_bytes(model, prefer="size") == 41 * 2 * (16 + 4)
    np.testing.assert_array_equal(run(model, TOKENS, prefer="size"), run(model, TOKENS))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("level", "exact", "rounds"),
    [(0, False, False), (3, False, False), (4, False, True), (4, True, False)],
)
def test_the_input_is_rounded_only_where_the_model_allows(tmp_path, bits, level, exact, rounds):
    product, weights = nbits("x", "q", "y", 96, 40, bits, accuracy_level=level)
    x = random_array(2, 7, 96)
    model = save(tmp_path, [product], weights, x, declared=["batch", "length", 96])
    expected = (rounded(x, 32) if rounds else x) @ widened(weights, "q", 96, bits).T
    assert_close(run(model, x, exact=exact), expected.astype(np.float32), 1e-5)


def test_equal_blocks_merge_so_that_each_token_has_one_scale(tmp_path):
    product, weights = nbits("x", "q", "y", 384, 32, 8, 128, accuracy_level=4)
    weights["q_scales"] = np.repeat(scales(32, 1), 3, axis=1)
    x = random_array(9, 384)
    model = save(tmp_path, [product], weights, x)
    expected = rounded(x, 384) @ widened(weights, "q", 384, 8).T
    assert_close(run(model, x), expected.astype(np.float32), 1e-5)
    assert stored_bytes(model) == 32 * (384 + 4)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("spoiled", ["input", "scale"])
def test_nans_and_infinities_go_where_they_would_in_float(tmp_path, level, spoiled):
    product, weights = nbits("x", "q", "y", 64, 48, accuracy_level=level)
    x = random_array(10, 64)
    if spoiled == "input":
        x[2, 5], x[7, 40] = np.inf, np.nan
    else:
        weights["q_scales"][::2, 1] = np.inf
    actual = run(save(tmp_path, [product], weights, x), x)
    with np.errstate(invalid="ignore"):
        expected = (x[:, None] * widened(weights, "q", 64)).sum(-1)
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("rows", [1, 13])
def test_a_gated_feed_forward_block_takes_four_calls(tmp_path, rows):
    gate, gate_weights = nbits("n", "g", "gate", 64, 96)
    up, up_weights = nbits("n", "u", "up", 64, 96)
    down, down_weights = nbits("gated", "d", "down", 96, 64)
    nodes = [
        node("SimplifiedLayerNormalization", "x gamma", "n", axis=-1, epsilon=1e-5),
        gate,
        up,
        node("Sigmoid", "gate", "sigmoid"),
        node("Mul", "gate sigmoid", "silu"),
        node("Mul", "silu up", "gated"),
        down,
        node("Add", "down bias", "biased"),
        node("Add", "x biased", "y"),
    ]
    weights = {"gamma": 9 * random_array(64, seed=4), "bias": random_array(64, seed=5)}
    x = random_array(1, rows, 64)
    model = save(tmp_path, nodes, weights | gate_weights | up_weights | down_weights, x)
    profile = check_model(model, tmp_path, {"x": x})
    assert kernels_of(profile)[1:] == ["blocks.float"] * 3
