"""Seeded random graphs, in which the passes meet in unplanned ways, match ONNX Runtime."""

import os

import numpy as np
import pytest

from support import assert_close, input_flags, node, oracle, run_outputs, save_model, value


class RandomGraph:
    """Each step adds operators on earlier tensors, and returns the new tensor's name and shape."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.input_shape = (
            self.pick(1, 1, 2),
            self.pick(1, 3, 4, 6),
            self.pick(4, 7),
            self.pick(4, 6),
        )
        self.tensors = [("x", self.input_shape)]
        self.nodes, self.weights = [], {}
        image_steps = [self.conv, self.conv, self.conv, self.pool, self.pad, self.norm, self.gate]
        any_steps = [
            self.activation,
            self.affine,
            self.binary,
            self.binary,
            self.concat,
            self.slice,
        ]
        any_steps += [self.transpose, self.reshape, self.matmul, self.reduce, self.softmax]
        for _ in range(12):
            name, shape = self.tensors[-min(self.pick(1, 1, 1, 1, 2, 3), len(self.tensors))]
            step = self.pick(*any_steps, *(image_steps if len(shape) == 4 else []))
            self.tensors.append(step(name, shape))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def axis(self, shape):
        return int(self.random.integers(-len(shape), len(shape)))

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = array
        return name

    def floats(self, *shape, low=-0.7):
        return self.constant(np.asarray(self.random.uniform(low, 0.7, shape), np.float32))

    def ints(self, *values):
        return self.constant(np.array(values, np.int64))

    def add(self, op, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(op, list(inputs), [name], **attributes))
        return name

    def conv(self, x, shape):
        n, channels, height, width = shape
        groups, kernel, stride = self.pick(1, 1, channels), self.pick(1, 3), self.pick(1, 1, 2)
        outputs = self.pick(channels, 5) if groups == 1 else channels
        operands = [self.floats(outputs, channels // groups, kernel, kernel), self.floats(outputs)]
        window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": groups}
        y = self.add("Conv", x, *operands[: self.pick(1, 2)], **window)
        return y, (n, outputs, -(-height // stride), -(-width // stride))

    def pool(self, x, shape):
        kernel = [min(2, size) for size in shape[2:]]
        y = self.add(self.pick("MaxPool", "AveragePool"), x, kernel_shape=kernel)
        return y, (*shape[:2], shape[2] - kernel[0] + 1, shape[3] - kernel[1] + 1)

    def pad(self, x, shape):
        before, after = ([0, self.pick(0, 0, 0, 1), self.pick(0, 1), self.pick(0, 1)] for _ in "ab")
        y = self.add(
            "Pad", x, self.ints(*before, *after), mode=self.pick("constant", "constant", "edge")
        )
        return y, tuple(map(sum, zip(shape, before, after, strict=True)))

    def norm(self, x, shape):
        statistics = [self.floats(shape[1], low=low) for low in (-0.7, -0.7, -0.7, 0.3)]
        return self.add("BatchNormalization", x, *statistics), shape

    def gate(self, x, shape):
        return self.add("Mul", x, self.add("Sigmoid", self.add("GlobalAveragePool", x))), shape

    def activation(self, x, shape):
        y = self.add(
            self.pick("Relu", "Sigmoid", "Tanh", "HardSigmoid", "LeakyRelu", "Sin", "Identity"), x
        )
        return self.add("Mul", x, y) if self.pick(True, False, False) else y, shape

    def affine(self, x, shape):
        kept = [self.pick(1, 1, size) for size in shape[self.random.integers(len(shape) + 1) :]]
        op, constant = self.pick("Add", "Sub", "Mul", "Div"), self.floats(*kept, low=0.3)
        swapped = op != "Div" and self.pick(True, False)
        return self.add(op, *([constant, x] if swapped else [x, constant])), shape

    def like(self, shape):
        return self.pick(*(name for name, other in self.tensors if other == shape))

    def binary(self, x, shape):
        return self.add(self.pick("Add", "Add", "Sub", "Mul", "Max"), self.like(shape), x), shape

    def concat(self, x, shape):
        axis = self.axis(shape)
        return self.add("Concat", x, self.like(shape), axis=axis), resized(
            shape, axis, 2 * shape[axis]
        )

    def slice(self, x, shape):
        axis = self.axis(shape)
        size = self.pick(shape[axis], shape[axis] // 2 + 1)
        return self.add("Slice", x, self.ints(-size), self.ints(99), self.ints(axis)), resized(
            shape, axis, size
        )

    def transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        if len(shape) == 4:
            order = self.pick(order, [0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2])
        return self.add("Transpose", x, perm=order), tuple(shape[axis] for axis in order)

    def reshape(self, x, shape):
        """Merges two axes or adds one, with a target computed from the shape as exporters do."""
        at = int(self.random.integers(len(shape) - 1))
        merges = len(shape) > 2 and (len(shape) == 4 or self.pick(True, False))
        end, size = (at + 2, shape[at] * shape[at + 1]) if merges else (at, 1)
        parts = [self.add("Shape", x, end=at), self.ints(-1), self.add("Shape", x, start=end)]
        return self.add("Reshape", x, self.add("Concat", *parts, axis=0)), (
            *shape[:at],
            size,
            *shape[end:],
        )

    def matmul(self, x, shape):
        columns = self.pick(shape[-1], 3)
        return self.add("MatMul", x, self.floats(shape[-1], columns)), (*shape[:-1], columns)

    def reduce(self, x, shape):
        axis = self.axis(shape) % len(shape)
        keep = len(shape) == 2 or self.pick(True, False)
        y = self.add(self.pick("ReduceMean", "ReduceMax"), x, self.ints(axis), keepdims=int(keep))
        return y, resized(shape, axis, 1) if keep else shape[:axis] + shape[axis + 1 :]

    def softmax(self, x, shape):
        return self.add("Softmax", x, axis=self.axis(shape)), shape


def resized(shape, axis, size):
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAMINA_RANDOM_GRAPHS", 100))))
def test_a_random_graph_matches_on_both_executors(tmp_path, seed):
    graph = RandomGraph(seed)
    outputs = dict.fromkeys([graph.tensors[-1][0], graph.pick(*graph.tensors[1:])[0]])
    ports = (
        [value("x", ["n", graph.input_shape[1], "h", "w"])],
        [value(name, None) for name in outputs],
    )
    path = save_model(tmp_path / "m.onnx", graph.nodes, *ports, graph.weights)
    inputs = {"x": graph.random.uniform(-1, 1, graph.input_shape).astype(np.float32)}
    expected = oracle(path, inputs).values()
    for executor in ["graph", "vm"]:
        results = run_outputs(
            path, tmp_path, *input_flags(tmp_path, inputs), "--executor", executor
        )
        for actual, wanted in zip(results, expected, strict=True):
            assert_close(actual, wanted)
