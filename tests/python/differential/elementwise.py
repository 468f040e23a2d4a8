"""Patterns around denormal numbers, and single operators that have tuned kernels."""

import numpy as np

from differential.layers import Layer
from differential.sample import DENORMAL, INF, NAN

EDGES = [0, 1, -1, 4, DENORMAL, -DENORMAL, 1e-30, 1e30, -1e30, INF, -INF, NAN]
CURVES = ["Sqrt", "Exp", "Log", "Erf", "Tanh", "Sigmoid", "HardSigmoid", "Softsign", "Sin", "Cos"]
RECTIFIERS = ["Relu", "LeakyRelu", "Gelu", "Swish", "HardSwish", "Softplus", "Mish", "Elu", "Selu"]
OTHERS = ["Celu", "Floor", "Ceil", "Round", "Reciprocal"]


def tiny_numbers(s):
    """Something that is often denormal and never negative."""
    source = s.pick("input", "guard", "guard", "Exp", "Sigmoid", "Softmax", "product", "layer")
    shape = (s.size(1, 20), s.pick(3, 40))
    if source == "input":
        return s.input(s.integers(0, 9, *shape) * np.float32(DENORMAL))
    if source == "product":
        x = s.input(s.integers(0, 9, *shape) * np.float32(1e-20))
        return s.add("Mul", x, s.pick(x, 1e-20))
    if source in ("Exp", "Sigmoid", "Softmax"):
        logits = s.random.uniform(-94, -85, shape).astype(np.float32)
        logits[:, 0] = 0
        return s.add(source, s.input(s.sprinkle(logits, -INF, -1e9)))
    layer = Layer(s, "conv", "depthwise", "MatMul")
    if source == "layer":
        x_size, w_size = s.pick((1e-20, 1e-19), (1, 1e-39), (1e-39, 1))
        x = s.input(s.integers(0, 3, *layer.x) * np.float32(x_size))
        return layer.apply(x, s.integers(0, 3, *layer.w) * np.float32(w_size))
    x = s.input(s.integers(0, 1, *layer.x))
    if s.chance(0.5):
        x = layer.apply(x, s.integers(0, 1, *layer.w) * s.pick(0, 1))
    return s.add(s.pick("Add", "Max", "Clip"), x, s.pick(DENORMAL, 1e-45, 1e-38))


def denormals(s):
    x = s.detour(tiny_numbers(s))
    reader = s.pick("Log", "Log", "Div", "Sqrt", "Pow", "Greater", "Sign", "Ceil", "Cast", "Mul")
    if reader == "Div":
        return s.add("Div", s.pick(0, 1e-30, x), x)
    if reader == "Cast":
        return s.add("Cast", x, to=9)
    operands = {"Pow": [s.pick(0.5, -0.5, 0.1)], "Greater": [0], "Mul": [1e30]}.get(reader, [])
    return s.add(reader, x, *operands)


def functions(s):
    """Every edge at once; or one number, so that it is judged against its own size."""
    s.tolerance = 1e-4
    one = np.full(s.size(1, 19), s.pick(*EDGES, -0.0), np.float32)
    x = s.input(s.pick(one, np.float32(EDGES)))
    op = s.pick(*CURVES, *RECTIFIERS, *OTHERS, *["Pow", "Clip", "binary"] * 6)
    s.opset = 24
    if op == "Pow":
        return s.add(op, x, s.pick(0.5, 0.5, 2, 3, -1, 1.5, -0.5, 0, 1))
    if op == "Clip":
        bounds = np.float32([s.pick(0, -INF, NAN, 2), s.pick(1, INF, NAN)])
        return s.add(op, x, *map(s.pick(s.input, s.constant), bounds))
    if op == "binary":
        other = np.float32(s.pick(*EDGES))
        op = s.pick("Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "Equal")
        return s.either_way(op, x, s.pick(s.input, s.constant)(other))
    return s.add(op, x)


def windows(s):
    """A NaN or an infinity reaches the results whose windows hold it, and no others."""
    shape = (s.size(1, 2), s.pick(1, 4, 20), 6, 7)
    x = s.input(s.sprinkle(s.noise(*shape), NAN, INF, -INF))
    if s.chance(0.5):  # The same numbers, channels-last.
        x = s.add("MaxPool", x, kernel_shape=[1, 1])
    kind = s.pick("pool", "global", "reduce", "softmax", "resize", "grid", "norm")
    if kind == "pool":
        if s.chance(0.5):
            x = s.add("Pad", s.add(s.pick("Relu", "Sqrt"), x), s.ints(0, 0, 1, 1, 0, 0, 0, 1))
        window = {"kernel_shape": [s.pick(2, 3)] * 2, "pads": [s.pick(0, 1)] * 4}
        return s.add(s.pick("MaxPool", "AveragePool"), x, strides=[s.pick(1, 2)] * 2, **window)
    if kind == "global":
        return s.add(s.pick("GlobalMaxPool", "GlobalAveragePool"), x)
    if kind == "reduce":
        op = "Reduce" + s.pick("Sum", "Mean", "Max", "Min", "L2", "SumSquare")
        return s.add(op, x, s.ints(*s.pick([1], [3], [2, 3])), keepdims=s.pick(0, 1))
    if kind == "softmax":
        return s.add(s.pick("Softmax", "LogSoftmax"), x, axis=s.pick(1, 3))
    if kind == "resize":
        mapping = s.pick("half_pixel", "align_corners", "asymmetric")
        scales = [1, 1, s.pick(1, 2, 0.5), s.pick(2, 3)]
        return s.add("Resize", x, "", scales, mode="linear", coordinate_transformation_mode=mapping)
    if kind == "grid":
        grid = s.random.uniform(-1.5, 1.5, (shape[0], 9, 9, 2)).astype(np.float32)
        return s.add("GridSample", x, s.input(grid), padding_mode=s.pick("zeros", "border"))
    if s.chance(0.5):
        return s.add("LRN", x, size=3)
    return s.add("InstanceNormalization", x, s.noise(shape[1]), s.noise(shape[1]))
