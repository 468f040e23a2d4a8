"""What the end-to-end tests share: running the command, and writing small ONNX models."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from exact_oracle import use_unsigned_weights

ROOT = Path(__file__).resolve().parents[2]
LAMINA = Path(os.environ.get("LAMINA_BIN", ROOT / "build/bin/lamina")).resolve()


def lamina(*arguments, status=0, **options):
    """Runs the command, checks its exit status, and returns the finished process."""
    command = [LAMINA, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == status, f"exit {result.returncode}: {result.stderr}"
    return result


def lamina_json(*arguments, **options):
    document = json.loads(lamina(*arguments, "--format", "json", **options).stdout)
    assert document["schema"] == 1
    return document


def lamina_error(*arguments, status=2, **options):
    """Runs a command that must fail with one message and no result, and returns the message."""
    result = lamina(*arguments, status=status, **options)
    assert result.stdout == ""
    assert result.stderr.count("error: ") == 1, result.stderr
    return result.stderr


def input_flags(folder, inputs, flag="--input"):
    """Saves arrays in `folder`, and returns the options that pass them."""
    flags = []
    for index, (name, value) in enumerate(inputs.items()):
        path = Path(folder) / f"{flag.strip('-')}_{index}.npy"
        np.save(path, value)
        flags += [flag, f"{name}={path}"]
    return flags


def run_outputs(model, folder, *arguments):
    """The arrays that `lamina run` writes."""
    report = lamina_json("run", model, "--output-dir", Path(folder) / "outputs", *arguments)
    return [np.load(output["file"]) for output in report["outputs"]]


def value(name, shape, dtype=np.float32):
    """Declares an input or output. A dimension may be a name, and `shape` may be None."""
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def node(op, inputs, outputs, name=None, **attributes):
    """A node whose inputs and outputs are lists, or names separated by spaces."""
    inputs, outputs = (x.split() if isinstance(x, str) else x for x in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, name=name, **attributes)


def graph(nodes, inputs, outputs, weights=None, name="graph"):
    tensors = [numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()]
    return helper.make_graph(nodes, name, inputs, outputs, tensors)


def save_model(path, nodes, inputs, outputs, weights=None, opset=18):
    model = helper.make_model(
        graph(nodes, inputs, outputs, weights),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=9,
    )
    onnx.save(model, path)
    return path


def random_array(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def save_convnet(path, size=16, batch=1, input_name="x"):
    """Three convolutions with a residual, a concatenation, pooling and a classifier."""
    weights = {
        "w1": random_array(8, 3, 3, 3, seed=1) / 4,
        "b1": random_array(8, seed=2),
        "w2": random_array(8, 8, 3, 3, seed=3) / 8,
        "w3": random_array(8, 8, 1, 1, seed=4) / 3,
        "w4": random_array(10, 16, seed=5) / 4,
    }
    nodes = [
        node("Conv", [input_name, "w1", "b1"], "c1", "conv1", pads=[1] * 4),
        node("Relu", "c1", "r1", "relu1"),
        node("Conv", "r1 w2", "c2", "conv2", pads=[1] * 4),
        node("Add", "c2 r1", "sum", "add"),
        node("Relu", "sum", "r2", "relu2"),
        node("Conv", "r2 w3", "c3", "conv3"),
        node("Concat", "r2 c3", "both", "concat", axis=1),
        node("MaxPool", "both", "pooled", "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("GlobalAveragePool", "pooled", "mean", "average"),
        node("Flatten", "mean", "flat", "flatten"),
        node("Gemm", "flat w4", "y", "classifier", transB=1),
    ]
    inputs = [value(input_name, [batch, 3, size, size])]
    return save_model(path, nodes, inputs, [value("y", [batch, 10])], weights)


def oracle(model, inputs, every_tensor=False):
    """ONNX Runtime's results by name, with its graph optimisations off."""
    proto = onnx.load(model)
    use_unsigned_weights(proto)
    if every_tensor:
        known = {output.name for output in proto.graph.output}
        names = [name for n in proto.graph.node for name in n.output if name and name not in known]
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return dict(
        zip((o.name for o in session.get_outputs()), session.run(None, inputs), strict=True)
    )


def assert_close(actual, expected, tolerance=1e-4):
    """The largest error is at most `tolerance` of the largest expected value."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bound = tolerance * float(np.abs(expected).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound)
