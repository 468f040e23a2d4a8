"""Times llama.cpp on a Llama-like model from ONNX Runtime's builder, with its weights in Q4_0."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

BLOCK_WEIGHTS = {
    "attn_output": "attn.o_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
BLOCK_NORMS = {"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm"}


def write_gguf(folder: Path, path: Path) -> None:
    """The file is for timing alone: it has no vocabulary, and its heads keep the builder's order.

    The tied table is in Q4_0 too, as in the 4-bit ONNX file, which llama-quantize would not do.
    """
    import gguf

    config = json.loads((folder / "config.json").read_text())
    graph = onnx.load(folder / "model.onnx").graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers, width = config["num_hidden_layers"], config["hidden_size"]
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")

    def add_matrix(name: str, matrix: np.ndarray) -> None:
        kind = gguf.GGMLQuantizationType.Q4_0
        blocks = gguf.quants.quantize(np.ascontiguousarray(matrix.T), kind)
        writer.add_tensor(f"{name}.weight", blocks, raw_dtype=kind)

    add_matrix("token_embd", weights["lm_head.MatMul.weight"])
    last_norm = weights[f"model.layers.{layers}.final_norm_layernorm.weight"]
    writer.add_tensor("output_norm.weight", last_norm)
    for layer in range(layers):
        source, block = f"model.layers.{layer}", f"blk.{layer}"
        packed = weights[f"{source}.attn.qkv_proj.MatMul.weight"]
        parts = np.split(packed, [width, width + width // heads * groups], axis=1)
        for name, part in zip("qkv", parts, strict=True):
            add_matrix(f"{block}.attn_{name}", part)
        for name, own_name in BLOCK_WEIGHTS.items():
            add_matrix(f"{block}.{name}", weights[f"{source}.{own_name}.MatMul.weight"])
        for name, own_name in BLOCK_NORMS.items():
            writer.add_tensor(f"{block}.{name}.weight", weights[f"{source}.{own_name}.weight"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def seconds(bench: str, model: Path, threads: int, *, fed: int, after: int = 0) -> float:
    """For a prompt of `fed` tokens or, if that is 1, one token, with its faster attention."""
    steps = 16 if fed == 1 else 1
    tokens = ["-p", 0, "-n", steps] if fed == 1 else ["-p", fed, "-n", 0]
    command = [bench, "-m", model, "-t", threads, "-d", after, *tokens]
    command += ["-fa", "0,1", "-r", 5, "-o", "json"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return min(float(np.median(run["samples_ns"])) for run in json.loads(done.stdout)) / steps / 1e9
