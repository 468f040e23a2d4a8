"""Compares the texture planner with TVM's reuse rule, on the zoo's convolutional networks.

Usage: textures.py ZOO_FOLDER. Both plan the same tensors, with the same lifetimes. Weights, which
neither can share, are left out. The exit status is 1 if Lamina takes more on any network, or saves
under 15% by geometric mean.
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


def compare(textures: list[Any]) -> tuple[int, int]:
    """The bytes that Lamina and TVM's rule take for the tensors in these textures."""
    ours, tensors = [], []
    for texture in textures:
        kind = texture["dtype"], texture["scope"]
        ours.append(Image(*kind, (texture["width"], texture["height"])))
        for tensor in texture["tensors"]:
            extent = tensor["width"], tensor["height"]
            tensors.append(Image(*kind, extent, tensor["lower"], tensor["upper"]))
    return sum(map(Image.size_bytes, ours)), sum(map(Image.size_bytes, plan_like_tvm(tensors)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    zoo = parser.parse_args().zoo
    rows, ratios = [], []
    for name in CONVOLUTIONAL:
        textures = report("memory", zoo / f"{name}.onnx", "--device", "opencl")["textures"]
        ours, tvm = compare([t for t in textures if t["scope"] != "global.texture-weight"])
        ratios.append(ours / tvm)
        rows.append(Row([name, *map(mebibytes, (ours, tvm)), f"{1 - ours / tvm:.0%}"], ours <= tvm))
    saving = 1 - statistics.geometric_mean(ratios)
    rows.append(Row(["geometric mean", "", "", f"{saving:.0%}"], saving >= 0.15))
    sys.exit(0 if print_table(["Model", "Lamina (MiB)", "TVM's rule (MiB)", "Saved"], rows) else 1)


if __name__ == "__main__":
    main()
