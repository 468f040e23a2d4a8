"""Models as ONNX Runtime's graph optimiser and quantisers write them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime import quantization

from checking import check_model
from support import graph, node, random_array, save_convnet, value

LEVELS = onnxruntime.GraphOptimizationLevel
WIDTH, HEADS = 32, 4


def optimized(path, level=LEVELS.ORT_ENABLE_EXTENDED):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.InferenceSession(path, options)
    return path.with_name("optimized.onnx")


def dynamically_quantized(path):
    result = path.with_name("quantized.onnx")
    defaults = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(path, result, reduce_range=True, extra_options=defaults)
    return result


def microsoft_operators(path):
    return {each.op_type for each in onnx.load(path).graph.node if each.domain == "com.microsoft"}


def heavy_kernels(profile):
    """The family of each product's, attention's and norm's kernel."""
    heavy = ("Conv", "Gemm", "MatMul", "Attention", "Norm")
    rows = [row for row in profile["rows"] if any(word in row["op"] for word in heavy)]
    return [row["kernel"].split(".")[0] for row in rows]


def save_encoder(path, dims, fused):
    """One block of BERT, as PyTorch exports it or as the transformer optimiser leaves it."""
    shapes = {"words": (50, WIDTH), "places": (16, WIDTH), "kinds": (2, WIDTH)}
    shapes |= {"qkv": (WIDTH, 3 * WIDTH), "qkv_bias": (3 * WIDTH,), "out": (WIDTH, WIDTH)}
    shapes |= {"up": (WIDTH, 64), "up_bias": (64,), "down": (64, WIDTH)}
    shapes |= dict.fromkeys(["out_bias", "down_bias", "gamma", "beta"], (WIDTH,))
    weights = {k: random_array(*v, seed=i) / 4 for i, (k, v) in enumerate(shapes.items())}

    def ms(op, inputs, outputs, name, **attributes):
        return node(op, inputs, outputs, name, domain="com.microsoft", **attributes)

    if fused:
        nodes = [
            ms(
                "EmbedLayerNormalization",
                "ids segments words places kinds gamma beta mask",
                "x lengths",
                "embed",
            ),
            ms("Attention", "x qkv qkv_bias lengths", "mixed", "attend", num_heads=HEADS),
            node("MatMul", "mixed out", "projected", "project"),
            ms("SkipLayerNormalization", "projected x gamma beta out_bias", "middle", "norm1"),
            node("MatMul", "middle up", "wide", "widen"),
            ms("BiasGelu", "wide up_bias", "active", "gelu"),
            node("MatMul", "active down", "narrow", "narrow"),
            ms("SkipLayerNormalization", "narrow middle gamma beta down_bias", "y", "norm2"),
        ]
        inputs = [value(name, dims, np.int32) for name in ("ids", "segments", "mask")]
    else:
        weights |= {"split": np.array([0, 0, HEADS, -1]), "join": np.array([0, 0, WIDTH])}
        weights |= {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
        weights |= dict(zip("qkv", np.split(weights["qkv"], 3, 1), strict=True))
        nodes = []
        for part, order in zip("qkv", [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]], strict=True):
            nodes += [
                node("MatMul", ["x", part], f"{part}1"),
                node("Reshape", f"{part}1 split", f"{part}2"),
                node("Transpose", f"{part}2", f"{part}3", perm=order),
            ]
        nodes += [
            node("MatMul", "q3 k3", "raw"),
            node("Div", "raw root", "scores"),
            node("Softmax", "scores", "shares"),
            node("MatMul", "shares v3", "heads"),
            node("Transpose", "heads", "by_token", perm=[0, 2, 1, 3]),
            node("Reshape", "by_token join", "mixed"),
            node("MatMul", "mixed out", "projected"),
            node("Add", "projected out_bias", "biased"),
            node("Add", "biased x", "sum"),
            node("LayerNormalization", "sum gamma beta", "middle"),
            node("MatMul", "middle up", "wide"),
            node("Add", "wide up_bias", "raised"),
            node("Div", "raised root", "shrunk"),
            node("Erf", "shrunk", "erf"),
            node("Add", "erf one", "gate"),
            node("Mul", "raised gate", "gated"),
            node("Mul", "gated half", "active"),
            node("MatMul", "active down", "y"),
        ]
        inputs = [value("x", [*dims, WIDTH])]
    used = {name for each in nodes for name in each.input}
    weights = {name: weight for name, weight in weights.items() if name in used}
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    body = graph(nodes, inputs, [value("y", [*dims, WIDTH])], weights)
    onnx.save(helper.make_model(body, opset_imports=opsets, ir_version=9), path)
    return path


def test_a_convolutional_network(tmp_path):
    path = optimized(save_convnet(tmp_path / "model.onnx"))
    assert "FusedConv" in microsoft_operators(path)
    profile = check_model(path, tmp_path, {"x": random_array(1, 3, 16, 16)})
    assert heavy_kernels(profile) == ["conv"] * 3 + ["matmul"]
    assert not any(row["op"] == "Elementwise" for row in profile["rows"])


def test_a_statically_quantized_network_in_channels_last(tmp_path):
    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"x": random_array(1, 3, 16, 16)}])

        def get_next(self):
            return next(self.feeds, None)

    source, path = save_convnet(tmp_path / "model.onnx"), tmp_path / "int8.onnx"
    unsigned = dict.fromkeys(["activation_type", "weight_type"], quantization.QuantType.QUInt8)
    quantization.quantize_static(
        source, path, Samples(), quantization.QuantFormat.QOperator, **unsigned
    )
    path = optimized(path, LEVELS.ORT_ENABLE_ALL)
    assert {"QLinearConv", "NhwcMaxPool"} <= microsoft_operators(path)
    profile = check_model(path, tmp_path, {"x": random_array(1, 3, 16, 16)}, tolerance=0.02)
    assert not [row["name"] for row in profile["rows"] if row["kernel"] == "reference"]
    assert not any(row["op"] == "Transpose" for row in profile["rows"])


@pytest.mark.parametrize("dims", [[2, 6], ["batch", "length"]], ids=["static", "open"])
@pytest.mark.parametrize("quantized", [False, True])
def test_an_encoder_from_the_graph_optimiser(tmp_path, dims, quantized):
    path = save_encoder(tmp_path / "model.onnx", dims, fused=False)
    path = optimized(dynamically_quantized(path) if quantized else path)
    products = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} if quantized else set()
    assert products | {"FusedMatMul", "SkipLayerNormalization"} <= microsoft_operators(path)
    inputs = {"x": random_array(2, 6, WIDTH)}
    profile = check_model(path, tmp_path, inputs, tolerance=0.02 if quantized else 1e-4)
    kernels = heavy_kernels(profile)
    assert len(kernels) == 8 and "attention" in kernels and "reference" not in kernels


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("quantized", [False, True])
def test_a_fused_encoder(tmp_path, executor, quantized):
    path = save_encoder(tmp_path / "model.onnx", ["batch", "length"], fused=True)
    if quantized:
        path = dynamically_quantized(path)
        assert "QAttention" in microsoft_operators(path)
    rng = np.random.default_rng(0)
    inputs = {"ids": rng.integers(0, 50, (2, 6)), "segments": rng.integers(0, 2, (2, 6))}
    inputs["mask"] = np.arange(6) < np.array([[6], [4]])
    inputs = {name: each.astype(np.int32) for name, each in inputs.items()}
    tolerance = 0.02 if quantized else 1e-4
    profile = check_model(path, tmp_path, inputs, "--executor", executor, tolerance=tolerance)
    kernels = heavy_kernels(profile)
    assert len(kernels) == 10 and "reference" not in kernels
    if not quantized:
        rows = {row["name"]: row for row in profile["rows"]}
        assert rows["attend"]["kernel"].startswith("attention")
        assert rows["attend:MatMul"]["shared_layers"] == ["attend"]
        assert rows["widen"]["layers"] == ["widen", "gelu"]
        assert rows["project"]["shared_layers"] == ["norm1"]
