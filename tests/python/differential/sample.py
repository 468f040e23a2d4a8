"""One seeded graph with its inputs, and the means of building it."""

import numpy as np
from onnx import helper

from support import graph, node, value

NAN, INF = float("nan"), float("inf")
DENORMAL = 1e-40


class Sample:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights, self.outputs = [], {}, {}, []
        self.opset = 23
        self.tolerance = 1e-3  # Of the largest finite result.
        self.executor = self.pick("graph", "vm")

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def size(self, *choices):
        """Now and then, empty."""
        return 0 if self.chance(0.02) else self.pick(*choices)

    def noise(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def integers(self, low, high, *shape):
        return self.random.integers(low, high + 1, shape).astype(np.float32)

    def sprinkle(self, array, *specials):
        """Puts up to three of `specials` at random places."""
        array = np.array(array)
        for _ in range(self.pick(0, 1, 1, 3) if array.size else 0):
            array.flat[self.random.integers(array.size)] = self.pick(*specials)
        return array

    def with_holes(self, image):
        """Zeros in a block of every channel, or in a whole row of a matrix."""
        image = np.array(image)
        first = self.pick(0, 1, 3)
        image[(..., *[slice(first, first + 5)] * (image.ndim - 2)) if image.ndim > 2 else 0] = 0
        return image

    def input(self, array):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(array)
        return name

    def constant(self, array, dtype=np.float32):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(array, dtype)
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def add(self, op, *operands, **attributes):
        """Operands that are not names become float32 constants."""
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(op, names, [name], **attributes))
        return name

    def either_way(self, op, a, b):
        return self.add(op, *self.pick((a, b), (b, a)))

    def leak(self, name):
        """A near miss: a result inside a pattern is an output too."""
        if self.chance(0.04):
            self.outputs.append(name)
        return name

    def detour(self, x):
        """Steps that change no number, but that an analysis has to see through."""
        way = self.pick("none", "none", "transposes", "branch", "negations")
        if way == "transposes":
            return self.add("Transpose", self.add("Transpose", x))
        if way == "negations":
            return self.add("Neg", self.add("Neg", x))
        if way == "branch":
            self.executor = "vm"
            inner = f"{x}_inside"
            branches = {
                side: graph(
                    [node("Identity", [x], [inner + side])], [], [value(inner + side, None)]
                )
                for side in ("then_branch", "else_branch")
            }
            return self.add("If", self.input(self.chance(0.5)), **branches)
        return x

    def model(self, baked=False):
        """With `baked`, the inputs are constants."""
        # On the VM the shapes stay open, under names that promise nothing.
        ports = [
            value(
                name,
                [f"{name}_{i}" if self.is_open(name, i) else n for i, n in enumerate(x.shape)],
                x.dtype,
            )
            for name, x in self.inputs.items()
        ]
        outputs = [
            helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(self.outputs)
        ]
        weights = self.weights | self.inputs if baked else self.weights
        return helper.make_model(
            graph(self.nodes, [] if baked else ports, outputs, weights),
            opset_imports=[helper.make_opsetid("", self.opset)],
            ir_version=10,
        )

    def is_open(self, name, axis):
        return self.executor == "vm" and axis < self.inputs[name].ndim - 1
