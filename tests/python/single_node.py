"""Models of one node, and checking them in each form that the compiler treats differently."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import lamina


@dataclass
class Case:
    op: str  # With its domain in front, if it has one.
    opset: int
    inputs: tuple
    outputs: int | list  # How many, or the positions of those that are not left out.
    attributes: dict

    def __str__(self):
        return f"{self.op}-{self.opset}"

    def model(self, runtime_inputs, sized=True):
        """The node alone, and its feed. Inputs past the first `runtime_inputs` are constants."""
        names = ["" if value is None else f"x{index}" for index, value in enumerate(self.inputs)]
        given = [(name, value) for name, value in zip(names, self.inputs, strict=True) if name]
        wanted = range(self.outputs) if isinstance(self.outputs, int) else self.outputs
        results = [f"y{index}" if index in wanted else "" for index in range(max(wanted) + 1)]
        domain, _, op_type = self.op.rpartition(".")
        ports = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(value.dtype),
                value.shape if sized else [None] * value.ndim,
            )
            for name, value in given[:runtime_inputs]
        ]
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, domain=domain, **self.attributes)],
            self.op,
            ports,
            [helper.make_empty_tensor_value_info(name) for name in results if name],
            [numpy_helper.from_array(value, name) for name, value in given[runtime_inputs:]],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1)] if domain else []
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return model, dict(given[:runtime_inputs])

    def forms(self):
        """On the VM, as a static kernel, and folded."""
        return [self.model(len(self.inputs), sized=False), self.model(1), self.model(0)]


def case(op, opset, /, *inputs, outputs=1, **attributes):
    return Case(op, opset, inputs, outputs, attributes)


def run_oracle(node):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Some of its own operators must be told the sizes of their weights.
    model, feed = node.model(len(node.inputs), sized="." in node.op)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def check(node, expected_outputs):
    for model, feed in node.forms():
        outputs = lamina.backend.run_model(model, feed, threads=1)
        for actual, expected in zip(outputs, expected_outputs, strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), repr(node)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, 1e-3, 1e-4, err_msg=repr(node))
            else:
                np.testing.assert_array_equal(actual, expected, err_msg=repr(node))
