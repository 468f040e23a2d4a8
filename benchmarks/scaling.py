"""Shows how compile time and memory grow with the number of nodes, in chains and in wide graphs."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import NodeProto, TensorProto, helper

SIZES = (5_000, 50_000)
# Sin has no fused form, so the graphs keep at least half of their nodes as kernel calls.
OPERATORS = ("Sin", "Relu")


def chain(count: int) -> list[NodeProto]:
    names = ["x", *(f"t{index}" for index in range(count - 1)), "y"]
    return [helper.make_node(OPERATORS[i % 2], [names[i]], [names[i + 1]]) for i in range(count)]


def wide(count: int) -> list[NodeProto]:
    """Distinct branches from one input, all alive until one node joins them."""
    nodes = []
    for index in range(count // 3):
        nodes += [
            helper.make_node("Constant", [], [f"c{index}"], value_float=float(index)),
            helper.make_node("Add", ["x", f"c{index}"], [f"a{index}"]),
            helper.make_node("Sin", [f"a{index}"], [f"s{index}"]),
        ]
    return [*nodes, helper.make_node("Sum", [f"s{i}" for i in range(count // 3)], ["y"])]


def compile_cost(lamina: Path, nodes: list[NodeProto], folder: Path) -> tuple[float, float]:
    """CPU seconds and peak resident MiB."""
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 8, 8, 16])] for name in "xy"
    ]
    graph = helper.make_graph(nodes, "scaling", ports[0], ports[1])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "m.onnx"
    )
    # Through GNU time, since a direct child would inherit this process's peak memory.
    script = '"$0" compile "$1/m.onnx" -o "$1/m.lam" >/dev/null 2>&1'
    timed = [
        "/usr/bin/time",
        "--format",
        "%U %S %M",
        "sh",
        "-c",
        script,
        os.fspath(lamina),
        os.fspath(folder),
    ]
    user, system, kib = subprocess.run(
        timed, capture_output=True, text=True, check=True
    ).stderr.split()
    return float(user) + float(system), int(kib) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lamina", type=Path, default=Path("build/bin/lamina"))
    lamina = parser.parse_args().lamina
    shapes: list[Callable[[int], list[NodeProto]]] = [chain, wide]
    print("| Graph | Nodes | CPU seconds | Peak resident MiB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for shape in shapes:
            for count in SIZES:
                seconds, mib = compile_cost(lamina, shape(count), Path(folder))
                print(f"| {shape.__name__} | {count:,} | {seconds:.2f} | {mib:.0f} |")


if __name__ == "__main__":
    main()
