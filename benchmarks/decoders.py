"""Holds small language and speech models against ONNX Runtime and llama.cpp.

Usage: decoders.py FOLDER [--only SECTION...]. FOLDER is filled by generative_models.py. It prints
Markdown tables, and its exit status is 1 if a figure misses its target. It needs GNU time, a C++
compiler, and llama.cpp's llama-bench, on the path or in LLAMA_BENCH. Build that for this processor:
conda-forge's may use no vector instructions.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

import lamina
import llama_cpp
import voices
from memory import MIB, Row, mebibytes, print_table, report, run
from runtimes import LAMINA, ONNX_RUNTIME, load_lamina, load_onnx_runtime
from timing import alternate, race, seconds_of, wait_until_threads_sleep
from totals import peak_resident_bytes
from voices import l2_error

Array = NDArray[Any]

LANGUAGE_MODELS = ("smollm2_int4", "smollm2_fp32", "smollm2_opset23")
TEXT = (
    "A small board has little memory, so the first question is whether a model fits at all. "
    "The second is how long each word takes, and which of its layers are to blame for that."
)
WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # Start, English, transcribe, no timestamps.
ONE_CODE = 1 / 255  # An LSTM rounds its own state, where no cut can reach.
FLOAT_TOLERANCE = 1e-3
FOUR_BIT_TOLERANCE = 0.08
# Tokens fed, tokens before them, and the least speed over ONNX Runtime's on one thread.
STEPS = [(128, 0, 1.6), (1, 128, 1.4), (1, 1500, 1.4)]
BANDWIDTH_GOAL_PERCENT = 80
FULL_CONTEXT = 2048
MOST_RESIDENT = 160 * MIB
CODE_ALLOWANCE = 8 * MIB  # For Lamina's code and stacks, which a total leaves out.
MOST_BLOCK_ROWS = 50
ROUNDS = 9
TOKENS_IN_A_TURN = 4
HALF_CACHE = "Lamina, float16 cache"

COUNT_ALLOCATIONS = r"""
#include <cstdio>
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
static long count;
void* malloc(size_t size) { return ++count, __libc_malloc(size); }
void* calloc(size_t items, size_t size) { return ++count, __libc_calloc(items, size); }
void* realloc(void* old, size_t size) { return ++count, __libc_realloc(old, size); }
void* aligned_alloc(size_t step, size_t size) { return ++count, __libc_memalign(step, size); }
__attribute__((destructor)) static void Tell() { dprintf(1, "\n%ld\n", count); }
}
"""


class PeerDecoder:
    """ONNX Runtime, with the caches passed from each run to the next."""

    def __init__(self, path: Path, threads: int = 1, others: dict[str, Array] | None = None):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(path, options)
        self._ports = {port.name: port for port in self._session.get_inputs()}
        self._others = others or {}
        # Both exporters list the caches in one order, as inputs and after the logits.
        self._pasts = [name for name in self._ports if "past" in name and name not in self._others]
        self._head_size = head_size_of(path)
        self.reset()

    def reset(self) -> None:
        self._length = 0
        shapes = {name: (1, self._ports[name].shape[1], 0, self._head_size) for name in self._pasts}
        self._cache = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def feed(self, tokens: Sequence[int]) -> Array:
        """Gives the logits of all the tokens."""
        self._length += len(tokens)
        kind = np.int32 if "int32" in self._ports["input_ids"].type else np.int64
        inputs = {"input_ids": np.array([tokens], kind), **self._cache, **self._others}
        if "attention_mask" in self._ports:
            inputs["attention_mask"] = np.ones((1, self._length), np.int64)
        logits, *presents = self._session.run(None, inputs)
        self._cache = dict(zip(self._pasts, presents, strict=True))
        return logits[0]


def head_size_of(model: Path) -> int:
    config = json.loads(model.with_name("config.json").read_text())
    if "d_model" in config:
        return config["d_model"] // config["decoder_attention_heads"]
    return config["hidden_size"] // config["num_attention_heads"]


def largest_error(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return math.inf
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def tokens_of_text(folder: Path) -> list[int]:
    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids


def other_models(folder: Path) -> dict[str, tuple[Path, dict[str, Array]]]:
    """Those that take one run, with their inputs."""
    random = np.random.default_rng(0)
    words = np.array([tokens_of_text(folder / "minilm_fused")])
    inputs = {
        "whisper_tiny/encoder.onnx": {
            "audio_features": random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
        },
        "minilm_fused/model.onnx": {
            "input_ids": words,
            "attention_mask": (words != 0).astype(np.int64),
            "token_type_ids": np.zeros_like(words),
        },
        "piper/model.onnx": voices.piper_inputs(0),
        "kokoro_int8/model.onnx": voices.kokoro_inputs(0),
    }
    return {name.split("/")[0]: (folder / name, given) for name, given in inputs.items()}


def cross_caches(folder: Path) -> dict[str, Array]:
    path, inputs = other_models(folder)["whisper_tiny"]
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_outputs() if "cross" in port.name]
    results = zip(names, session.run(names, inputs), strict=True)
    return {name.replace("present", "past"): result for name, result in results}


def load_decoder(
    path: Path, threads: int = 1, others: dict[str, Array] | None = None, **options: Any
) -> lamina.Decoder:
    decoder = lamina.Decoder(lamina.build(path, threads=threads, **options), threads=threads)
    for name, value in (others or {}).items():
        decoder.set_input(name, value)
    return decoder


def decoder_agreement(
    name: str, path: Path, tokens: list[int], others: dict[str, Array] | None = None
) -> Iterator[Row]:
    expected = PeerDecoder(path, others=others).feed(tokens)
    decoder = load_decoder(path, others=others, context=len(tokens))
    stepwise = np.stack([decoder.feed([token]) for token in tokens])
    decoder = load_decoder(path, others=others, context=len(tokens), all_logits=True)
    whole = decoder.feed(tokens, all_logits=True)
    error_of, limit = (
        (l2_error, FOUR_BIT_TOLERANCE) if "int4" in name else (largest_error, FLOAT_TOLERANCE)
    )
    for label, error in {
        "stepwise, against ONNX Runtime": error_of(stepwise, expected),
        "whole, against ONNX Runtime": error_of(whole, expected),
        "stepwise, against whole": error_of(stepwise, whole),
    }.items():
        yield error_row(f"{name}: {label}", error_of, error, limit)


def error_row(label: str, error_of: Callable[..., float], error: float, limit: float) -> Row:
    measure = "relative L2" if error_of is l2_error else "of the largest value"
    return Row([label, measure, f"{error:.2g}", f"{limit:.2g}"], error <= limit)


def agreement_rows(folder: Path, scratch: Path) -> Iterator[Row]:
    for name in LANGUAGE_MODELS:
        yield from decoder_agreement(
            name, folder / name / "model.onnx", tokens_of_text(folder / name)
        )
    heard = WHISPER_PROMPT + list(range(400, 420))
    whisper = folder / "whisper_tiny/decoder.onnx"
    yield from decoder_agreement("whisper_tiny's decoder", whisper, heard, cross_caches(folder))
    models = other_models(folder)
    for name in ("whisper_tiny", "minilm_fused"):
        ours, theirs = load_lamina(*models[name], 1)(), load_onnx_runtime(*models[name], 1)()
        yield error_row(name, largest_error, max(map(largest_error, ours, theirs)), FLOAT_TOLERANCE)
    yield error_row("piper", l2_error, *voices.piper_errors(models["piper"][0]))
    error = voices.error_between_roundings(*models["kokoro_int8"], scratch)
    yield error_row("kokoro_int8: between quantisers", l2_error, error, ONE_CODE)
    error, own = voices.kokoro_duration_errors(models["kokoro_int8"][0], scratch)
    yield Row(["kokoro_int8: durations", "relative L2", f"{error:.2g}", ""])
    yield Row(["The same, of ONNX Runtime with nudged norms", "relative L2", f"{own:.2g}", ""])


def step_sampler(decoder: Any, tokens: list[int], fed: int, after: int) -> Callable[[], float]:
    """Times a prompt from an empty cache, or else the next few tokens after `after`."""
    decoder.reset()
    decoder.feed(tokens[: after or fed])

    def sample() -> float:
        wait_until_threads_sleep()
        if after == 0:
            decoder.reset()
            return seconds_of(partial(decoder.feed, tokens[:fed]))
        steps = [seconds_of(partial(decoder.feed, [token])) for token in tokens[:TOKENS_IN_A_TURN]]
        return float(np.median(steps[1:]))

    return sample


def speed_rows(folder: Path, scratch: Path) -> Iterator[Row]:
    path = folder / "smollm2_int4/model.onnx"
    tokens = np.random.default_rng(0).integers(100, 20_000, FULL_CONTEXT).tolist()
    bench = os.environ.get("LLAMA_BENCH") or shutil.which("llama-bench")
    if bench:
        llama_cpp.write_gguf(folder / "smollm2_fp32", scratch / "model.gguf")
    for threads in (1, 2):
        decoders = {
            LAMINA: load_decoder(path, threads, context=FULL_CONTEXT),
            HALF_CACHE: load_decoder(path, threads, context=FULL_CONTEXT, cache_type="float16"),
            ONNX_RUNTIME: PeerDecoder(path, threads),
        }
        for fed, after, target in STEPS:
            samplers = {
                name: step_sampler(each, tokens, fed, after) for name, each in decoders.items()
            }
            times = alternate(samplers, ROUNDS)
            speed = times.ratio(ONNX_RUNTIME, LAMINA)
            cells = [f"A token after {after}" if after else f"A prompt of {fed}", str(threads)]
            cells += [f"{1e3 * times.median(name):.2f}" for name in decoders] + [f"{speed:.2f}"]
            if not bench:
                yield Row([*cells, "not installed", ""], met=False)
                continue
            wait_until_threads_sleep()
            peer = llama_cpp.seconds(bench, scratch / "model.gguf", threads, fed=fed, after=after)
            lead = peer / times.median(HALF_CACHE)  # Its cache is float16 too.
            met = threads > 1 or (speed >= target and lead > 1)
            yield Row([*cells, f"{1e3 * peer:.2f}", f"{lead:.2f}"], met)


def bandwidth_rows(folder: Path, _: Path) -> Iterator[Row]:
    for threads in (1, 2):
        for after in (128, 1500):
            options = (
                "--threads",
                threads,
                "--prompt-tokens",
                after,
                "--runs",
                30 if after == 128 else 8,
            )
            profile = report("profile", folder / "smollm2_int4/model.onnx", *options)
            share = profile["bandwidth_percent"]
            cells = [str(after), str(threads), mebibytes(profile["token_bytes"])]
            cells += [
                f"{profile['token_us'] / 1e3:.2f}",
                f"{profile['token_bytes_per_us'] / 1e3:.1f}",
            ]
            yield Row([*cells, f"{share:.0f}%"], threads > 1 or share >= BANDWIDTH_GOAL_PERCENT)


def allocations(program: Path, scratch: Path, new_tokens: int) -> int:
    counter = scratch / "count.so"
    compiler = ["c++", "-xc++", "-", "-shared", "-fPIC", "-o", str(counter)]
    subprocess.run(compiler, input=COUNT_ALLOCATIONS, text=True, check=True)
    counting = ("env", f"LD_PRELOAD={counter}")
    options = ("--new-tokens", new_tokens, "--threads", 1, "--format", "csv")
    return int(run("run", program, *options, wrapper=counting)[0].split()[-1])


def memory_rows(folder: Path, scratch: Path) -> Iterator[Row]:
    model, program = folder / "smollm2_int4/model.onnx", scratch / "model.lam"
    options = ("--context", FULL_CONTEXT, "--cache-type", "float16")
    run("compile", model, *options, "--threads", 1, "-o", program)
    total = report("memory", model, *options, "--threads", 1)["total_bytes"]
    filling = ("--prompt-tokens", FULL_CONTEXT - 32, "--repeat", 1)
    resident = peak_resident_bytes(scratch, "bench", program, *filling)
    yield Row(["Predicted by `memory`, MiB", mebibytes(total), ""])
    yield Row(["Resident, MiB", mebibytes(resident), "160"], resident <= MOST_RESIDENT)
    allowed = total + CODE_ALLOWANCE
    yield Row(
        [
            "Resident, over the prediction, MiB",
            mebibytes(resident - total),
            mebibytes(CODE_ALLOWANCE),
        ],
        0.9 * total <= resident <= allowed,
    )
    compiling = peak_resident_bytes(scratch, "bench", model, *options, *filling)
    yield Row(
        ["Resident, from the ONNX file, MiB", mebibytes(compiling), "160"],
        compiling <= MOST_RESIDENT,
    )
    more = allocations(program, scratch, 170) - allocations(program, scratch, 90)
    yield Row(["Allocations for 80 more tokens", str(more), "0"], more <= 0)


def block_rows(folder: Path, scratch: Path) -> Iterator[Row]:
    saved = scratch / "profile.json"
    models = [f"{name}/model.onnx" for name in LANGUAGE_MODELS] + ["whisper_tiny/decoder.onnx"]
    for name in models:
        run("profile", folder / name, "--threads", 1, "--runs", 3, "-o", saved)
        profile = report("show", saved, "--by", "block")
        rows, kernels = profile["rows"], profile["kernels"]
        whole = sum(row["time_us"] for row in rows) + profile["overhead_us"]
        adds_up = math.isclose(whole, profile["total_us"]) and math.isclose(
            sum(row["time_us"] for row in rows), sum(row["time_us"] for row in kernels)
        )
        cells = [name, str(len(kernels)), str(len(rows)), "yes" if adds_up else "no"]
        yield Row(cells, adds_up and len(rows) <= MOST_BLOCK_ROWS)


def speech_rows(folder: Path, _: Path) -> Iterator[Row]:
    def transcribe(decoder: Any) -> None:
        decoder.reset()
        decoder.feed(WHISPER_PROMPT)
        for token in range(400, 432):
            decoder.feed([token])

    models, cross = other_models(folder), cross_caches(folder)
    path = folder / "whisper_tiny/decoder.onnx"
    for threads in (1, 2):
        contests = {
            label: {
                LAMINA: load_lamina(*models[name], threads),
                ONNX_RUNTIME: load_onnx_runtime(*models[name], threads),
            }
            for label, name in (("Whisper's encoder", "whisper_tiny"), ("Piper", "piper"))
        }
        contests["Whisper's decoder, 32 tokens"] = {
            LAMINA: partial(transcribe, load_decoder(path, threads, cross, context=64)),
            ONNX_RUNTIME: partial(transcribe, PeerDecoder(path, threads, cross)),
        }
        for label, runs in contests.items():
            times = race(runs, ROUNDS)
            speed = times.ratio(ONNX_RUNTIME, LAMINA)
            cells = [label, str(threads), *(f"{1e3 * times.median(name):.1f}" for name in runs)]
            yield Row([*cells, f"{speed:.2f}"], speed >= 1)


SECTIONS = {
    "agreement": (agreement_rows, ["Model", "Error", "Measured", "Limit"]),
    "speed": (
        speed_rows,
        [
            "SmolLM2-135M, 4 bits",
            "Threads",
            "Lamina (ms)",
            "With a float16 cache",
            "ONNX Runtime",
            "Speed over ONNX Runtime's",
            "llama.cpp Q4_0",
            "Speed over llama.cpp's",
        ],
    ),
    "bandwidth": (
        bandwidth_rows,
        ["A token after", "Threads", "Moves (MiB)", "Time (ms)", "Bandwidth (GB/s)", "Reached"],
    ),
    "memory": (memory_rows, ["A float16 cache, and 2,048 tokens", "Measured", "Limit"]),
    "blocks": (block_rows, ["Model", "Rows by kernel", "By block", "They add up"]),
    "speech": (speech_rows, ["Model", "Threads", "Lamina (ms)", "ONNX Runtime", "Speed"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    print(f"Beside ONNX Runtime {onnxruntime.__version__}\n")
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        for section in options.only:
            rows, header = SECTIONS[section]
            met &= print_table(header, rows(options.folder, Path(scratch)))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
