"""Operators that add up windows, rows and products."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .form import Constant, Form, Operand, fixed, form, integers, of_type, reals, truths, weights

IMAGE = (1, 64, 56, 56)
VOLUME = (1, 16, 16, 32, 32)
TOKENS = (4, 128, 512)
FOLDS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def reductions() -> Iterator[Form]:
    near_one = reals(*TOKENS, low=0.99, high=1.01)
    for fold in FOLDS.split():
        for label, axes in (("last axis", [2]), ("middle axis", [1]), ("outer axes", [0, 2])):
            yield form("Reduce" + fold, label, near_one, fixed(axes))
    for op in ("ReduceSum", "ReduceMax"):
        yield form(op, "everything", near_one)
        yield form(op, "triples", reals(65536, 3), fixed([1]))
        for dtype in ("int32", "int64", "float64"):
            yield form(op, dtype, of_type(dtype, *TOKENS), fixed([2]))
    yield form("ReduceMax", "uint8", of_type("uint8", *TOKENS), fixed([2]))
    for op in ("ArgMax", "ArgMin"):
        yield form(op, "last axis", reals(*TOKENS), axis=2)
        yield form(op, "channels", reals(1, 21, 128, 128), axis=1)
    yield form("ArgMax", "uint8", of_type("uint8", *TOKENS), axis=2)
    yield form("CumProd", "middle axis", reals(*TOKENS, low=0.9, high=1.1), fixed(1), opset=26)
    yield form("CumSum", "last axis", reals(*TOKENS), fixed(2))
    yield form("CumSum", "middle axis", reals(*TOKENS), fixed(1))
    yield form("CumSum", "int64", integers(*TOKENS), fixed(2), reverse=1)
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield form(op, "last axis", reals(*TOKENS))
        yield form(op, "channels", reals(1, 21, 128, 128), axis=1)
    scores, labels = reals(256, 1000), integers(256)
    yield form("SoftmaxCrossEntropyLoss", "1,000 classes", scores, labels)
    yield form(
        "NegativeLogLikelihoodLoss", "pixels", reals(1, 8, 256, 256), integers(1, 256, 256, high=8)
    )


def norms() -> Iterator[Form]:
    x, image, channels = reals(*TOKENS), reals(*IMAGE), weights(64)
    for op in ("LayerNormalization", "RMSNormalization"):
        yield form(op, "last axis", x, weights(512), opset=23)
        yield form(op, "two axes", x, weights(128, 512), axis=1, opset=23)
        yield form(op, "1x1xC scale", x, weights(1, 1, 512), opset=23)
    yield form("LayerNormalization", "with statistics", x, weights(512), weights(512), outputs=3)
    yield form("BatchNormalization", "image", image, *[channels] * 3, fixed(np.ones(64), "f4"))
    yield form("InstanceNormalization", "image", image, channels, channels)
    yield form("InstanceNormalization", "sound", reals(1, 64, 4000), channels, channels)
    yield form("GroupNormalization", "8 groups", image, channels, channels, num_groups=8)
    yield form("LRN", "5", image, size=5)
    yield form("MeanVarianceNormalization", "image", image)
    for p in (1, 2):
        yield form("LpNormalization", f"p = {p}", x, p=p)
    yield form("LpNormalization", "channels", image, axis=1)


def pools() -> Iterator[Form]:
    image = reals(*IMAGE)
    for op in ("MaxPool", "AveragePool", "LpPool"):
        yield form(op, "1-D", reals(1, 64, 4000), kernel_shape=[4], strides=[4])
        yield form(op, "3x3 by 2", image, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        yield form(op, "13x13", reals(1, 256, 20, 20), kernel_shape=[13, 13], pads=[6] * 4)
        yield form(op, "3-D", reals(*VOLUME), kernel_shape=[3, 3, 3], strides=[2, 2, 2])
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield form("MaxPool", "with indices", image, outputs=2, **halving)
    yield form("MaxPool", "uint8", of_type("uint8", *IMAGE), **halving)
    places = np.arange(0, 4 * 64 * 28 * 28, 4).reshape(1, 64, 28, 28)
    yield form("MaxUnpool", "2x2", reals(1, 64, 28, 28), places, **halving)
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield form(op, "image", image, opset=20)
    yield form("GlobalAveragePool", "volume", reals(*VOLUME))
    corners = reals(32, 2, low=0, high=28)
    regions = np.concatenate([corners, corners + reals(32, 2, low=4, high=27)], axis=1)
    sizes = {"output_height": 7, "output_width": 7}
    yield form(
        "RoiAlign", "2 samples", image, regions, np.zeros(32, "i8"), sampling_ratio=2, **sizes
    )
    yield form("RoiAlign", "adaptive", image, regions, np.zeros(32, "i8"), **sizes)
    yield form("MaxRoiPool", "7x7", image, np.pad(regions, [(0, 0), (1, 0)]), pooled_shape=[7, 7])


def resampling() -> Iterator[Form]:
    image, twice = reals(1, 32, 56, 56), fixed([1, 1, 2, 2], "f4")
    for mode in ("nearest", "linear", "cubic"):
        yield form("Resize", mode, image, None, twice, mode=mode)
        grid = reals(1, 56, 56, 2)
        yield form("GridSample", mode, image, grid, mode=mode)
    yield form("GridSample", "reflection", image, grid, padding_mode="reflection")
    yield form("GridSample", "3-D", reals(1, 8, 16, 32, 32), reals(1, 16, 32, 32, 3))
    smaller = fixed([1, 3, 224, 224])
    picture = (1, 3, 480, 640)
    yield form(
        "Resize", "antialias", reals(*picture), None, None, smaller, mode="linear", antialias=1
    )
    yield form("Resize", "uint8", of_type("uint8", *picture), None, None, smaller, mode="linear")
    cropping = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    region = fixed([0, 0, 0.1, 0.1, 1, 1, 0.8, 0.8], "f4")
    yield form("Resize", "crop", reals(*picture), region, None, smaller, **cropping)
    yield form("Resize", "3-D", reals(*VOLUME), None, fixed([1, 1, 2, 2, 2], "f4"), mode="linear")
    yield form("Upsample", "nearest", image, twice, opset=9)


def convolutions() -> Iterator[Form]:
    image, sound, volume = reals(*IMAGE), reals(1, 64, 2000), reals(1, 16, 8, 16, 16)
    yield form("Conv", "3x3", image, weights(64, 64, 3, 3), pads=[1] * 4)
    yield form("Conv", "1x1", image, weights(128, 64, 1, 1))
    yield form("Conv", "dilated", image, weights(32, 64, 3, 3), dilations=[4, 4])
    yield form("Conv", "groups of 4", image, weights(64, 4, 3, 3), group=16)
    for side in (3, 7, 13):
        yield form("Conv", f"depthwise {side}x{side}", image, weights(64, 1, side, side), group=64)
    yield form("Conv", "groups of 4", image, weights(64, 4, 3, 3), group=16, pads=[1] * 4)
    yield form("Conv", "two filters a channel", image, weights(128, 1, 3, 3), group=64)
    yield form("Conv", "1-D", sound, weights(64, 64, 7))
    yield form("Conv", "1-D depthwise", sound, weights(64, 1, 31), group=64)
    yield form("Conv", "3-D", volume, weights(32, 16, 3, 3, 3), pads=[1] * 6)
    yield form("Conv", "3-D depthwise", volume, weights(16, 1, 3, 3, 3), group=16)
    yield form("Conv", "weights from data", image, reals(32, 64, 3, 3))
    yield form("ConvTranspose", "4x4 by 2", image, weights(64, 16, 4, 4), strides=[2, 2])
    yield form("ConvTranspose", "depthwise", image, weights(64, 1, 4, 4), strides=[2, 2], group=64)
    yield form("ConvTranspose", "1-D", sound, weights(64, 32, 16), strides=[8])
    yield form("ConvTranspose", "3-D", volume, weights(16, 16, 2, 2, 2), strides=[2, 2, 2])
    small = reals(1, 32, 28, 28)
    yield form("DeformConv", "3x3", small, weights(32, 32, 3, 3), reals(1, 18, 26, 26))
    x, w = of_type("uint8", 1, 64, 28, 28), Constant(of_type("int8", 64, 64, 3, 3))
    scale, point = fixed(0.013, "f4"), fixed(3, "u1")
    yield form("ConvInteger", "3x3", x, Constant(of_type("uint8", 64, 64, 3, 3)), point)
    yield form("QLinearConv", "3x3", x, scale, point, w, scale, fixed(0, "i1"), scale, point)


def products() -> Iterator[Form]:
    x = reals(128, 512)
    yield form("MatMul", "weights", x, weights(512, 512))
    yield form("MatMul", "one row", reals(1, 1024), weights(1024, 1024))
    yield form("MatMul", "one column", reals(1024, 1024), reals(1024))
    yield form("MatMul", "two inputs", reals(8, 128, 64), reals(8, 64, 128))
    yield form("MatMul", "many 4x4", reals(4096, 4, 4), reals(4096, 4, 4))
    for dtype in ("float64", "int32"):
        yield form("MatMul", dtype, of_type(dtype, 128, 256), of_type(dtype, 256, 256))
    yield form("Gemm", "transposed weights", x, weights(512, 512), weights(512), transB=1)
    yield form("Gemm", "two inputs", x, reals(128, 256), transA=1, alpha=0.5)
    a, b = of_type("uint8", 128, 512), of_type("int8", 512, 512)
    scale, point = fixed(0.013, "f4"), fixed(3, "u1")
    yield form("MatMulInteger", "weights", a, Constant(b), point)
    yield form("MatMulInteger", "two inputs", a, b, point)
    for label, right in (("weights", Constant(b)), ("two inputs", b)):
        yield form(
            "QLinearMatMul", label, a, scale, point, right, scale, fixed(0, "i1"), scale, point
        )
    heads = reals(2, 8, 128, 64)
    yield form("Einsum", "scores", heads, heads, equation="bhid,bhjd->bhij")
    yield form("Einsum", "dot products", heads, heads, equation="bhid,bhid->bhi")
    yield form("Einsum", "outer product", reals(512), reals(512), equation="i,j->ij")
    yield form("Einsum", "transpose", heads, equation="bhid->bihd")
    yield form("Einsum", "sum", heads, equation="bhid->bd")
    yield form("Einsum", "three", *(reals(64, 64) for _ in range(3)), equation="ij,jk,kl->il")
    yield form("Det", "many 4x4", reals(4096, 4, 4))
    yield form("com.microsoft.CDist", "64 features", reals(256, 64), weights(512, 64))


def sequences() -> Iterator[Form]:
    steps = reals(64, 1, 128)
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        matrices = [weights(1, gates * 128, 128)] * 2
        yield form(op, "forward", steps, *matrices, hidden_size=128)
        yield form(op, "clipped", steps, *matrices, hidden_size=128, clip=3.0)
    both = [weights(2, 512, 128)] * 2
    yield form(
        "LSTM", "both ways", reals(64, 4, 128), *both, hidden_size=128, direction="bidirectional"
    )
    peepholes = [None] * 4 + [weights(1, 384)]
    yield form("LSTM", "peepholes", steps, *matrices, *peepholes, hidden_size=128)
    query, shared = reals(1, 8, 128, 64), reals(1, 2, 128, 64)
    yield form("Attention", "plain", query, query, query, opset=23)
    yield form("Attention", "causal", query, query, query, is_causal=1, opset=23)
    yield form("Attention", "grouped", query, shared, shared, opset=23)
    yield form("Attention", "bool mask", query, query, query, truths(128, 128), opset=23)
    tables = [Constant(reals(512, 32))] * 2
    yield form("RotaryEmbedding", "positions", query, *tables, integers(1, 128), opset=23)
    yield form("DFT", "4,096", reals(8, 4096, 1), None, fixed(1))
    yield form("DFT", "400", reals(16, 400, 1), None, fixed(1), onesided=1)
    yield form("STFT", "256", reals(1, 16000, 1), fixed(128), weights(256))
    yield form("STFT", "400", reals(1, 16000, 1), fixed(160), weights(400))


def fused_by_onnx_runtime() -> Iterator[Form]:
    def fused(op: str, label: str, *operands: Operand, **attributes: Any) -> Form:
        return form("com.microsoft." + op, label, *operands, **attributes)

    x, image = of_type("uint8", 128, 512), of_type("uint8", 1, 56, 56, 64)
    code = (fixed(0.013, "f4"), fixed(3, "u1"))
    yield fused("QuantizeLinear", "uint8", reals(*TOKENS), *code)
    yield fused("DequantizeLinear", "uint8", of_type("uint8", *TOKENS), *code)
    for op in ("QLinearAdd", "QLinearMul"):
        yield fused(op, "uint8", image, *code, image, *code, *code)
    for op in ("QLinearLeakyRelu", "QLinearSigmoid"):
        yield fused(op, "uint8", image, *code, *code)
    shares = (fixed(1 / 256, "f4"), fixed(0, "u1"))
    softmax = fused("QLinearSoftmax", "uint8", x, *code, *shares)
    yield replace(softmax, attributes={"axis": -1, "opset": 13})
    yield fused("QLinearConcat", "channels", *code, image, *code, image, *code, axis=3)
    yield fused("QLinearWhere", "uint8", truths(1, 56, 56, 64), image, *code, image, *code, *code)
    pooled = (image, *code, *code)
    yield fused("QLinearAveragePool", "3x3", *pooled, kernel_shape=[3, 3], channels_last=1)
    yield fused("QLinearGlobalAveragePool", "image", *pooled, channels_last=1)
    matrix = Constant(of_type("int8", 512, 512))
    yield fused("QGemm", "weights", x, *code, matrix, code[0], fixed(0, "i1"), None, *code)
    nibbles, scales = integers(1024, 32, 16, high=256, dtype="u1"), weights(1024, 32)
    blocks = {"bits": 4, "block_size": 32}
    for rows in (1, 128):
        operands = (reals(rows, 1024), Constant(nibbles), scales)
        yield fused("MatMulNBits", f"{rows} rows", *operands, K=1024, N=1024, **blocks)
    table = Constant(nibbles.reshape(1024, 512))
    yield fused("GatherBlockQuantized", "128 rows", table, integers(128), scales, **blocks)


def features() -> Iterator[Form]:
    x, column = reals(2048, 64), reals(64).tolist()
    yield form("ai.onnx.ml.ArrayFeatureExtractor", "16 columns", x, Constant(integers(16, high=64)))
    yield form("ai.onnx.ml.Binarizer", "float32", x)
    yield form("ai.onnx.ml.FeatureVectorizer", "two", x, x, inputdimensions=[64, 64])
    missing = float("nan")
    yield form(
        "ai.onnx.ml.Imputer", "NaN", x, imputed_value_floats=column, replaced_value_float=missing
    )
    yield form("ai.onnx.ml.Normalizer", "L2", x, norm="L2")
    yield form("ai.onnx.ml.Scaler", "float32", x, offset=column, scale=column)


FAMILIES = (
    reductions,
    norms,
    pools,
    resampling,
    convolutions,
    products,
    sequences,
    fused_by_onnx_runtime,
    features,
)
