"""Quantised graphs agree with ONNX Runtime (optimisation off), and run on integer kernels."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from support import (
    input_flags,
    lamina_json,
    node,
    oracle,
    random_array,
    run_outputs,
    save_model,
    value,
)

IMAGE = (1, 3, 18, 18)


def save_image_network(path, shape=IMAGE):
    """A stem, an inverted residual with SiLU and squeeze-and-excite, a neck and a classifier."""
    weights = {
        "stem": random_array(8, 3, 3, 3, seed=1) / 4,
        "stem_bias": random_array(8, seed=2),
        "expand": random_array(20, 8, 1, 1, seed=3) / 3,
        "depthwise": random_array(20, 1, 3, 3, seed=4) / 3,
        "excite": random_array(20, 20, 1, 1, seed=5) / 3,
        "project": random_array(8, 20, 1, 1, seed=6) / 3,
        "grouped": random_array(6, 4, 3, 3, seed=7) / 6,
        "classes": random_array(10, 14, seed=8),
        "class_bias": random_array(10, seed=9),
    }
    nodes = [
        node("Conv", "x stem stem_bias", "a", pads=[1] * 4),
        node("Relu", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        node("Conv", "c expand", "d"),
        node("Sigmoid", "d", "e"),
        node("Mul", "d e", "f"),
        node("Conv", "f depthwise", "g", group=20, pads=[1] * 4),
        node("GlobalAveragePool", "g", "h"),
        node("Conv", "h excite", "i"),
        node("Sigmoid", "i", "j"),
        node("Mul", "g j", "k"),
        node("Conv", "k project", "l"),
        node("Add", "l c", "m"),
        node("Conv", "m grouped", "n", group=2, dilations=[2, 2], pads=[2] * 4),
        node("LeakyRelu", "n", "o", alpha=0.1),
        node("Concat", "m o", "p", axis=1),
        node("AveragePool", "p", "features", kernel_shape=[2, 2], strides=[2, 2]),
        node("GlobalAveragePool", "features", "q"),
        node("Flatten", "q", "r"),
        node("Gemm", "r classes class_bias", "scores", transB=1),
        node("Softmax", "scores", "y"),
    ]
    for index, each in enumerate(nodes):
        each.name = f"{each.op_type}_{index}"
    outputs = [value("features", None), value("y", None)]
    return save_model(path, nodes, [value("x", shape)], outputs, weights, opset=17)


def save_feed_forward(path, shape=(2, 9, 24)):
    weights = {
        "up": random_array(24, 70, seed=1) / 5,
        "up_bias": random_array(70, seed=2),
        "down": random_array(70, 24, seed=3) / 8,
    }
    nodes = [
        node("MatMul", "x up", "a", "up"),
        node("Add", "up_bias a", "b", "bias"),
        node("Relu", "b", "c", "relu"),
        node("MatMul", "c down", "d", "down"),
        node("Add", "d x", "y", "residual"),
    ]
    return save_model(path, nodes, [value("x", shape)], [value("y", None)], weights, opset=17)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self.samples = iter({"x": random_array(*shape, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.samples, None)


def quantize_statically(source, shape, **options):
    target = source.with_name("quantized.onnx")
    quantization.quantize_static(source, target, Calibration(shape), **options)
    return target


def check_model(model, inputs, *flags, tolerance=0.02):
    """Checks the results and that each layer is accounted for once. Returns the profile's rows.

    A value on a tie may round either way, and moves what follows by a step or two: `tolerance` is
    a share of the output's range, of which a step is 0.004.
    """
    flags = [*input_flags(model.parent, inputs), *flags]
    actual = run_outputs(model, model.parent, *flags)
    for mine, expected in zip(actual, oracle(model, inputs).values(), strict=True):
        assert (mine.dtype, mine.shape) == (expected.dtype, expected.shape)
        error = np.abs(mine.astype(np.float64) - expected)
        span = np.ptp(expected.astype(np.float64))
        assert error.max() <= tolerance * span
        assert error.mean() <= tolerance / 8 * span

    profile = lamina_json("profile", model, "--runs", 1, *flags)
    listed = [layer for row in profile["rows"] for layer in row["layers"]]
    listed += [layer["name"] for layer in profile["removed_layers"]]
    assert len(set(listed)) == len(listed) == len(onnx.load(model).graph.node)
    return profile["rows"]


def kernels_of(rows):
    return [row["kernel"] for row in rows]


SYMMETRIC = {"ActivationSymmetric": True}


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel", "extra"),
    [
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt8, True, {}),
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, False, SYMMETRIC),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt8, True, {"AddQDQPairToWeight": True}),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, False, {}),
        (QuantFormat.QOperator, QuantType.QInt8, QuantType.QInt8, True, {}),
    ],
)
def test_static_quantization(tmp_path, form, activations, weights, per_channel, extra):
    model = quantize_statically(
        save_image_network(tmp_path / "float.onnx"),
        IMAGE,
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=per_channel,
        extra_options=extra,
    )
    inputs = {"x": random_array(*IMAGE)}
    kernels = kernels_of(check_model(model, inputs))
    assert "reference" not in kernels
    assert kernels.count("int8.conv") == 5
    assert {"int8.depthwise", "int8.matmul", "int8.max_pool", "int8.average_pool"} < set(kernels)
    assert {"int8.add", "int8.mul", "int8.lookup"} < set(kernels)
    # Only the input and the softmax are converted.
    assert kernels.count("int8.quantize") == 2


def test_shapes_that_vary(tmp_path):
    source = save_image_network(tmp_path / "float.onnx", ("batch", 3, "height", "width"))
    model = quantize_statically(source, IMAGE, per_channel=True)
    rows = check_model(model, {"x": random_array(2, 3, 13, 21)}, "--executor", "vm")
    assert kernels_of(rows).count("int8.conv") == 5
    assert "reference" not in kernels_of(rows)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_static_products(tmp_path, form):
    source = save_feed_forward(tmp_path / "float.onnx")
    model = quantize_statically(source, (2, 9, 24), quant_format=form, per_channel=True)
    rows = check_model(model, {"x": random_array(2, 9, 24)})
    assert kernels_of(rows).count("int8.matmul") == 2


@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_products_take_their_epilogues(tmp_path, weights, per_channel):
    model = tmp_path / "quantized.onnx"
    source = save_feed_forward(tmp_path / "float.onnx")
    quantization.quantize_dynamic(source, model, weight_type=weights, per_channel=per_channel)
    rows = check_model(model, {"x": random_array(2, 9, 24)}, tolerance=0.002)
    assert kernels_of(rows) == ["int8.dynamic_quantize", "int8.matmul"] * 2


def test_dynamic_convolutions(tmp_path):
    model = tmp_path / "quantized.onnx"
    source = save_image_network(tmp_path / "float.onnx")
    quantization.quantize_dynamic(source, model, weight_type=QuantType.QUInt8)
    kernels = kernels_of(check_model(model, {"x": random_array(*IMAGE)}))
    assert (kernels.count("int8.conv"), kernels.count("int8.depthwise")) == (5, 1)
    assert "reference" not in kernels


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_operators_whose_scales_are_inputs_run_as_written(tmp_path, activations):
    source = save_image_network(tmp_path / "float.onnx")
    model = quantize_statically(
        source,
        IMAGE,
        quant_format=QuantFormat.QOperator,
        activation_type=activations,
        per_channel=True,
    )
    proto = onnx.load(model)
    inputs = {"x": random_array(*IMAGE)}
    for scale in [t for t in proto.graph.initializer if t.data_type == onnx.TensorProto.FLOAT]:
        inputs[scale.name] = onnx.numpy_helper.to_array(scale)
        proto.graph.input.append(value(scale.name, scale.dims))
        proto.graph.initializer.remove(scale)
    onnx.save(proto, model)
    kernels = kernels_of(check_model(model, inputs))
    assert kernels.count("reference") == sum(
        n.op_type.startswith(("QL", "QG")) for n in proto.graph.node
    )


def test_a_chain_of_functions_becomes_one_exact_table(tmp_path):
    weights = {
        "s": np.float32(0.05),
        "z": np.int8(-7),
        "t": np.float32(0.03),
        "u": np.uint8(13),
        "three": np.float32(3),
        "zero": np.float32(0),
        "six": np.float32(6),
    }
    nodes = [
        node("DequantizeLinear", "x s z", "a"),
        node("Add", "a three", "b"),
        node("Clip", "b zero six", "c"),
        node("Mul", "a c", "d"),
        node("Div", "d six", "e"),
        node("QuantizeLinear", "e t u", "y"),
    ]
    ports = [value("x", [256], np.int8)], [value("y", [256], np.uint8)]
    model = save_model(tmp_path / "table.onnx", nodes, *ports, weights)
    rows = check_model(model, {"x": np.arange(-128, 128, dtype=np.int8)}, tolerance=0)
    assert kernels_of(rows) == ["int8.lookup"]


@pytest.mark.parametrize(("axis", "kernel"), [(1, "int8.matmul"), (0, "matmul.packed")])
def test_only_scales_of_output_channels_are_fused(tmp_path, axis, kernel):
    rng = np.random.default_rng(0)
    weights = {
        "s": np.float32(0.05),
        "w": rng.integers(-128, 128, (16, 16), np.int8),
        "scales": rng.uniform(0.01, 0.1, 16).astype(np.float32),
    }
    nodes = [
        node("DequantizeLinear", "x s", "a"),
        node("DequantizeLinear", "w scales", "b", axis=axis),
        node("MatMul", "a b", "y"),
    ]
    ports = [value("x", [5, 16], np.uint8)], [value("y", [5, 16])]
    model = save_model(tmp_path / "scales.onnx", nodes, *ports, weights)
    rows = check_model(model, {"x": rng.integers(0, 256, (5, 16), np.uint8)}, tolerance=1e-5)
    assert kernels_of(rows)[-1] == kernel


@pytest.mark.parametrize(("fill", "pads_left"), [(0.0, 0), (0.5, 1), (0.3, 1)])
def test_pads_of_zero_fold_into_the_convolution(tmp_path, fill, pads_left):
    rng = np.random.default_rng(0)
    weights = {
        "s": np.float32(0.25),
        "z": np.uint8(100),
        "pads": np.array([0, 0, 0, 1, 0, 0, 2, 1]),
        "fill": np.float32(fill),
        "w": rng.integers(-128, 128, (4, 6, 3, 3), np.int8),
    }
    nodes = [
        node("DequantizeLinear", "x s z", "a"),
        node("Pad", "a pads fill", "b", "pad"),
        node("QuantizeLinear", "b s z", "c"),
        node("DequantizeLinear", "c s z", "d"),
        node("DequantizeLinear", "w s", "e"),
        node("Conv", "d e", "y", strides=[2, 2]),
    ]
    ports = [value("x", [1, 6, 7, 7], np.uint8)], [value("y", None)]
    model = save_model(tmp_path / "pad.onnx", nodes, *ports, weights)
    rows = check_model(model, {"x": rng.integers(0, 256, (1, 6, 7, 7), np.uint8)}, tolerance=0)
    assert (kernels_of(rows).count("copy.pad"), kernels_of(rows).count("int8.conv")) == (
        pads_left,
        1,
    )


@pytest.mark.parametrize(("target", "winograd"), [("x86-64-v4", 0), ("x86-64-v3", 4)])
def test_a_public_model_with_signed_activations(tmp_path, test_data, target, winograd):
    model = tmp_path / "resnet8.onnx"
    model.write_bytes((test_data / "models/mlperf_tiny_resnet8_int8.onnx").read_bytes())
    image = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3)).astype(np.float32)
    kernels = kernels_of(check_model(model, {"input_1": image}, "--target", target))
    assert (kernels.count("int8.conv"), kernels.count("int8.winograd")) == (9 - winograd, winograd)
    assert not any("transpose" in kernel for kernel in kernels)


@pytest.mark.parametrize("pads", [[0] * 8, [0, 1, 0, 0, 0, 1, 0, 0], [0, 0, 0, 2, 0, 0, 0, 0]])
def test_layers_are_laid_out_once_beside_a_restated_operator(tmp_path, pads):
    """The image is a cube, so that a second transpose would not show in any shape."""
    rng = np.random.default_rng(0)
    shape = [1, 8 - pads[1] - pads[5], 8, 8 - pads[3]]
    weights = {
        "s": np.float32(0.5),
        "z": np.uint8(100),
        "pads": np.array(pads),
        "w": rng.integers(-128, 128, (8, 8, 3, 3), np.int8),
    }
    nodes = [
        node("Pad", "x pads z", "a"),
        node("DequantizeLinear", "a s z", "b"),
        node("DequantizeLinear", "w s", "c"),
        node("Conv", "b c", "d", pads=[1] * 4),
        node("LpNormalization", "d", "y", axis=1),
    ]
    ports = [value("x", shape, np.uint8)], [value("y", None)]
    model = save_model(tmp_path / "cube.onnx", nodes, *ports, weights)
    rows = check_model(model, {"x": rng.integers(0, 256, shape, np.uint8)}, tolerance=1e-6)
    assert "reference" not in kernels_of(rows)
    assert any(kernel.startswith("int8.") for kernel in kernels_of(rows))
