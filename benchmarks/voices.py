"""How far two voices are from ONNX Runtime's, and how far it is from itself.

Both amplify rounding, by a factor that differs tenfold between utterances. So errors are averaged.
"""

from __future__ import annotations

import math
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from runtimes import load_lamina, load_onnx_runtime

Array = NDArray[Any]

PIPER_UTTERANCES = 48
KOKORO_UTTERANCES = 32
NORM_SCALE_INPUTS = {"LayerNormalization": 1, "SkipLayerNormalization": 2}
ROUNDING_STEPS = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Round")


def l2_error(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape:
        return math.inf
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def piper_inputs(seed: int) -> dict[str, Array]:
    phonemes = np.random.default_rng(seed).integers(14, 60, (1, 60))
    no_noise = np.array([0, 1, 0], np.float32)
    return {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": no_noise}


def kokoro_inputs(seed: int) -> dict[str, Array]:
    random = np.random.default_rng(seed)
    return {
        "input_ids": np.pad(random.integers(43, 89, (1, 16)), [(0, 0), (1, 1)]),
        "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def piper_errors(path: Path) -> tuple[float, float]:
    """Lamina against the nearer of two optimisation levels, and those against each other."""
    inputs = piper_inputs(0)
    runs = [load_lamina(path, inputs, 1)]
    runs += [load_onnx_runtime(path, inputs, 1, optimise=level) for level in (True, False)]
    errors, gaps = [], []
    for seed in range(PIPER_UTTERANCES):
        inputs.update(piper_inputs(seed))
        ours, optimised, plain = (run()[0] for run in runs)
        errors.append(min(l2_error(ours, optimised), l2_error(ours, plain)))
        gaps.append(l2_error(optimised, plain))
    return statistics.geometric_mean(errors), statistics.geometric_mean(gaps)


def kokoro_duration_errors(path: Path, scratch: Path) -> tuple[float, float]:
    """The mean errors of the phonemes' durations, before they are rounded to frames.

    The first is Lamina's. The second is ONNX Runtime's, once the scales of the model's norms have
    moved by their last bit.
    """
    model = onnx.load(path)
    durations = next(node.input[0] for node in model.graph.node if node.op_type == "Round")
    needed, nodes = {durations}, []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    outputs = [onnx.ValueInfoProto(name=durations)]
    graph = onnx.helper.make_graph(nodes[::-1], "durations", model.graph.input, outputs, weights)
    model.graph.CopyFrom(graph)
    onnx.save(model, scratch / "durations.onnx")

    scales = {
        node.input[NORM_SCALE_INPUTS[node.op_type]]
        for node in model.graph.node
        if node.op_type in NORM_SCALE_INPUTS
    }
    for tensor in model.graph.initializer:
        if tensor.name in scales:
            nudged = np.nextafter(numpy_helper.to_array(tensor), np.float32(np.inf))
            tensor.CopyFrom(numpy_helper.from_array(nudged, tensor.name))

    inputs = kokoro_inputs(0)
    expected = load_onnx_runtime(scratch / "durations.onnx", inputs, 1)
    runs = [
        load_lamina(scratch / "durations.onnx", inputs, 1),
        load_onnx_runtime(model.SerializeToString(), inputs, 1),
    ]
    errors = []
    for seed in range(KOKORO_UTTERANCES):
        inputs.update(kokoro_inputs(seed))
        errors.append([l2_error(run()[0], expected()[0]) for run in runs])
    ours, theirs = np.mean(errors, axis=0)
    return float(ours), float(theirs)


def error_between_roundings(path: Path, inputs: dict[str, Array], scratch: Path) -> float:
    """The largest error of any stretch between two steps that round to whole numbers.

    One code that rounds the other way changes the codes after it, and in the end a voice's length.
    So each such step is given what it read in ONNX Runtime, and what it would have read is judged.
    A spectrum is replaced too, since the phase of its empty bins is all rounding.
    """
    model = onnx.load(path)
    spectra = {node.output[0] for node in model.graph.node if node.op_type == "STFT"}
    steps = [
        node
        for node in model.graph.node
        if node.op_type in ROUNDING_STEPS or spectra.intersection(node.input[:1])
    ]
    read = list(dict.fromkeys(node.input[0] for node in steps))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in read)
    expected = load_onnx_runtime(model.SerializeToString(), inputs, 1, optimise=False)()
    given = {f"{name}:given": x for name, x in zip(read, expected[-len(read) :], strict=True)}
    for node in steps:
        node.input[0] += ":given"
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape)
        for name, x in given.items()
    )
    onnx.save(model, scratch / "cut.onnx")
    ours = load_lamina(scratch / "cut.onnx", inputs | given, 1)()
    return max(map(l2_error, ours, expected))
