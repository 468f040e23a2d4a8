"""Models whose weights or activations are stored in fewer bits."""

from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_cases.files import (
    Model,
    Tensor,
    codes,
    constant,
    floats,
    integers,
    ints,
    options,
    result,
    single,
)
from tflite_cases.operators import RELU, RELU6, SAME, VALID, window

# The type, a scale and a zero point for activations.
INT8, UINT8, INT16 = (np.int8, 0.02, -5), (np.uint8, 0.02, 120), (np.int16, 1e-4, 0)


def activations(form, *shape):
    dtype, scale, zero_point = form
    return codes(*shape, scale=scale, zero_point=zero_point, dtype=dtype)


def scaled(form, factor):
    return result(form[0], form[1] * factor, form[2])


def filters(form, *shape, axis=0, per_channel=True):
    """Weights and a bias, as each form has them."""
    if form is UINT8:
        weights = codes(*shape, scale=0.004, zero_point=140, dtype=np.uint8)
    else:
        scales = floats(shape[axis], low=0.002, high=0.005) if per_channel else 0.004
        weights = codes(*shape, scale=scales, axis=axis)
    sums = integers(
        shape[axis], low=-3000, high=3000, dtype=np.int64 if form is INT16 else np.int32
    )
    return constant(weights), constant(Tensor(sums, np.float32(weights.scale) * form[1]))


def integer_layers():
    """Each is within a step of LiteRT."""
    for form in (INT8, UINT8, INT16):
        x, y = activations(form, 1, 7, 6, 8), scaled(form, 3)
        settings = window("Conv2D", SAME, (2, 1), RELU6)
        yield single("CONV_2D", [x, *filters(form, 5, 3, 3, 8)], y, settings)
        settings = window("DepthwiseConv2D", VALID, depthMultiplier=1)
        yield single("DEPTHWISE_CONV_2D", [x, *filters(form, 1, 3, 3, 8, axis=3)], y, settings)
        weights, bias = filters(form, 5, 2, 2, 8)
        inputs = [ints([1, 14, 12, 5]), weights, x, bias]
        yield single("TRANSPOSE_CONV", inputs, y, window("TransposeConv", SAME, (2, 2)))
        settings = options("FullyConnected", keepNumDims=True, fusedActivationFunction=RELU)
        yield single("FULLY_CONNECTED", [x, *filters(form, 5, 8, per_channel=False)], y, settings)
        other = replace(activations(form, 1, 1, 6, 8), scale=form[1] * 0.7)
        yield single("ADD", [x, other], y, options("Add", potScaleInt16=False))
        yield single("SUB", [x, constant(other)], y, options("Sub", potScaleInt16=False))
        yield single("MUL", [x, other], y, options("Mul"))
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            yield single(name, [x], None, window("Pool2D", SAME, filterHeight=3, filterWidth=2))
        yield single("MEAN", [x, ints([1, 2])], scaled(form, 0.3), options("Reducer"))
        yield single("PAD", [x, ints([[0, 0], [1, 2], [0, 1], [0, 0]])])
        yield single("RESIZE_NEAREST_NEIGHBOR", [x, ints([14, 12])])
        yield single("LEAKY_RELU", [x], y, options("LeakyRelu", alpha=0.2))
        yield single("QUANTIZE", [floats(40)], scaled(form, 1))
        yield single("DEQUANTIZE", [x], result())
    for form, unit in ((INT8, result(np.int8, 1 / 256, -128)), (UINT8, result(np.uint8, 1 / 256))):
        x = activations(form, 1, 4, 4, 8)
        yield single("LOGISTIC", [x], unit)
        yield single("SOFTMAX", [x], unit, options("Softmax", beta=1.0))
        yield single("HARD_SWISH", [x], scaled(form, 0.7))
        yield single("RESIZE_BILINEAR", [x, ints([8, 8])], None, options("ResizeBilinear"))
        yield single("QUANTIZE", [x], result(np.uint8 if form is INT8 else np.int8, 0.03, 9))
    parts = [activations(UINT8, 2, 3), codes(2, 4, scale=0.01, zero_point=7, dtype=np.uint8)]
    yield single("CONCATENATION", parts, None, options("Concatenation", axis=1))
    matrices = [activations(INT8, 2, 3, 8), activations(INT8, 2, 8, 4)]
    yield single("BATCH_MATMUL", matrices, scaled(INT8, 6), options("BatchMatMul"))


def dynamic_range():
    """LiteRT rounds the inputs to 8 bits as it runs."""
    for batch in (1, 2):
        x, bias = floats(batch, 5, 5, 16), constant(floats(16))
        yield single("CONV_2D", [x, filters(INT8, 16, 3, 3, 16)[0], bias], None, window("Conv2D"))
        inputs = [x, filters(INT8, 1, 3, 3, 16, axis=3)[0], bias]
        yield single(
            "DEPTHWISE_CONV_2D", inputs, None, window("DepthwiseConv2D", depthMultiplier=1)
        )
        for per_channel in (False, True):
            weights = filters(INT8, 16, 32, per_channel=per_channel)[0]
            inputs = [floats(batch, 32), weights, bias]
            yield single("FULLY_CONNECTED", inputs, None, options("FullyConnected"))
    yield single("FULLY_CONNECTED", [floats(2, 32), nibbles(8, 32), None])
    inputs = [floats(2, 3, 32), constant(codes(32, 8))]
    yield single("BATCH_MATMUL", inputs, None, options("BatchMatMul"))


def nibbles(*shape):
    array = integers(*shape, low=-7, high=8, dtype=np.int8)
    pairs = array.reshape(-1, 2).astype(np.uint8) & 15
    stored = (pairs[:, 0] | pairs[:, 1] << 4).tobytes()
    return Tensor(
        array, 0.1, is_constant=True, stored=stored, fields={"type": schema.TensorType.INT4}
    )


def sparse(array, block):
    """A matrix as compressed rows of blocks that are `block` columns wide."""
    blocks = array.reshape(len(array), -1, block)
    kept = blocks.any(axis=2)

    def dense(size):
        return schema.DimensionMetadataT(denseSize=size)

    compressed = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=schema.Int32VectorT([0, *np.cumsum(kept.sum(axis=1))]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=schema.Uint8VectorT(list(np.nonzero(kept)[1])),
    )
    levels = [dense(len(array)), compressed, *([dense(block)] if block > 1 else [])]
    layout = schema.SparsityParametersT(list(range(len(levels))), [1] if block > 1 else [], levels)
    return Tensor(
        array, is_constant=True, stored=blocks[kept].tobytes(), fields={"sparsity": layout}
    )


def stored_weights():
    """Only their storage is unusual, so the results are as exact as in float32."""
    for stored in (constant(floats(6, 3, 3, 4), np.float16), filters(INT8, 6, 3, 3, 4)[0]):
        model = Model()
        weights = model.main.op("DEQUANTIZE", [stored], result(shape=(6, 3, 3, 4)))
        bias = model.main.op("DEQUANTIZE", [constant(floats(6), np.float16)])
        y = model.main.op("CONV_2D", [floats(1, 5, 5, 4), weights, bias], None, window("Conv2D"))
        yield model.main.gives(y)
    for block in (1, 4):
        model = Model()
        matrix = floats(5, 8) * (floats(5, 8 // block) > 0).repeat(block, axis=1)
        weights = model.main.op("DENSIFY", [sparse(matrix, block)], result(shape=(5, 8)))
        yield model.main.gives(model.main.op("FULLY_CONNECTED", [floats(2, 8), weights, None]))
    yield single("FULLY_CONNECTED", [floats(2, 8), sparse(matrix, 4), constant(floats(5))])
    for table in (constant(codes(5, 8)), filters(INT8, 5, 8)[0], nibbles(5, 8)):
        yield single("EMBEDDING_LOOKUP", [np.int32([4, 0, 2]), table], result())


FAMILIES = (integer_layers, dynamic_range, stored_weights)
