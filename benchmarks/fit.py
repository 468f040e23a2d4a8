"""What `lamina fit` achieves on pretrained models, on one thread, beside ONNX Runtime.

Usage: fit.py PRETRAINED [--cases NAME ...]. pretrained.py fills that folder. It also needs
$LAMINA_TEST_DATA, and espeak-ng for speech. The exit status is 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image, ImageOps

import lamina
from models import Inputs
from runtimes import load_lamina, load_onnx_runtime
from timing import race

MIB = 1 << 20
ROUNDS = 15
SPELLS = 10
GIVEN_PHOTOS = 160
Array = NDArray[Any]


@dataclass
class Bench:
    pretrained: Path
    data: Path
    work: Path
    missed: list[str] = field(default_factory=list)

    def goal(self, case: str, what: str, is_met: bool) -> None:
        print(f"| {case} | {what} | {'yes' if is_met else 'NO'} |", flush=True)
        if not is_met:
            self.missed.append(case)

    def fit(self, case: str, model: Path, samples: Any, **limits: Any) -> tuple[Path, Any] | None:
        """Gives the written program and the report's data."""
        start = time.monotonic()
        result = lamina.fit(model, samples, threads=1, **limits)
        seconds = time.monotonic() - start
        print(result, file=sys.stderr)
        self.goal(case, f"fits, after {seconds:.0f} s", result.fits and seconds < 300)
        if not result.fits:
            return None
        result.library.export_library(self.work / f"{case}.lam")
        return self.work / f"{case}.lam", result.report.data

    def photos(self) -> tuple[list[Path], list[Path]]:
        """Those to give, and those that fit never sees."""
        paths = sorted((self.data / "images").glob("*.jpg"))
        random.Random(0).shuffle(paths)
        return paths[:GIVEN_PHOTOS], paths[GIVEN_PHOTOS:]


def read_photo(path: Path, side: int) -> Array:
    with Image.open(path) as image:
        square = ImageOps.fit(image.convert("RGB"), (side, side), Image.Resampling.BILINEAR)
    return np.asarray(square, np.float32).transpose(2, 0, 1)[None].copy() / 255


def lamina_outputs(library: lamina.Library, samples: Sequence[Inputs]) -> Array:
    module = lamina.GraphModule(library, threads=1)
    outputs = []
    for sample in samples:
        module.run(**sample)
        outputs.append(np.array(module.get_output(0)))
    return np.array(outputs)


def session_of(model: Path, *, optimise: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimise:  # Its fused int8 kernels saturate on processors without VNNI.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def oracle_outputs(model: Path, samples: Sequence[Inputs], *, optimise: bool = True) -> Array:
    session = session_of(model, optimise=optimise)
    return np.array([session.run(None, sample)[0] for sample in samples])


def relative_error(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def agreement(actual: Array, expected: Array) -> float:
    return float(np.mean(actual.argmax(-1) == expected.argmax(-1)))


def total_bytes(library: lamina.Library) -> int:
    return int(library.memory(threads=1).data.total_bytes)


def seconds_of(run: Callable[[], object]) -> float:
    """The quickest of several spells, so that a busy moment cannot set a lax limit."""
    return min(race({"only": run}, ROUNDS).median("only") for _ in range(SPELLS))


def resnet(bench: Bench, name: str, limit: int) -> None:
    model = bench.pretrained / f"{name}.onnx"
    given, unseen = bench.photos()
    (folder := bench.work / name).mkdir()
    for path in given:
        (folder / path.name).symlink_to(path.resolve())
    mean = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
    deviation = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
    samples = [{"data": (read_photo(path, 224) - mean) / deviation} for path in unseen]
    theirs = load_onnx_runtime(model, samples[0], 1)
    latency = 0.85 * seconds_of(theirs)
    fitted = bench.fit(
        name, model, folder, image_mean="imagenet", total_memory=limit, max_latency=latency
    )
    if fitted is None:
        return
    program, report = fitted
    library = lamina.load_module(program)
    times = race({"ours": load_lamina(program, samples[0], 1), "theirs": theirs}, ROUNDS)
    ratio, total = times.ratio("ours", "theirs"), total_bytes(library)
    agrees = agreement(lamina_outputs(library, samples), oracle_outputs(model, samples))
    bench.goal(name, f"{total / MIB:.1f} MiB of {limit // MIB}", total <= limit)
    bench.goal(name, f"{ratio:.2f} of ONNX Runtime's float time, timed afresh", ratio <= 0.85)
    bench.goal(name, f"agrees on {agrees:.1%} of {len(samples)} new photographs", agrees >= 0.95)
    bound = report.agreement_bound
    bench.goal(name, f"that is within the reported bound, {bound:.1%}", agrees >= bound)


def minilm(bench: Bench) -> None:
    model = bench.pretrained / "minilm.onnx"
    arrays = dict(np.load(bench.pretrained / "sentences.npz"))
    count = len(arrays["input_ids"])
    samples = [{name: each[index] for name, each in arrays.items()} for index in range(count)]
    given, unseen = samples[: count // 2], samples[count // 2 :]
    source = lamina.build(model, shapes={n: x.shape for n, x in given[0].items()}, threads=1)
    in_float = load_lamina(model, given[0], 1)
    limit = total_bytes(source) // 3
    fitted = bench.fit("minilm", model, given, total_memory=limit, max_latency=seconds_of(in_float))
    if fitted is None:
        return
    library = lamina.load_module(fitted[0])
    times = race({"ours": load_lamina(fitted[0], given[0], 1), "float": in_float}, ROUNDS)
    masks = np.array([sample["attention_mask"] for sample in unseen])[..., None]
    ours = (lamina_outputs(library, unseen) * masks).sum(-2)
    exact = (oracle_outputs(model, unseen) * masks).sum(-2)
    norms = np.linalg.norm(ours, axis=-1) * np.linalg.norm(exact, axis=-1)
    cosine = float(np.mean((ours * exact).sum(-1) / norms))
    share, ratio = total_bytes(library) / total_bytes(source), times.ratio("ours", "float")
    bench.goal("minilm", f"{share:.2f} of its float total", share <= 1 / 3)
    bench.goal("minilm", f"{ratio:.2f} of its float time", ratio <= 1)
    bench.goal("minilm", f"mean cosine {cosine:.4f} on {len(unseen)} new sentences", cosine >= 0.99)


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Sequence[Inputs]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Inputs | None:
        return next(self.samples, None)


def quantized_by_onnx_runtime(model: Path, samples: Sequence[Inputs], work: Path) -> Path:
    """Per channel, which is its best, after the preparation that its manual asks for."""
    proto = onnx.load(model)
    if proto.opset_import[0].version < 13:
        proto = onnx.version_converter.convert_version(proto, 13)
    prepared, quantized = work / "prepared.onnx", work / f"{model.stem}_peer.onnx"
    onnx.save(proto, prepared)
    quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        quantized,
        Reader(samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    return quantized


def beside_peer(
    bench: Bench,
    model: Path,
    peer: Path,
    given: Sequence[Inputs],
    first: Inputs,
    error_of: Callable[[Path], float],
    **options: Any,
) -> None:
    """The limits are the peer's time in ONNX Runtime, and its total when Lamina plans it."""
    theirs = load_onnx_runtime(peer, first, 1)
    shapes = {name: array.shape for name, array in first.items()}
    limit = total_bytes(lamina.build(peer, shapes=shapes, threads=1, **options))
    case = model.stem
    fitted = bench.fit(
        case, model, given, total_memory=limit, max_latency=seconds_of(theirs), **options
    )
    if fitted is None:
        return
    times = race({"ours": load_lamina(fitted[0], given[0], 1), "theirs": theirs}, ROUNDS)
    ratio, share = times.ratio("ours", "theirs"), total_bytes(lamina.load_module(fitted[0])) / limit
    ours, peers = error_of(fitted[0]), error_of(peer)
    bench.goal(case, f"error {ours:.2%}, and ONNX Runtime's quantiser {peers:.2%}", ours < peers)
    bench.goal(case, f"{ratio:.2f} of its time, {share:.2f} of its memory", max(ratio, share) <= 1)


def mobile(bench: Bench) -> None:
    model = bench.data / "models/mobilenet_v2_035_128.onnx"
    given, unseen = (
        [{"input_1": 2 * read_photo(path, 128) - 1} for path in part] for part in bench.photos()
    )
    exact = oracle_outputs(model, unseen)

    def error_of(path: Path) -> float:
        if path.suffix == ".lam":
            return relative_error(lamina_outputs(lamina.load_module(path), unseen), exact)
        return relative_error(oracle_outputs(path, unseen, optimise=False), exact)

    peer = quantized_by_onnx_runtime(model, given, bench.work)
    beside_peer(bench, model, peer, given, given[0], error_of)


def speech_frames(work: Path, seed: int) -> list[Inputs]:
    """A minute of phrases and pauses, at varied loudness and with varied noise."""
    generator = np.random.default_rng(seed)
    words = [word for word in " ".join(topics.values()).split() if word.isalpha()]
    parts: list[Array] = []
    while sum(map(len, parts)) < 60 * 16000:
        start = generator.integers(len(words) - 6)
        voice = generator.choice(["en-us", "en-gb", "en-us+f3", "en-gb+f2"])
        command = ["espeak-ng", "-v", voice, "-w", work / "phrase.wav", " ".join(words[start:][:6])]
        subprocess.run(command, check=True)
        with wave.open(str(work / "phrase.wav")) as file:
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
            places = np.arange(0, len(sound), file.getframerate() / 16000)
        phrase = np.interp(places, np.arange(len(sound)), sound) * generator.uniform(0.1, 1)
        phrase = np.pad(phrase, (0, generator.integers(4000, 24000)))
        parts.append(phrase + generator.normal(0, generator.uniform(0.001, 0.02), len(phrase)))
    whole = np.concatenate(parts).astype(np.float32)
    return [{"input": whole[None, at : at + 576]} for at in range(0, len(whole) - 576, 512)]


def at_16_khz(model: Path, path: Path) -> Path:
    """ONNX Runtime's static quantiser does not look inside a branch, so both get that one alone."""
    proto = onnx.load(model)
    [choice] = [node for node in proto.graph.node if node.op_type == "If"]
    branch = onnx.helper.get_node_attr_value(choice, "then_branch")
    results = [
        onnx.helper.make_node("Identity", [inner.name], [outer.name])
        for inner, outer in zip(branch.output, proto.graph.output, strict=True)
    ]
    inputs = [port for port in proto.graph.input if port.name != "sr"]
    flat = onnx.helper.make_graph([*branch.node, *results], "vad", inputs, proto.graph.output)
    proto.graph.CopyFrom(flat)
    onnx.save(proto, path)
    return path


def streaming(bench: Bench) -> None:
    model = at_16_khz(bench.data / "models/silero_vad.onnx", bench.work / "silero_vad.onnx")
    given, unseen = speech_frames(bench.work, 0), speech_frames(bench.work, 1)

    def stream(path: Path, frames: Sequence[Inputs]) -> tuple[Array, list[Inputs]]:
        session = session_of(path, optimise=False)
        state = np.zeros((2, 1, 128), np.float32)
        outputs, fed = [], []
        for frame in frames:
            fed.append({**frame, "state": state})
            output, state = session.run(None, fed[-1])
            outputs.append(output)
        return np.array(outputs), fed

    exact = stream(model, unseen)[0]

    def error_of(path: Path) -> float:
        if path.suffix == ".lam":
            return relative_error(lamina_outputs(lamina.load_module(path), unseen), exact)
        return relative_error(stream(path, unseen)[0], exact)

    with_state = stream(model, given)[1]
    peer = quantized_by_onnx_runtime(model, with_state, bench.work)
    beside_peer(bench, model, peer, given, with_state[0], error_of, carry="auto")


CASES: dict[str, Callable[[Bench], None]] = {
    "resnet18": lambda bench: resnet(bench, "resnet18", 16 * MIB),
    "resnet50": lambda bench: resnet(bench, "resnet50", 34 * MIB),
    "minilm": minilm,
    "mobile": mobile,
    "streaming": streaming,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pretrained", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as work:
        os.environ["XDG_CACHE_HOME"] = work  # So that each fit's time includes its tuning.
        bench = Bench(arguments.pretrained, Path(os.environ["LAMINA_TEST_DATA"]), Path(work))
        print("| Model | Result | Meets its goal |\n|---|---|---|")
        for name in arguments.cases:
            CASES[name](bench)
    sys.exit(1 if bench.missed else 0)


if __name__ == "__main__":
    main()
