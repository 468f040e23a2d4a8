"""The models that are compared, and their seeded inputs.

Usage: models.py FOLDER prints the names of the exports that a zoo lacks.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]
InputMaker = Callable[[np.random.Generator], Inputs]


def floats(name: str, shape: tuple[int, ...], random: np.random.Generator) -> Inputs:
    return {name: random.standard_normal(shape, dtype=np.float32)}


def pixels(name: str, shape: tuple[int, ...], random: np.random.Generator) -> Inputs:
    return {name: random.integers(0, 256, shape).astype(np.float32)}


def sentence(random: np.random.Generator) -> Inputs:
    """128 tokens, of which the last 8 are padding."""
    return {
        "input_ids": random.integers(1000, 30000, (1, 128)),
        "attention_mask": (np.arange(128)[None] < 120).astype(np.int64),
        "token_type_ids": np.zeros((1, 128), np.int64),
    }


def audio_frame(random: np.random.Generator) -> Inputs:
    return {
        "input": 0.1 * random.standard_normal((1, 576), dtype=np.float32),
        "state": 0.1 * random.standard_normal((2, 1, 128), dtype=np.float32),
        "sr": np.array(16000, np.int64),
    }


image = partial(floats, "data", (1, 3, 224, 224))
vit_image = partial(floats, "pixel_values", (1, 3, 224, 224))

CONVOLUTIONAL = (
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v3_large",
    "efficientnet_b0",
    "squeezenet1_1",
)
# Networks of other kinds, which no kernel was written for.
OTHER_NETWORKS = (
    "resnext50_32x4d",
    "regnet_y_800mf",
    "densenet121",
    "shufflenet_v2_x1_0",
    "convnext_tiny",
    "swin_t",
)
# By name, a network and the shape of its images.
RESIZED = {
    "resnet18_batch8": ("resnet18", (8, 3, 224, 224)),
    "mobilenet_v2_640": ("mobilenet_v2", (1, 3, 640, 640)),
}
GROUPS: dict[str, dict[str, InputMaker]] = {
    "zoo": {
        **dict.fromkeys(CONVOLUTIONAL, image),
        "minilm": sentence,
        "vit_small": vit_image,
    },
    "others": {
        **dict.fromkeys(OTHER_NETWORKS, image),
        **{name: partial(floats, "data", shape) for name, (_, shape) in RESIZED.items()},
    },
    "exports": {
        "resnet18_dynamo": image,
        "mobilenet_v3_large_dynamo": image,
        "minilm_dynamo": sentence,
        "vit_small_dynamo": vit_image,
        "minilm_dynamic": sentence,
        "minilm_pretrained": sentence,
    },
    "int8": {
        "resnet18_int8": image,
        "resnet50_int8": image,
        "mobilenet_v2_int8": image,
        "squeezenet1_1_int8": image,
        "minilm_int8": sentence,
    },
    "small": {
        "mnist": partial(floats, "Input3", (1, 1, 28, 28)),
        "mlperf_tiny_vww_float": partial(floats, "input_1", (1, 3, 96, 96)),
        "mlperf_tiny_resnet8_int8": partial(pixels, "input_1", (1, 32, 32, 3)),
        "mobilenet_v2_035_128": partial(floats, "input_1", (1, 3, 128, 128)),
        "ultraface_rfb320": partial(floats, "input", (1, 3, 240, 320)),
        "ppocr_cls": partial(floats, "x", (1, 3, 48, 192)),
        "silero_vad": audio_frame,
        "tract_qlstm_scan": partial(floats, "input", (3, 3)),
    },
}
QUANTISED = {*GROUPS["int8"], "mlperf_tiny_resnet8_int8", "tract_qlstm_scan"}


@dataclass(frozen=True)
class Model:
    name: str
    group: str
    path: Path

    @property
    def quantised(self) -> bool:
        return self.name in QUANTISED

    def inputs(self) -> Inputs:
        return GROUPS[self.group][self.name](np.random.default_rng(0))


def list_models(zoo: Path, small: Path) -> list[Model]:
    """Every model, whether or not its file exists."""
    return [
        Model(name, group, (small if group == "small" else zoo) / f"{name}.onnx")
        for group, names in GROUPS.items()
        for name in names
    ]


if __name__ == "__main__":
    for export in (*GROUPS["zoo"], *GROUPS["others"], *GROUPS["exports"]):
        if not (Path(sys.argv[1]) / f"{export}.onnx").exists():
            print(export)
