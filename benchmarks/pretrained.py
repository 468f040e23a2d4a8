"""Fetches the pretrained models that fit.py uses, and tokenises sentences for MiniLM.

Usage: pretrained.py FOLDER. Files that exist already are kept.
"""

# PyTorch has an environment of its own, which the type checker does not see.
# mypy: disable-error-code="import-not-found, import-untyped"

from __future__ import annotations

import argparse
import random
import re
import shutil
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"
TOKENS = 64
SENTENCES = 600


def export_resnet(name: str, path: Path) -> None:
    module = torchvision.models.get_model(name).eval()
    module.load_state_dict(load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")))
    torch.onnx.export(
        module,
        (torch.zeros(1, 3, 224, 224),),
        str(path),
        input_names=["data"],
        output_names=["output"],
        opset_version=17,
        dynamo=False,
    )


def download_minilm(path: Path) -> None:
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), path)


def tokenise_sentences(path: Path) -> None:
    """Python's own manual is English prose that every machine has."""
    text = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,'-]{40,240}\.", text)))
    random.Random(0).shuffle(sentences)
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    encoded = tokenizer.encode_batch(sentences[:SENTENCES])
    with path.open("wb") as file:
        np.savez(
            file,
            input_ids=np.array([[sentence.ids] for sentence in encoded]),
            attention_mask=np.array([[sentence.attention_mask] for sentence in encoded]),
            token_type_ids=np.array([[sentence.type_ids] for sentence in encoded]),
        )


RECIPES: dict[str, Callable[[Path], None]] = {
    "resnet18.onnx": partial(export_resnet, "resnet18"),
    "resnet50.onnx": partial(export_resnet, "resnet50"),
    "minilm.onnx": download_minilm,
    "sentences.npz": tokenise_sentences,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in RECIPES.items():
        path = folder / name
        if path.exists():
            continue
        print(f"making {path}", file=sys.stderr, flush=True)
        unfinished = path.with_suffix(".part")
        make(unfinished)
        unfinished.rename(path)


if __name__ == "__main__":
    main()
