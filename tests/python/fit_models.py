"""Small seeded models for the tests of fit, and samples for them."""

import numpy as np

from support import node, random_array, save_model, value

WIDTH = 96
LAYER_BYTES = 4 * WIDTH * WIDTH


def save_planted(path, batch=1):
    """Four equal products. The third has one huge weight in each column, on an input that is always
    zero, so rounding a column to integers loses all its other weights."""
    weights = {f"w{i}": random_array(WIDTH, WIDTH, seed=i) / WIDTH**0.5 for i in range(4)}
    weights["w1"][:, 0] = 0
    weights["w2"][0, :] = 1e7
    nodes = [
        node("MatMul", "x w0", "a", "first"),
        node("Relu", "a", "b"),
        node("MatMul", "b w1", "c", "second"),
        node("MatMul", "c w2", "d", "planted"),
        node("Relu", "d", "e"),
        node("MatMul", "e w3", "y", "last"),
    ]
    ports = [value("x", [batch, WIDTH])], [value("y", [batch, WIDTH])]
    return save_model(path, nodes, *ports, weights)


def save_mobile(path, opset=11):
    """Batch norms, a depthwise layer, a gate, a residual, a concatenation and a softmax."""
    shapes = {"stem": (32, 3, 3, 3), "deep": (32, 1, 3, 3), "wide": (32, 32, 3, 3)}
    shapes |= {"side": (32, 32, 3, 3), "head": (40, 64)}
    weights = {
        name: random_array(*shape, seed=seed) / np.prod(shape[1:]) ** 0.5
        for seed, (name, shape) in enumerate(shapes.items())
    }
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    weights |= {"scale": 1 + random_array(32) / 4, "shift": random_array(32, seed=9)}
    weights["variance"] = np.full(32, 0.5, np.float32)
    nodes = [
        node("Conv", "x stem", "c1", "stem", pads=[1] * 4),
        node("BatchNormalization", "c1 scale shift shift variance", "n1", "norm"),
        node("Relu", "n1", "r1"),
        node("MaxPool", "r1", "p1", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p1 deep", "c2", "deep", pads=[1] * 4, group=32),
        node("Sigmoid", "c2", "gate"),
        node("Mul", "c2 gate", "s2"),
        node("Conv", "s2 wide shift", "c3", "wide", pads=[1] * 4),
        node("Add", "c3 p1", "sum"),
        node("Relu", "sum", "r3"),
        node("Conv", "r3 side", "c4", "side", pads=[1] * 4),
        node("Concat", "r3 c4", "both", axis=1),
        node("GlobalAveragePool", "both", "mean"),
        node("Squeeze", "mean", "flat", axes=[2, 3]),
        node("Gemm", "flat head", "logits", "head", transB=1),
        node("Softmax", "logits", "y"),
    ]
    ports = [value("x", [1, 3, 16, 16])], [value("y", [1, 40])]
    return save_model(path, nodes, *ports, weights, opset=opset)


def save_stream(path):
    """A recurrent cell whose memory is long, so that a wrong order of frames would show."""
    weights = {
        name: random_array(WIDTH, WIDTH, seed=seed) / WIDTH**0.5
        for seed, name in enumerate(["enter", "mix", "leave"])
    }
    weights["keep"] = np.float32(0.9)
    nodes = [
        node("MatMul", "x enter", "a", "enter"),
        node("Mul", "state keep", "kept"),
        node("Add", "a kept", "state_out"),
        node("MatMul", "state_out mix", "b", "mix"),
        node("Mul", "b gain", "scaled"),
        node("Relu", "scaled", "c"),
        node("MatMul", "c leave", "y", "leave"),
    ]
    inputs = [value("x", [1, WIDTH]), value("state", [1, WIDTH]), value("gain", [])]
    outputs = [value("y", [1, WIDTH]), value("state_out", [1, WIDTH])]
    return save_model(path, nodes, inputs, outputs, weights)


def save_encoder(path):
    """An embedding table and a product with a bias, for sentences of any length."""
    weights = {"table": random_array(300, 64), "w": random_array(64, 128, seed=1) / 8}
    weights["bias"] = random_array(128, seed=2)
    nodes = [
        node("Gather", "table ids", "a", "embed"),
        node("MatMul", "a w", "b", "project"),
        node("Add", "b bias", "y"),
    ]
    ports = [value("ids", [1, "length"], np.int64)], [value("y", [1, "length", 128])]
    return save_model(path, nodes, *ports, weights)


def save_samples(path, count, *shape):
    np.save(path, random_array(count, *shape, seed=100))
    return path


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
