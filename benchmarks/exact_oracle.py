"""Makes ONNX Runtime an exact judge of quantised models, for the benchmark and the tests.

Without VNNI, its products of uint8 activations and int8 weights saturate, even with graph
optimisation off. Those of two uint8 operands do not.
"""

import numpy as np
import onnx
from onnx import numpy_helper

# The positions of the activations' zero point, the weights, and the weights' zero point.
INTEGER_PRODUCTS = {
    "ConvInteger": (2, 1, 3),
    "MatMulInteger": (2, 1, 3),
    "QGemm": (2, 3, 5),
    "QLinearConv": (2, 3, 5),
    "QLinearMatMul": (2, 3, 5),
}


def use_unsigned_weights(model: onnx.ModelProto) -> None:
    """Adds 128 to such weights and to their zero points, which leaves the model's meaning alone."""
    graph = model.graph
    signed = {each.name: each for each in graph.initializer if each.data_type == each.INT8}
    raised = set()
    for node in graph.node:
        positions = INTEGER_PRODUCTS.get(node.op_type)
        if positions is None or len(node.input) <= max(positions):
            continue
        activations_signed, *weights_signed = (node.input[at] in signed for at in positions)
        if activations_signed or not all(weights_signed):
            continue
        for position in positions[1:]:
            raised.add(node.input[position])
            node.input[position] += "+128"
    for name in sorted(raised):
        values = numpy_helper.to_array(signed[name]).astype(np.int16) + 128
        graph.initializer.append(numpy_helper.from_array(values.astype(np.uint8), f"{name}+128"))
