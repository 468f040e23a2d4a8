"""Turns a prompt into text, with a language model in ONNX.

    pip install "tokenizers<1"
    python generate_text.py smollm2/model.onnx "The capital of France is"

tokenizer.json and config.json lie beside the model, which may also be a compiled .lam file.
"""

import argparse
import json
from pathlib import Path

from tokenizers import Tokenizer

import lamina


def end_tokens(folder: Path) -> list[int]:
    end = json.loads((folder / "config.json").read_text(encoding="utf-8")).get("eos_token_id")
    return [end] if isinstance(end, int) else list(end or [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--new-tokens", type=int, default=64)
    options = parser.parse_args()

    folder = options.model.parent
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(options.prompt).ids
    if options.model.suffix == ".lam":
        lib = lamina.load_module(options.model)
    else:
        lib = lamina.build(options.model, context=len(prompt) + options.new_tokens)

    decoder = lamina.Decoder(lib, lamina.cpu())
    answer = decoder.generate(prompt, options.new_tokens, stop_tokens=end_tokens(folder))
    print(tokenizer.decode(prompt + answer))


if __name__ == "__main__":
    main()
