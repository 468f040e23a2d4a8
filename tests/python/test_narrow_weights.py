"""Weights stay as small as they came, and give the results that they would give widened."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import lamina as package
from support import assert_close, lamina, node, oracle, random_array, save_model, value

FLOAT = TensorProto.FLOAT
BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def codes(shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(1).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return (1 + np.abs(random_array(*shape, seed=2))) / np.float32(4000)


def along(axis, shape):
    return [size if index == axis else 1 for index, size in enumerate(shape)]


# Each gives the nodes that make "w", and their constants. Scales go along `axis`.
def float16(shape, _axis):
    return [node("Cast", "q", "w", to=FLOAT)], {"q": (random_array(*shape) / 30).astype(np.float16)}


def bfloat16(shape, _axis):
    return [node("Cast", "q", "w", to=FLOAT)], {"q": (random_array(*shape) / 30).astype(BFLOAT16)}


def int8_by_channel(shape, axis):
    weights = {"q": codes(shape), "s": scales(shape[axis])}
    return [node("DequantizeLinear", "q s", "w", axis=axis)], weights


def uint8_by_tensor(shape, _axis):
    weights = {"q": codes(shape, np.uint8), "s": np.float32(3e-4), "z": np.uint8(120)}
    return [node("DequantizeLinear", "q s z", "w")], weights


def spelled_out(shape, axis):
    nodes = [node("Cast", "q", "c", to=FLOAT), node("Sub", "c z", "d"), node("Mul", "s d", "w")]
    return nodes, {"q": codes(shape), "z": np.float32(-3), "s": scales(*along(axis, shape))}


def in_blocks(shape, _axis):
    weights = {"q": codes(shape), "s": scales(shape[0] // 32, *shape[1:])}
    return [node("DequantizeLinear", "q s", "w", axis=0, block_size=32)], weights


CODINGS = [float16, bfloat16, int8_by_channel, uint8_by_tensor, spelled_out, in_blocks]
TOKENS = np.int64([[3, -1, 200]])
NORM = {name: 1 + np.abs(random_array(64, seed=seed)) for seed, name in enumerate("gbmv")}
NORMALIZE = node("BatchNormalization", "t g b m v", "y")

# The weights' shape and axis of channels, the layers, and their input.
LAYERS = {
    "vector_product": ((256, 128), 1, [node("MatMul", "x w", "y")], random_array(1, 256)),
    "product": ((256, 120), 1, [node("MatMul", "x w", "y")], random_array(2, 9, 256)),
    "scales_by_input": ((256, 128), 0, [node("MatMul", "x w", "y")], random_array(9, 256)),
    "gemm": ((128, 256), 0, [node("Gemm", "x w", "y", transB=1, alpha=0.3)], random_array(5, 256)),
    "on_the_left": ((256, 256), 0, [node("MatMul", "w x", "y")], random_array(256, 3)),
    "convolution": (
        (64, 96, 3, 3),
        0,
        [node("Conv", "x w", "t", pads=[1] * 4), NORMALIZE],
        random_array(1, 96, 6, 6),
    ),
    "depthwise": (
        (128, 1, 11, 11),
        0,
        [node("Conv", "x w", "y", group=128)],
        random_array(1, 128, 12, 12),
    ),
    "transposed": (
        (96, 64, 3, 3),
        1,
        [node("ConvTranspose", "x w", "t"), NORMALIZE],
        random_array(1, 96, 3, 3),
    ),
    "table": ((256, 160), 0, [node("Gather", "w x", "y")], TOKENS),
    "table_by_columns": ((256, 160), 1, [node("Gather", "w x", "y")], TOKENS),
    "tied_table": (
        (512, 160),
        0,
        [node("Gather", "w x", "t"), node("Transpose", "w", "u"), node("MatMul", "t u", "y")],
        TOKENS,
    ),
    "added": ((256, 256), 0, [node("Add", "x w", "y")], random_array(256) / 30),
}


def save(folder, nodes, weights, x, result=np.float32, declared=None):
    used = {name for each in nodes for name in each.input}
    weights = {name: array for name, array in weights.items() if name in used}
    ports = [value("x", declared or x.shape, x.dtype)], [value("y", None, result)]
    return save_model(folder / "model.onnx", nodes, *ports, weights, opset=21)


def build_and_check(model, x, tolerance=1e-5, **options):
    """Returns the memory report of a program whose result is right."""
    library = package.build(model, threads=2, **options)
    module = package.GraphModule(library)
    module.run(x=x)
    assert_close(module.get_output(0), oracle(model, {"x": x})["y"], tolerance)
    return library.memory().to_dict()


def assert_no_larger(report, model):
    assert report["constant_bytes"] <= 1.05 * model.stat().st_size


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("layer", LAYERS)
def test_weights_stay_narrow(tmp_path, coding, layer):
    shape, axis, layers, x = LAYERS[layer]
    nodes, weights = coding(shape, axis)
    model = save(tmp_path, nodes + layers, weights | NORM, x)
    assert_no_larger(build_and_check(model, x, prefer="size"), model)
    build_and_check(model, x, executor="vm")


@pytest.mark.parametrize("coding", CODINGS[:-1])
@pytest.mark.parametrize("layer", ["vector_product", "table", "tied_table"])
def test_large_weights_are_never_widened_whole(tmp_path, coding, layer):
    shape, axis, layers, x = LAYERS[layer]
    nodes, weights = coding(shape, axis)
    model = save(tmp_path, nodes + layers, weights, x)
    report = build_and_check(model, x)
    assert_no_larger(report, model)
    assert report["arena_bytes"] < weights["q"].size / 8


@pytest.mark.parametrize("coding", CODINGS)
def test_open_dimensions_keep_weights_narrow(tmp_path, coding):
    shape, axis, layers, x = LAYERS["tied_table"]
    nodes, weights = coding(shape, axis)
    model = save(tmp_path, nodes + layers, weights, x, declared=["batch", "length"])
    library = package.build(model)
    module = package.GraphModule(library)
    for tokens in (x, np.tile(x, (2, 3))):
        module.run(x=tokens)
        assert_close(module.get_output(0), oracle(model, {"x": tokens})["y"], 1e-5)
    library.export_library(tmp_path / "model.lam")
    assert (tmp_path / "model.lam").stat().st_size < 1.2 * model.stat().st_size


@pytest.mark.parametrize("stored", [np.float16, np.int8])
def test_a_float16_model_keeps_one_copy_of_a_tied_table(tmp_path, stored):
    shape, _, nodes, x = LAYERS["tied_table"]
    weights = {"w": (random_array(*shape) / 30).astype(np.float16)}
    if stored == np.int8:
        nodes = [node("DequantizeLinear", "q s", "w", axis=0), *nodes]
        weights = {"q": codes(shape), "s": scales(shape[0]).astype(np.float16)}
    model = save(tmp_path, nodes, weights, x, np.float16)
    assert_no_larger(build_and_check(model, x, tolerance=2e-3), model)


def test_a_model_may_be_bfloat16_throughout(tmp_path):
    x, w = random_array(3, 128).astype(BFLOAT16), (random_array(128, 96) / 30).astype(BFLOAT16)
    expected = np.maximum(np.float32(x) @ np.float32(w), 0)
    nodes = [node("MatMul", "x w", "t"), node("Relu", "t", "y")]
    model = save(tmp_path, nodes, {"w": w}, x, BFLOAT16)
    library = package.build(model)
    assert_no_larger(library.memory().to_dict(), model)
    module = package.GraphModule(library)
    for given in (x, np.float32(x), np.float32(x).tolist()):
        module.run(x=given)
        assert module.get_output(0).dtype == BFLOAT16
        assert_close(np.float32(module.get_output(0)), expected, 2**-8)

    np.save(tmp_path / "x.npy", np.float32(x))
    lamina("run", model, "--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path / "out")
    assert_close(np.load(tmp_path / "out/output_0.npy"), expected, 2**-8)


@pytest.mark.parametrize(("axis", "options"), [(0, {}), (1, {}), (2, {}), (1, {"clip": 0.5})])
def test_a_recurrent_layer_keeps_its_weights_narrow(tmp_path, axis, options):
    nodes, weights = int8_by_channel((2, 1024, 256), axis)
    nodes.append(node("DequantizeLinear", "p s", "r", axis=axis))
    weights["p"] = ~weights["q"]
    nodes.append(node("LSTM", "x w r", "y", hidden_size=256, direction="bidirectional", **options))
    x = random_array(2, 1, 256)
    model = save(tmp_path, nodes, weights, x)
    assert_no_larger(build_and_check(model, x), model)


@pytest.mark.parametrize("scale", [0, 1e-42, 1e36, np.inf, np.nan])
def test_extreme_scales_give_what_widened_weights_do(tmp_path, scale):
    nodes, weights = int8_by_channel((64, 64), 1)
    weights["s"][5] = scale
    x = np.eye(2, 64, dtype=np.float32)
    model = save(tmp_path, [*nodes, node("MatMul", "x w", "y")], weights, x)
    module = package.GraphModule(package.build(model))
    module.run(x=x)
    expected = oracle(model, {"x": x})["y"]
    np.testing.assert_allclose(module.get_output(0), expected, rtol=1e-6, atol=1e-35)


def test_an_exact_build_keeps_the_weights_that_widen_to_the_same_bits(tmp_path):
    nodes, weights = int8_by_channel((128, 128), 1)
    x = np.eye(128, dtype=np.float32)
    model = save(tmp_path, [*nodes, node("MatMul", "x w", "y")], weights, x)
    assert_no_larger(build_and_check(model, x, tolerance=0, exact=True), model)
    nodes += [node("Div", "w s", "v"), node("MatMul", "x v", "y")]
    build_and_check(save(tmp_path, nodes, weights, x), x, tolerance=0, exact=True)


def test_a_budget_on_the_arena_alone_may_widen_the_weights(tmp_path):
    shape, axis, layers, _ = LAYERS["vector_product"]
    x = random_array(9, 256)
    nodes, weights = float16(shape, axis)
    model = save(tmp_path, nodes + layers, weights, x)
    assert_no_larger(build_and_check(model, x, memory_budget=1 << 20), model)
    assert build_and_check(model, x, memory_budget=1024)["arena_bytes"] <= 1024


def test_a_tied_float32_table_is_stored_once(tmp_path):
    shape, _, nodes, x = LAYERS["tied_table"]
    model = save(tmp_path, nodes, {"w": random_array(*shape)}, x)
    assert_no_larger(build_and_check(model, x), model)


@pytest.mark.parametrize("stored", [np.float32, np.float16])
def test_a_table_that_is_stored_by_columns_is_not_transposed_in_every_run(tmp_path, stored):
    weights = random_array(160, 512).astype(stored)
    nodes = [
        node("Cast", "stored", "w", to=1),
        node("Transpose", "w", "u"),
        node("Gather", "u x", "t"),
        node("MatMul", "t w", "y"),
    ]
    model = save(tmp_path, nodes, {"stored": weights}, TOKENS)
    report = build_and_check(model, TOKENS)
    assert_no_larger(report, model)
    assert report["arena_bytes"] < weights.size * 4


@pytest.mark.parametrize("stored", [np.float32, np.float16])
def test_tied_weights_are_not_copied_for_each_scale(tmp_path, stored):
    nodes = [node("Cast", "q", "w", to=FLOAT)]
    for source, scale, target in ("xsa", "ary"):
        nodes += [
            node("MatMul", [source, "w"], source * 2),
            node("Mul", [source * 2, scale], target),
        ]
    weights = {"q": random_array(256, 256).astype(stored), "s": scales(256), "r": -scales(256)}
    x = random_array(2, 256)
    model = save(tmp_path, nodes, weights, x)
    assert_no_larger(build_and_check(model, x), model)


@pytest.mark.parametrize(
    ("grow", "reader"), [("Expand", "Add"), ("Expand", "MatMul"), ("Tile", "Mul")]
)
def test_folding_does_not_make_a_small_constant_large(tmp_path, grow, reader):
    x = random_array(16, 64, 64)
    sizes = np.int64(x.shape if grow == "Expand" else [1, 64, 64])
    nodes = [node(grow, "small sizes", "large"), node(reader, "x large", "y")]
    model = save(tmp_path, nodes, {"small": random_array(16, 1, 1), "sizes": sizes}, x)
    report = build_and_check(model, x)
    assert report["constant_bytes"] <= 256
    assert reader != "Add" or report["arena_bytes"] == 0


@pytest.mark.parametrize("layers", ["pooled", "masked", "shifted"])
def test_derived_constants_never_outgrow_the_models_own(tmp_path, layers):
    x = random_array(1, 16, 8, 64)
    nodes = {
        "pooled": [
            node("Conv", "x w", "c"),
            node("GlobalAveragePool", "c", "p"),
            node("Flatten", "p", "y"),
        ],
        "masked": [node("Tile", "row sizes", "mask"), node("Mul", "x mask", "y")],
        "shifted": [node("Conv", "x w", "c"), node("Add", "c one", "y")],
    }[layers]
    weights = {"w": random_array(16, 16, 1, 1), "one": np.float32(1)}
    weights |= {"row": random_array(1, 64), "sizes": np.int64([8, 1])}
    report = build_and_check(save(tmp_path, nodes, weights, x), x, prefer="size")
    assert report["constant_bytes"] <= report["source_constant_bytes"]
