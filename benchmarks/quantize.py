"""Adds the int8 models to a zoo, with ONNX Runtime's quantisers.

Usage: quantize.py FOLDER. Files that exist already are kept.
"""

from __future__ import annotations

import argparse
import logging
import sys
from pathlib import Path

import numpy as np
from onnxruntime import quantization  # type: ignore[import-untyped]

CALIBRATION_IMAGES = 8


class RandomImages(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        shape = (CALIBRATION_IMAGES, 1, 3, 224, 224)
        self.images = list(np.random.default_rng(0).standard_normal(shape, dtype=np.float32))

    def get_next(self) -> dict[str, object] | None:
        return {"data": self.images.pop()} if self.images else None


def quantize_statically(source: Path, target: Path) -> None:
    """Per channel, with uint8 activations and int8 weights: ONNX Runtime's fastest form."""
    quantization.quantize_static(
        source,
        target,
        RandomImages(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def quantize_dynamically(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QInt8)


RECIPES = {
    "resnet18": quantize_statically,
    "resnet50": quantize_statically,
    "mobilenet_v2": quantize_statically,
    "squeezenet1_1": quantize_statically,
    "minilm": quantize_dynamically,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    logging.disable(logging.WARNING)
    for name, quantize in RECIPES.items():
        path = folder / f"{name}_int8.onnx"
        if path.exists():
            continue
        print(f"making {path}", file=sys.stderr, flush=True)
        unfinished = path.with_suffix(".part")
        quantize(folder / f"{name}.onnx", unfinished)
        unfinished.rename(path)


if __name__ == "__main__":
    main()
