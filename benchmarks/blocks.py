"""Times single products with weights in blocks, beside float32 and ONNX Runtime.

Usage: blocks.py [THREADS]. It prints a Markdown table. Each product is repeated with other weights
until they fill no cache that one core has to itself.
"""

from __future__ import annotations

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import lamina
from timing import race

# Rows, depth and columns: MiniLM's layers, and a small decoder's for a prompt and for a token.
SHAPES = [(128, 384, 384), (128, 384, 1536), (128, 1536, 384), (128, 576, 1536), (1, 576, 1536)]
# Bits, block size and accuracy level. Blocks with equal scales are merged into whole rows.
FORMS = {
    "float32": None,
    "8 bits, per token": (8, 128, 4),
    "4 bits, int8": (4, 32, 4),
    "4 bits, float": (4, 32, 0),
}
COPIES = 8
ROUNDS = 7


def save_products(
    path: Path, shape: tuple[int, int, int], form: tuple[int, int, int] | None
) -> None:
    rows, depth, columns = shape
    random = np.random.default_rng(0)
    nodes, weights = [], {}
    for copy in range(COPIES):
        w, s, b, y = (f"{role}{copy}" for role in "wsby")
        weights[b] = random.standard_normal(columns, np.float32)
        if form is None:
            weights[w] = random.standard_normal((depth, columns), np.float32)
            nodes.append(helper.make_node("Gemm", ["x", w, b], [y]))
            continue
        bits, block_size, level = form
        blocks = -(-depth // block_size)
        weights[w] = random.integers(0, 256, (columns, blocks, block_size * bits // 8), np.uint8)
        scales = random.uniform(0.001, 0.002, (columns, 1 if bits == 8 else blocks))
        weights[s] = np.broadcast_to(scales, (columns, blocks)).astype(np.float32)
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
        node = helper.make_node("MatMulNBits", ["x", w, s, "", "", b], [y], domain="com.microsoft")
        attributes = sizes | {"accuracy_level": level}
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        nodes.append(node)
    graph = helper.make_graph(
        nodes,
        "products",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, depth])],
        [helper.make_tensor_value_info(n.output[0], TensorProto.FLOAT, None) for n in nodes],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def compare(folder: Path, shape: tuple[int, int, int], threads: int) -> None:
    x = np.random.default_rng(1).standard_normal(shape[:2], np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    runs = {}
    for index, (name, form) in enumerate(FORMS.items()):
        path = folder / f"{'x'.join(map(str, shape))}_{index}.onnx"
        save_products(path, shape, form)
        module = lamina.GraphModule(lamina.build(path, threads=threads), threads=threads)
        module.set_input("x", x)
        runs[name] = partial(module.run)
        runs[f"{name} peer"] = partial(
            onnxruntime.InferenceSession(path, options).run, None, {"x": x}
        )
    times = race(runs, ROUNDS)
    for name in FORMS:
        print(
            f"| {'×'.join(map(str, shape))} | {name} | {times.median(name) / COPIES * 1e6:.1f} "
            f"| {times.ratio('float32', name):.2f} | {times.ratio(f'{name} peer', name):.2f} |",
            flush=True,
        )


def main() -> None:
    print("| Product | Weights | Time, µs | Speed over float32 | Speed over ONNX Runtime |")
    print("|---|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            compare(Path(folder), shape, int(sys.argv[1]) if len(sys.argv) > 1 else 1)


if __name__ == "__main__":
    main()
