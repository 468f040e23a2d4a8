"""A small post-training quantiser, whose every scale a test can find and spoil."""

import numpy as np
import onnx
from onnx import numpy_helper

from support import node, oracle, save_model, value


def save_quantized_twin(float_model, path, images, renames_to_relu=False):
    """Quantises activations to uint8 and weights to int8, folding each ReLU into a range."""
    proto = onnx.load(float_model)
    source = proto.graph.input[0].name
    runs = [{**oracle(float_model, {source: x}, every_tensor=True), source: x} for x in images]
    floats = {t.name: numpy_helper.to_array(t) for t in proto.graph.initializer}
    relu_of = {n.input[0]: n.output[0] for n in proto.graph.node if n.op_type == "Relu"}
    nodes, weights, dequantized = [], {}, {}

    def quantize(real, tensor):
        low = min(0, *(run[tensor].min() for run in runs))
        scale = (max(run[tensor].max() for run in runs) - low) / 255
        weights[f"{tensor}_scale"] = np.float32(scale)
        weights[f"{tensor}_zero"] = np.uint8(round(-low / scale))
        grid = f"{tensor}_scale {tensor}_zero"
        nodes.append(node("QuantizeLinear", f"{real} {grid}", f"q_{tensor}"))
        nodes.append(node("DequantizeLinear", f"q_{tensor} {grid}", f"dq_{tensor}"))
        dequantized[tensor] = f"dq_{tensor}"

    for name, array in floats.items():
        scale = np.abs(array).max() / 127
        weights |= {name: np.round(array / scale).astype(np.int8), f"{name}_scale": scale}
        nodes.append(node("DequantizeLinear", f"{name} {name}_scale", f"dq_{name}"))
        dequantized[name] = f"dq_{name}"
    quantize(source, source)
    for layer in (n for n in proto.graph.node if n.op_type != "Relu"):
        tensor = relu_of.get(layer.output[0], layer.output[0])
        layer.input[:] = [dequantized[name] for name in layer.input]
        if renames_to_relu:
            layer.output[0] = tensor
        nodes.append(layer)
        quantize(layer.output[0], tensor)
    return save_model(path, nodes, proto.graph.input, [value("dq_y", None)], weights)
