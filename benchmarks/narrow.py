"""Sets the zoo's 16-bit and weight-only int8 twins beside their float32 models, in size and time.

Usage: narrow.py ZOO_FOLDER [MODEL...]. It prints a Markdown table, and its exit status is 1 if a
figure misses its target.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import lamina
from memory import Row, mebibytes, print_table
from models import GROUPS, Inputs, Model
from runtimes import load_lamina
from timing import race

MOST_BYTES_OVER_FILE = 1.05
MOST_TIME_OVER_FLOAT = 1.1
ROUNDS = 15
MATRIX_VECTOR = "matrix_vector"

Array = NDArray[Any]
# From weights and the axis of their channels: an operator that widens, its inputs and attributes.
Narrowing = Callable[[Array, int], tuple[str, list[Array], dict[str, Any]]]


def to_float16(weights: Array, _axis: int) -> tuple[str, list[Array], dict[str, Any]]:
    return "Cast", [weights.astype(np.float16)], {"to": onnx.TensorProto.FLOAT}


def to_bfloat16(weights: Array, _axis: int) -> tuple[str, list[Array], dict[str, Any]]:
    stored = weights.astype(helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    return "Cast", [stored], {"to": onnx.TensorProto.FLOAT}


def to_int8(weights: Array, axis: int) -> tuple[str, list[Array], dict[str, Any]]:
    others = tuple(other for other in range(weights.ndim) if other != axis)
    scales = np.maximum(np.abs(weights).max(others, keepdims=True), 1e-20) / np.float32(127)
    codes = np.round(weights / scales).astype(np.int8)
    return "DequantizeLinear", [codes, scales.ravel()], {"axis": axis}


def save_twin(source: Path, target: Path, narrow: Narrowing) -> None:
    model = onnx.load(source)
    by_columns = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    nodes, tensors = [], []
    for tensor in model.graph.initializer:
        if tensor.data_type != onnx.TensorProto.FLOAT or len(tensor.dims) < 2:
            tensors.append(tensor)
            continue
        axis = len(tensor.dims) - 1 if tensor.name in by_columns else 0
        op, arrays, attributes = narrow(numpy_helper.to_array(tensor), axis)
        names = [f"{tensor.name}.{index}" for index in range(len(arrays))]
        tensors += map(numpy_helper.from_array, arrays, names)
        nodes.append(helper.make_node(op, names, [tensor.name], **attributes))
    graph = model.graph
    graph.CopyFrom(
        helper.make_graph([*nodes, *graph.node], graph.name, graph.input, graph.output, tensors)
    )
    onnx.save(model, target)


def save_matrix_vector(path: Path, size: int = 2048) -> Inputs:
    random = np.random.default_rng(0)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, size]) for name in "xy")
    weights = numpy_helper.from_array(random.standard_normal((size, size), np.float32), "w")
    graph = helper.make_graph([helper.make_node("MatMul", "xw", "y")], "g", [x], [y], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return {"x": random.standard_normal((1, size), np.float32)}


def twin_rows(name: str, zoo: Path, scratch: Path) -> Iterator[Row]:
    if name == MATRIX_VECTOR:
        source, most_time = scratch / "float32.onnx", 1.0
        inputs = save_matrix_vector(source)
    else:
        source, most_time = zoo / f"{name}.onnx", MOST_TIME_OVER_FLOAT
        inputs = Model(name, "zoo", source).inputs()
    files = {"float32": source}
    for label, narrow in (("float16", to_float16), ("bfloat16", to_bfloat16), ("int8", to_int8)):
        files[label] = scratch / f"{label}.onnx"
        save_twin(source, files[label], narrow)

    shapes = {port: array.shape for port, array in inputs.items()}
    runs, stored = {}, {}
    for label, path in files.items():
        library = lamina.build(path, shapes=shapes, threads=1, prefer="size")
        stored[label] = library.memory().to_dict()["constant_bytes"]
        library.export_library(scratch / f"{label}.lam")
        runs[label] = load_lamina(scratch / f"{label}.lam", inputs, 1)
    times = race(runs, ROUNDS)
    for label in list(files)[1:]:
        growth = stored[label] / files[label].stat().st_size
        slowdown = times.ratio(label, "float32")
        cells = [name, label, mebibytes(stored[label]), f"{growth:.3f}"]
        cells += [f"{1e3 * times.median(label):.2f}", f"{slowdown:.2f}"]
        yield Row(cells, growth <= MOST_BYTES_OVER_FILE and slowdown <= most_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("models", nargs="*", default=[*GROUPS["zoo"], MATRIX_VECTOR])
    options = parser.parse_args()
    header = ["Model", "Weights", "Stored", "Over the file", "Latency (ms)", "Over float32's"]
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            row for name in options.models for row in twin_rows(name, options.zoo, Path(folder))
        )
        sys.exit(0 if print_table(header, rows) else 1)


if __name__ == "__main__":
    main()
