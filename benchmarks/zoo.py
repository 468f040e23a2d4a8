"""Exports the benchmark zoo from PyTorch, with seeded random weights.

Usage: zoo.py FOLDER [NAME ...]. Files that exist already are kept.
"""

# PyTorch has an environment of its own, which the type checker does not see.
# mypy: disable-error-code="import-not-found, import-untyped"

from __future__ import annotations

import argparse
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torchvision
import transformers

from models import CONVOLUTIONAL, OTHER_NETWORKS, RESIZED

ALSO_BY_DYNAMO = ("resnet18", "mobilenet_v3_large", "minilm", "vit_small")
IMAGE_SHAPE = (3, 224, 224)
TOKENS = 128


class DownloadError(Exception):
    pass


@dataclass
class Network:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]


class FirstOutput(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Gives a Hugging Face model positional inputs and one plain tensor as its output."""

    def __init__(self, model: torch.nn.Module, input_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        first: torch.Tensor = self.model(**dict(zip(self.input_names, inputs, strict=True)))[0]
        return first


def calibrate_batch_norms(module: torch.nn.Module) -> None:
    """Without real statistics, activations decay to nothing and any answer would pass."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    module(torch.randn(4, *IMAGE_SHAPE))
    module.eval()


def randomise_vectors(module: torch.nn.Module) -> None:
    """Biases start as zeros and scales as ones, which exporters and optimisers would remove."""
    for parameter in module.parameters():
        if parameter.dim() == 1:
            parameter.add_(0.05 * torch.randn_like(parameter))


def convolutional(name: str, shape: tuple[int, ...] = (1, *IMAGE_SHAPE)) -> Network:
    module = torchvision.models.get_model(name).eval()
    randomise_vectors(module)
    calibrate_batch_norms(module)
    return Network(module, {"data": torch.randn(shape)})


def transformer(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> Network:
    randomise_vectors(model)
    return Network(FirstOutput(model, list(inputs)).eval(), inputs)


def minilm() -> Network:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    mask = torch.ones(1, TOKENS, dtype=torch.int64)
    mask[:, -8:] = 0  # Tracing drops a mask that hides nothing.
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (1, TOKENS)),
        "attention_mask": mask,
        "token_type_ids": torch.zeros(1, TOKENS, dtype=torch.int64),
    }
    return transformer(transformers.BertModel(config, add_pooling_layer=False), inputs)


def vit_small() -> Network:
    config = transformers.ViTConfig(
        hidden_size=384, num_attention_heads=6, intermediate_size=1536, num_labels=1000
    )
    model = transformers.ViTForImageClassification(config)
    return transformer(model, {"pixel_values": torch.randn(1, *IMAGE_SHAPE)})


NETWORKS: dict[str, Callable[[], Network]] = {
    **{name: partial(convolutional, name) for name in (*CONVOLUTIONAL, *OTHER_NETWORKS)},
    **{name: partial(convolutional, *recipe) for name, recipe in RESIZED.items()},
    "minilm": minilm,
    "vit_small": vit_small,
}


def export(name: str, path: Path, *, dynamo: bool = False, dynamic: bool = False) -> None:
    torch.manual_seed(0)
    with torch.no_grad():
        network = NETWORKS[name]()
    names = list(network.inputs)
    axes = {tensor: {0: "batch", 1: "length"} for tensor in [*names, "output"]}
    torch.onnx.export(
        network.module,
        tuple(network.inputs.values()),
        str(path),
        input_names=names,
        output_names=["output"],
        opset_version=18 if dynamo else 17,
        dynamo=dynamo,
        dynamic_axes=axes if dynamic else None,
        external_data=False,
        verbose=False,
    )


def download_pretrained_minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    try:
        cached = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        raise DownloadError(error) from error
    shutil.copyfile(cached, path)


RECIPES: dict[str, Callable[[Path], None]] = {
    **{name: partial(export, name) for name in NETWORKS},
    "minilm_dynamic": partial(export, "minilm", dynamic=True),
    **{f"{name}_dynamo": partial(export, name, dynamo=True) for name in ALSO_BY_DYNAMO},
    "minilm_pretrained": download_pretrained_minilm,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(RECIPES), metavar="NAME")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        path = arguments.folder / f"{name}.onnx"
        if path.exists():
            continue
        print(f"making {path}", file=sys.stderr, flush=True)
        unfinished = path.with_suffix(".part")
        try:
            RECIPES[name](unfinished)
        except DownloadError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
            continue
        unfinished.rename(path)


if __name__ == "__main__":
    main()
