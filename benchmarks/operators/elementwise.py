"""Operators that treat each element alone."""

from collections.abc import Iterator

import numpy as np
from onnx import helper

from .form import Form, fixed, form, integers, of_type, reals, truths, weights

SHAPE = (8, 128, 256)
FUNCTIONS = """Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish IsInf IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Tan Tanh ThresholdedRelu"""
CASTS = """float32>float16 float16>float32 float32>int32 float32>int64 float32>uint8 float32>int8
    float32>bool float32>float64 float64>float32 uint8>float32 int8>float32 int16>float32
    int32>float32 int64>float32 bool>float32 int64>int32 int32>int64 bool>int64 int64>bool
    uint8>int32 int32>uint8"""


def unary() -> Iterator[Form]:
    for op in FUNCTIONS.split():
        yield form(op, "float32", reals(*SHAPE))
    for op in ("Acosh", "Log", "Sqrt"):
        yield form(op, "float32", of_type("float32", *SHAPE))
    yield form("Swish", "float32", reals(*SHAPE), opset=24)
    for op in ("Abs", "Neg", "Sign", "BitwiseNot"):
        yield form(op, "int32", of_type("int32", *SHAPE))
    for op in ("Exp", "Sqrt", "Tanh"):
        yield form(op, "float64", of_type("float64", *SHAPE))
    yield form("Relu", "int8", integers(*SHAPE, low=-9, dtype="int8"))
    yield form("Not", "bool", truths(*SHAPE))
    for dtype in ("float32", "int64", "uint8"):
        yield form("Clip", dtype, of_type(dtype, *SHAPE), fixed(2, dtype), fixed(6, dtype))
    for pair in CASTS.split():
        given, wanted = pair.split(">")
        to = helper.np_dtype_to_tensor_dtype(np.dtype(wanted))
        yield form("Cast", f"{given} to {wanted}", of_type(given, *SHAPE), to=to)
    yield form("CastLike", "int32 to float32", of_type("int32", *SHAPE), fixed(0, "float32"))


def binary() -> Iterator[Form]:
    def pair(op: str, dtype: str, **attributes: object) -> Form:
        return form(op, dtype, of_type(dtype, *SHAPE), of_type(dtype, *SHAPE), **attributes)

    for op in ("Add", "Sub", "Mul", "Div", "Min", "Max"):
        for dtype in ("float32", "float64", "int32", "int64", "uint8"):
            yield pair(op, dtype)
    for dtype in ("float32", "int64"):
        yield form("Add", f"{dtype} row", of_type(dtype, *SHAPE), of_type(dtype, SHAPE[-1]))
        yield form("Mul", f"{dtype} column", of_type(dtype, *SHAPE), of_type(dtype, 128, 1))
        yield form("Mul", f"{dtype} triples", of_type(dtype, 65536, 3), of_type(dtype, 3))
        yield form("Pow", f"{dtype} square", of_type(dtype, *SHAPE), fixed(2, dtype))
    for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
        for dtype in ("float32", "int32", "int64"):
            yield pair(op, dtype)
    for op in ("And", "Or", "Xor", "Equal"):
        yield pair(op, "bool")
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield pair(op, "int32")
        yield pair(op, "uint8")
    yield form("BitShift", "uint32", of_type("uint32", *SHAPE), fixed(3, "u4"), direction="RIGHT")
    yield pair("Mod", "int64")
    yield pair("Mod", "float32", fmod=1)
    yield pair("Pow", "float32")
    yield form("Pow", "exponent 1.5", of_type("float32", *SHAPE), fixed(1.5, "f4"))
    yield form("Pow", "exponent 4", reals(*SHAPE), fixed(4, "f4"))
    yield form("PRelu", "float32", reals(1, 64, 56, 56), weights(64, 1, 1))
    for op in ("Sum", "Mean"):
        yield form(op, "three", *(reals(*SHAPE) for _ in range(3)))
    for dtype in ("float32", "int64", "uint8"):
        yield form("Where", dtype, truths(*SHAPE), of_type(dtype, *SHAPE), of_type(dtype, *SHAPE))


def quantizing() -> Iterator[Form]:
    scale, point = fixed(0.01, "f4"), fixed(128, "u1")
    scales, points = fixed(np.full(128, 0.01), "f4"), fixed(np.zeros(128), "i1")
    yield form("QuantizeLinear", "uint8", reals(*SHAPE), scale, point)
    yield form("QuantizeLinear", "per axis", reals(*SHAPE), scales, points)
    yield form("QuantizeLinear", "int16", reals(*SHAPE), scale, fixed(0, "i2"))
    yield form("DequantizeLinear", "uint8", of_type("uint8", *SHAPE), scale, point)
    yield form("DequantizeLinear", "per axis", of_type("int8", *SHAPE), scales, points)
    yield form("DequantizeLinear", "int32", of_type("int32", *SHAPE), scale)
    yield form("DynamicQuantizeLinear", "uint8", reals(*SHAPE), outputs=3)


def drawing() -> Iterator[Form]:
    yield form("RandomNormal", "float32", shape=SHAPE)
    yield form("RandomUniform", "float32", shape=SHAPE)
    for op in ("RandomNormalLike", "RandomUniformLike", "Bernoulli"):
        yield form(op, "float32", reals(*SHAPE, low=0))
    yield form("Multinomial", "one of 32,000", reals(4, 32000))


FAMILIES = (unary, binary, quantizing, drawing)
