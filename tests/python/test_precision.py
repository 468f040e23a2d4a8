"""A precision of 16 bits rounds the factors of products, and nothing else."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import lamina as package
from support import assert_close, lamina_json, node, oracle, random_array, save_model, value

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
# Any machine runs such a program, through the portable twin if need be.
ROUNDING = {"precision": "bfloat16", "target": "x86-64-v4+avx512bf16"}

# The layer, the shape of its weights, and that of its input.
LAYERS = {
    "product": (node("MatMul", "x w", "y"), (95, 64), (2, 20, 95)),
    "pointwise": (node("Conv", "x w", "y"), (64, 96, 1, 1), (1, 96, 7, 7)),
    "strided": (node("Conv", "x w", "y", strides=[2, 2]), (48, 32, 3, 3), (1, 32, 15, 15)),
}


def rounded(array):
    return array.astype(BFLOAT16).astype(np.float32)


def save(path, nodes, weights, shape):
    return save_model(path, nodes, [value("x", shape)], [value("y", None)], weights)


def run(model, x, **options):
    module = package.GraphModule(package.build(model, **options))
    module.run(x=x)
    return module


def compute_types(module):
    return {row["compute_dtype"] for row in module.profile(runs=1).to_dict()["rows"]}


@pytest.fixture
def product(tmp_path):
    layer, weights, shape = LAYERS["product"]
    return save(tmp_path / "model.onnx", [layer], {"w": random_array(*weights)}, shape)


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("stored", [np.float32, np.float16, BFLOAT16])
@pytest.mark.parametrize("name", LAYERS)
def test_factors_are_rounded_and_sums_are_not(tmp_path, name, stored, executor):
    layer, weights, shape = LAYERS[name]
    x, w = random_array(*shape), random_array(*weights, seed=1).astype(stored)
    nodes = [node("Cast", "q", "w", to=TensorProto.FLOAT), layer]
    model = save(tmp_path / "model.onnx", nodes, {"q": w}, shape)
    twin = save(tmp_path / "twin.onnx", [layer], {"w": rounded(w.astype(np.float32))}, shape)
    module = run(model, x, executor=executor, **ROUNDING)
    assert_close(module.get_output(0), oracle(twin, {"x": rounded(x)})["y"], 1e-5)
    assert "bfloat16" in compute_types(module)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("target", "gain", "computed"),
    [("aarch64+fp16", 1, "float16"), ("aarch64", 1, "float32"), ("aarch64+fp16", 5e4, "float32")],
)
def test_float16_needs_the_instructions_and_weights_in_its_range(
    tmp_path, name, target, gain, computed
):
    layer, weights, shape = LAYERS[name]
    x, w = random_array(*shape), random_array(*weights, seed=1) * np.float32(gain)
    model = save(tmp_path / "model.onnx", [layer], {"w": w}, shape)
    module = run(model, x, precision="float16", target=target)
    assert compute_types(module) | {"float32"} == {computed, "float32"}
    tolerance = 1e-2 if computed == "float16" else 1e-5
    assert_close(module.get_output(0), oracle(model, {"x": x})["y"], tolerance)


def test_the_default_is_float32(product):
    x = random_array(*LAYERS["product"][2])
    module = run(product, x, target=ROUNDING["target"])
    assert_close(module.get_output(0), oracle(product, {"x": x})["y"], 1e-5)


def test_weights_take_half_the_room(product):
    report = package.build(product, **ROUNDING).memory().to_dict()
    assert report["constant_bytes"] <= 0.51 * report["source_constant_bytes"]


def test_a_product_that_an_exact_reader_takes_is_not_rounded(tmp_path):
    nodes = [node("MatMul", "x w", "t"), node("Floor", "t", "y")]
    x = np.float32(np.arange(20 * 64).reshape(20, 64))
    model = save(tmp_path / "model.onnx", nodes, {"w": np.eye(64, dtype=np.float32)}, x.shape)
    np.testing.assert_array_equal(run(model, x, **ROUNDING).get_output(0), x)


def test_compare_shows_the_cost(product):
    arguments = ("--precision", "bfloat16", "--target", ROUNDING["target"])
    report = lamina_json("compare", product, *arguments)
    assert 40 < report["rows"][-1]["own_snr_db"] < 70


def test_a_program_keeps_its_precision(product, tmp_path):
    program = tmp_path / "model.lam"
    package.build(product, **ROUNDING).export_library(program)
    package.build(program, precision="bfloat16")
    with pytest.raises(package.InvalidError, match="compiled for bfloat16; for float32"):
        package.build(program, precision="float32")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "bf16"}, "choose float32, bfloat16 or float16"),
        ({"precision": "bfloat16", "exact": True}, "cannot be used with"),
    ],
)
def test_refusals(product, options, message):
    with pytest.raises(package.InvalidError, match=message):
        package.build(product, **options)
