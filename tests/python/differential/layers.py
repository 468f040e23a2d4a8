"""Patterns around convolutions and products."""

import numpy as np

from differential.sample import DENORMAL, INF, NAN

ACTIVATIONS = ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish", "Gelu"]


class Layer:
    """A convolution or a product, of a shape for which some tuned kernel is chosen."""

    def __init__(self, s, *kinds):
        self.s = s
        self.kind = s.pick(
            *kinds or ("winograd", "winograd", "conv", "depthwise", "transposed", "MatMul", "Gemm")
        )
        self.attributes, self.pad = {}, 0
        self.channels = s.pick(1, 5, 8, 24)
        if self.kind in ("MatMul", "Gemm"):
            depth = s.size(1, 7, 40, 400)
            lead = [s.size(1, 3)] if self.kind == "MatMul" and s.chance(0.3) else []
            self.x, self.w = (*lead, s.size(1, 2, 9), depth), (depth, self.channels)
            self.y = (*self.x[:-1], self.channels)
            self.per_channel = (self.channels,)
            return
        inputs, kernel, side = s.pick(3, 6), s.pick(1, 3), s.pick(3, 6, 9)
        if self.kind == "winograd":
            inputs, self.channels, kernel, side = s.pick(32, 36), s.pick(32, 37), 3, s.pick(6, 15)
        self.w = (self.channels, inputs, kernel, kernel)
        if self.kind == "depthwise":
            inputs, self.w = self.channels, (self.channels, 1, kernel, kernel)
            self.attributes["group"] = self.channels
        if self.kind == "transposed":
            self.w = (inputs, self.channels, kernel, kernel)
        if self.kind != "transposed" and s.chance(0.2):
            self.pad = kernel // 2
        else:
            self.attributes["pads"] = [kernel // 2] * 4
        self.x = (s.size(1, 1, 2), inputs, side, side + 1)
        self.y = (self.x[0], self.channels, side, side + 1)
        self.per_channel = (self.channels, 1, 1)

    def apply(self, x, weights, bias=None, may_vary=True):
        s = self.s
        if self.pad:
            x = s.add("Pad", x, s.ints(*[0, 0, self.pad, self.pad] * 2))
        operands = [s.input(weights) if may_vary and s.chance(0.1) else weights]
        if bias is not None and self.kind in ("MatMul", "Gemm"):
            return s.add("Add", s.add(self.kind, x, *operands, **self.attributes), bias)
        op = {"MatMul": "MatMul", "Gemm": "Gemm", "transposed": "ConvTranspose"}.get(
            self.kind, "Conv"
        )
        return s.leak(s.add(op, x, *operands, *[] if bias is None else [bias], **self.attributes))


def special_values(s):
    """NaNs, infinities and huge numbers, through a layer and all that can join it."""
    layer = Layer(s)
    x = s.input(s.sprinkle(s.noise(*layer.x), NAN, INF, -INF, 0, s.pick(1e30, 1e34)))
    weights = s.noise(*layer.w, scale=0.2)
    if s.chance(0.3):
        weights[s.random.random(layer.w) < 0.3] = 0
    elif s.chance(0.1) and layer.kind != "transposed":
        weights = s.sprinkle(weights, INF, NAN)
    y = layer.apply(x, weights, s.pick(None, s.noise(layer.channels)))
    for _ in range(s.pick(0, 1, 2, 3)):
        step = s.pick("scale", "shift", "norm", "residual", "activation")
        by_channel = s.noise(*s.pick((), layer.per_channel))
        if step == "scale":
            y = s.add(s.pick("Mul", "Div"), y, s.sprinkle(by_channel, 1, 2, -1, INF, NAN))
        elif step == "shift":
            y = s.add(s.pick("Add", "Sub"), y, s.sprinkle(by_channel, 0, 1, -INF, -1e9))
        elif step == "norm" and (len(layer.y) != 3):
            gain, shift, mean, root = s.noise(4, layer.channels)
            y = s.add("BatchNormalization", y, s.sprinkle(gain, 0), shift, mean, root**2 + 0.1)
        elif step == "residual":
            y = s.either_way("Add", y, s.input(s.sprinkle(s.noise(*layer.y), NAN, INF)))
        else:
            y = s.add(s.pick(*ACTIVATIONS), y)
    return y


def extreme_scales(s):
    """Every result of the source is in range, although a product of its constants need not be."""
    layer = Layer(s)
    total = s.pick(-40, -30, -15, 0, 10, 30)
    of_weights = s.pick(*(e for e in (-40, -30, -20, 0, 10, 30) if abs(total - e) <= 30))
    x = s.input(s.noise(*layer.x, scale=10.0 ** (total - of_weights)))
    steps = s.pick(1, 2) if total < -35 else s.pick(0, 1, 2)
    if layer.kind == "Gemm" and abs(total) <= 10 and s.chance(0.5):
        layer.attributes["alpha"] = s.pick(1e25, 1e-20, 3.0)
        total, steps = 0, 0
    y = layer.apply(x, s.noise(*layer.w, scale=10.0**of_weights), may_vary=of_weights > -35)
    for _ in range(steps):
        exponent = s.pick(*(e for e in (-25, -20, -3, 3, 20, 30) if abs(total + e) <= 30))
        total += exponent
        factors = 1 + s.random.random(s.pick((), layer.per_channel))
        op, sign = s.pick(("Mul", 1), ("Div", -1))
        y = s.add(op, y, factors * 10.0 ** (sign * exponent))
    return y


def read_exactly(s, y):
    y = s.detour(y)
    reader = s.pick(
        "Equal", "Greater", "Floor", "Ceil", "Round", "Sign", "Cast", "Sqrt", "Log", "Div"
    )
    if reader in ("Equal", "Greater"):
        return s.add(reader, y, s.pick(0, 0, 1))
    if reader == "Cast":
        return s.add("Cast", y, to=s.pick(7, 9))
    if reader == "Div":
        return s.add("Div", 1, s.add("Abs", y))
    return s.add(reader, y)


def exact_sums(s):
    """Masks and small integers are summed, perhaps scaled or shifted, and then read exactly."""
    s.tolerance = 1e-6
    layer = Layer(s)
    step = s.pick(1, 1, 41, 49, 10)
    x = (
        s.with_holes(s.integers(*s.pick((1, 1), (0, 1), (-2, 2)), *layer.x))
        if 0 not in layer.x
        else s.noise(*layer.x)
    )
    weights = s.integers(*s.pick((1, 1), (-1, 1), (0, 3)), *layer.w)
    bias = s.pick(None, None, s.integers(-2, 2, layer.channels))
    guards = step == 1 and s.chance(0.3)
    if guards:
        bias = np.full(layer.channels, 1e-9, np.float32)
    y = layer.apply(s.input(x * step), weights, None if step != 1 else bias)
    if step != 1:
        divisors = np.full(s.pick((), layer.per_channel), step)
        y = s.add("Div", y, divisors) if s.chance(0.7) else s.add("Mul", y, 1 / divisors)
    elif not guards and s.chance(0.3):
        y = s.add("Sub", s.add("Add", s.add("Mul", y, 0.25), 12582912), 12582912)  # It rounds.
    if s.chance(0.2):
        y = s.add("Relu", y)
    return read_exactly(s, y)


def sums_of_zeros(s):
    """Whatever the weights, a window of zeros gives zero, and so does the next layer."""
    first = Layer(s, "winograd")
    x = s.input(s.with_holes(s.noise(*first.x)))
    if s.chance(0.5):
        s.tolerance = 1e-4
        y = first.apply(s.add("Mul", x, x), abs(s.noise(*first.w)))
        return s.add("Sqrt", s.detour(y))
    y = first.apply(x, s.noise(*first.w))
    if s.chance(0.5):
        y = s.add("Conv", s.add("Abs", y), abs(s.noise(4, first.channels, 1, 1)))
    return s.add("Equal", s.add(s.pick("Abs", "Tanh", "Identity"), y), 0)


def exact_means(s):
    """Other operators that divide a sum of small integers."""
    side = s.pick(3, 7, 11)
    x = s.input(s.with_holes(np.ones((s.size(1), s.pick(1, 20), side + 8, side + 9), np.float32)))
    kind = s.pick("pool", "mean", "clip", "norm")
    if kind == "pool":
        y = s.add("AveragePool", x, kernel_shape=[side, s.pick(side, 5)])
    elif kind == "mean":
        y = s.add("ReduceMean", x, s.ints(3))
    elif kind == "clip":
        top = s.pick(6, 41, 47)
        y = s.add("Div", s.add("Clip", s.add("Mul", x, top), 0, top), top)
    else:
        ones = np.ones(s.inputs[x].shape[1])
        y = s.add("BatchNormalization", x, ones * 0.7, ones * 1e-9, ones, ones * 3)
        return s.add("Greater", y, 0)
    return s.add(*s.pick(("Floor", y), ("Equal", y, 1)))


def input_scales(s):
    """Squeeze-and-excite, whose scale need not be a gate."""
    x_size, scale_size, w_size = s.pick((1, 1, 1), (1e-30, 1e30, 1e10), (1e30, 1e-30, 1e-20))
    x = s.input(s.sprinkle(s.noise(s.size(1, 2), 6, 5, 4, scale=x_size), NAN, INF))
    x = s.add("Conv", x, np.eye(6).reshape(6, 6, 1, 1)) if x_size != 1 else x
    scale = s.input(s.noise(len(s.inputs["x0"]), 6, 1, 1, scale=scale_size))
    if scale_size == 1:
        x = s.add("Conv", x, s.noise(6, 6, 1, 1))
        scale = s.add(s.pick("Sigmoid", "HardSigmoid"), scale)
    return s.add("Conv", s.either_way("Mul", x, scale), s.noise(4, 6, 1, 1, scale=w_size))


def denormal_weights(s):
    """A few among normal ones count for nothing, except against an infinity."""
    layer = Layer(s, "conv", "depthwise", "MatMul")
    weights = s.noise(*layer.w)
    weights[..., 1:][s.random.random(layer.w)[..., 1:] < 0.3] = DENORMAL
    return layer.apply(s.input(s.sprinkle(s.noise(*layer.x), INF, 0)), weights, may_vary=False)


def quantised(s):
    """With scales of few bits every step of the source is exact, ties included."""
    s.tolerance = 0

    def decoded(codes, scale):
        return s.add("DequantizeLinear", codes, scale)

    layer = Layer(s, "winograd", "conv", "depthwise", "MatMul")
    unit = s.pick(1, 1, 2.0**-70, 2.0**60)
    x = decoded(s.input(s.integers(0, 5, *layer.x).astype(np.uint8)), unit)
    kind = s.pick("layer", "layer", "Add", "pool")
    if kind == "layer":
        y = layer.apply(
            x, decoded(s.constant(s.integers(-1, 2, *layer.w), np.int8), 1 / unit), may_vary=False
        )
        unit = 1
    elif kind == "pool" and len(layer.x) == 4:
        y = s.add("AveragePool", x, kernel_shape=[2, 3])
    else:
        y = s.add("Add", x, decoded(s.input(s.integers(0, 200, *layer.x).astype(np.uint8)), unit))
    return s.add("QuantizeLinear", y, unit * s.pick(1, 2, 6, 14))
