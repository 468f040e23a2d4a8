"""Compares activation textures with the live bound and with TVM's reuse rule, on the zoo's
convolutional networks.

Usage: textures.py ZOO_FOLDER. The bound is the most bytes of tensors alive at once. All three take
the same tensors, with the same lifetimes. Weights, which nothing can share, are left out. The exit
status is 1 if Lamina takes more than TVM's rule on any network or, by geometric mean, saves under
15% of that or takes over 1.3 times the bound.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory import Row, mebibytes, print_table, report
from models import CONVOLUTIONAL

TEXEL_BYTES = {"float32": 16, "float16": 8}
TVM_MAX_RATIO = 5
MOST_OVER_BOUND = 1.3


@dataclass
class Image:
    """A tensor on [lower, upper), or a texture that is taken until `upper`."""

    dtype: str
    scope: str
    extent: tuple[int, int]
    lower: int = 0
    upper: int = 0

    def size_bytes(self) -> int:
        return self.extent[0] * self.extent[1] * TEXEL_BYTES[self.dtype]


def qualifies(block: Image, tensor: Image) -> bool:
    axes = zip(block.extent, tensor.extent, strict=True)
    return (
        block.upper <= tensor.lower
        and (block.dtype, block.scope) == (tensor.dtype, tensor.scope)
        and all(max(sizes) // min(sizes) <= TVM_MAX_RATIO for sizes in axes)
    )


def growth_and_waste(block: Image, tensor: Image, axis: int) -> tuple[int, int]:
    grown = max(block.extent[axis], tensor.extent[axis])
    return grown - block.extent[axis], grown - tensor.extent[axis]


def plan_like_tvm(tensors: list[Image]) -> list[Image]:
    """Takes the tensors in running order, and grows the free block that suits each best.

    A block displaces the best so far if, on either axis, it grows less, or as much with less waste.
    TVM's order of candidates is arbitrary; here it is the order in which they were made. In TVM's
    favour, a block that has grown can be used again.
    """
    blocks: list[Image] = []
    for tensor in sorted(tensors, key=lambda tensor: tensor.lower):
        best = None
        for block in blocks:
            if qualifies(block, tensor) and (
                best is None
                or any(
                    growth_and_waste(block, tensor, axis) < growth_and_waste(best, tensor, axis)
                    for axis in (0, 1)
                )
            ):
                best = block
        if best is None:
            best = Image(tensor.dtype, tensor.scope, tensor.extent)
            blocks.append(best)
        best.extent = max(best.extent[0], tensor.extent[0]), max(best.extent[1], tensor.extent[1])
        best.upper = tensor.upper
    return blocks


def activations(textures: list[Any]) -> list[Image]:
    return [
        Image(
            texture["dtype"],
            texture["scope"],
            (tensor["unfolded_width"], tensor["unfolded_height"]),
            tensor["lower"],
            tensor["upper"],
        )
        for texture in textures
        if texture["scope"] != "global.texture-weight"
        for tensor in texture["tensors"]
    ]


def live_bound(tensors: list[Image]) -> int:
    return max(
        sum(tensor.size_bytes() for tensor in tensors if tensor.lower <= step < tensor.upper)
        for step in {tensor.lower for tensor in tensors}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    zoo = parser.parse_args().zoo
    rows, over_bound, over_tvm = [], [], []
    for name in CONVOLUTIONAL:
        memory = report("memory", zoo / f"{name}.onnx", "--device", "opencl")
        tensors = activations(memory["textures"])
        ours, bound = memory["activation_texture_bytes"], live_bound(tensors)
        tvm = sum(map(Image.size_bytes, plan_like_tvm(tensors)))
        over_bound.append(ours / bound)
        over_tvm.append(ours / tvm)
        cells = [mebibytes(ours), mebibytes(bound), f"{ours / bound:.2f}", mebibytes(tvm)]
        rows.append(Row([name, *cells, f"{1 - ours / tvm:.0%}"], ours <= tvm))
    ratio = statistics.geometric_mean(over_bound)
    saving = 1 - statistics.geometric_mean(over_tvm)
    cells = ["Geometric mean", "", "", f"{ratio:.2f}", "", f"{saving:.0%}"]
    rows.append(Row(cells, ratio <= MOST_OVER_BOUND and saving >= 0.15))
    header = ["Model", "Lamina (MiB)", "Live bound (MiB)", "Ratio", "TVM's rule (MiB)", "Saved"]
    sys.exit(0 if print_table(header, rows) else 1)


if __name__ == "__main__":
    main()
