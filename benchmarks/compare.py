"""Compares Lamina with ONNX Runtime, OpenVINO and ncnn, and prints Markdown tables.

The exit status is 1 if an output disagrees with ONNX Runtime's. Speed never fails a run.
"""

from __future__ import annotations

import argparse
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import runtimes
from exact_oracle import use_unsigned_weights
from models import GROUPS, Model, list_models
from runtimes import LAMINA, NCNN, ONNX_RUNTIME, OPENVINO
from startup import startup_seconds
from timing import alternate, race

SECTIONS = (
    "agreement",
    "zoo",
    "others",
    "small",
    "int8",
    "bfloat16",
    "exports",
    "dynamic",
    "startup",
)
TITLES = {
    "zoo": "The zoo",
    "others": "Other networks",
    "small": "Small real models",
    "int8": "Quantised models",
    "exports": "Other exports",
}
ERROR_LIMIT = 1e-3


class Table:
    """Prints each row as soon as it is known."""

    def __init__(self, title: str, *columns: str) -> None:
        self.widths = [25, *(max(len(column), 9) for column in columns)]
        print(f"\n### {title}\n")
        self.row("Model", *columns)
        self.row("-" * self.widths[0], *("-" * (width - 1) + ":" for width in self.widths[1:]))

    def row(self, name: str, *cells: str) -> None:
        padded = [cell.rjust(width) for cell, width in zip(cells, self.widths[1:], strict=True)]
        print(f"| {' | '.join([name.ljust(self.widths[0]), *padded])} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{4 if seconds < 1e-4 else 3 if seconds < 1e-3 else 2}f}"


def relative_error(actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> float:
    """The largest error of any output, as a share of that output's largest value."""
    errors = []
    for ours, theirs in zip(actual, expected, strict=True):
        if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
            return float("inf")
        errors.append(np.abs(ours.astype(np.float64) - theirs).max() / np.abs(theirs).max())
    return float(np.max(errors))


def exact_outputs(model: Model) -> list[NDArray[Any]]:
    """What a quantised model means, with no fused kernel and no saturation."""
    proto = onnx.load(model.path)
    use_unsigned_weights(proto)
    run = runtimes.load_onnx_runtime(proto.SerializeToString(), model.inputs(), 1, optimise=False)
    return run()


def error_limit(model: Model, expected: Sequence[NDArray[Any]]) -> float:
    """In a deep int8 network, one tie that rounds the other way changes the roundings after it, so
    ONNX Runtime's own two modes differ by whole steps. The limit is then what quantising cost."""
    if model.group != "int8":
        return ERROR_LIMIT
    original = model.path.with_stem(model.name.removesuffix("_int8"))
    return relative_error(expected, runtimes.load_onnx_runtime(original, model.inputs(), 1)())


def layers_agree(model: Model) -> bool:
    """Whether every layer is within one step of its reference kernel, given the same inputs."""
    library = runtimes.build_lamina(model.path, model.inputs(), 1)
    module = runtimes.import_runtime(LAMINA).GraphModule(library)
    module.run(**model.inputs())
    return module.compare().failure is None


def check_agreement(models: Sequence[Model]) -> bool:
    """Each model is compiled for its inputs' shapes on one thread, and as it is on two."""
    columns = ("Lamina's error", "ONNX Runtime's own", "Limit", "Verdict")
    table = Table("Agreement with ONNX Runtime", *columns)
    all_agree = True
    for model in models:
        inputs = model.inputs()
        expected = runtimes.load_onnx_runtime(model.path, inputs, 1)()
        own_error = ""
        if model.quantised:
            optimised = expected
            expected = exact_outputs(model)
            own_error = f"{relative_error(optimised, expected):.1e}"
        static = runtimes.load_lamina(model.path, inputs, 1)()
        threaded = runtimes.load_lamina(model.path, inputs, 2, static=False)()
        error = relative_error([*static, *threaded], [*expected, *expected])
        limit = error_limit(model, expected)
        agrees = error <= limit and (model.group != "int8" or layers_agree(model))
        verdict = "agrees" if agrees else "DIFFERS"
        table.row(model.name, f"{error:.1e}", own_error, f"{limit:.1e}", verdict)
        all_agree &= agrees
    return all_agree


def load_contenders(model: Model, peers: Sequence[str], threads: int) -> dict[str, runtimes.Run]:
    """Leaves out OpenVINO and ncnn where they refuse the model, and a conversion that is wrong."""
    inputs = model.inputs()
    runs = {}
    for name in (LAMINA, *peers):
        try:
            run = runtimes.LOADERS[name](model.path, inputs, threads)
            outputs = run()
        except RuntimeError:
            if name in (LAMINA, ONNX_RUNTIME):
                raise
            continue
        if name != NCNN or relative_error(outputs, runs[ONNX_RUNTIME]()) < 10 * ERROR_LIMIT:
            runs[name] = run
    return runs


def compare_speed(models: Sequence[Model], peers: Sequence[str], threads: int, rounds: int) -> None:
    title = f"{TITLES[models[0].group]}, {threads} thread{'s' if threads > 1 else ''}"
    if models[0].group not in ("zoo", "others"):
        peers = [peer for peer in peers if peer != NCNN]
    table = Table(title, "Lamina ms", *(f"Over {peer}" for peer in peers), "Over the fastest")
    columns: list[list[float]] = [[] for _ in range(len(peers) + 1)]
    for model in models:
        result = race(load_contenders(model, peers, threads), rounds)
        ratios = [result.ratio(peer, LAMINA) if peer in result.seconds else 0 for peer in peers]
        ratios.append(min(filter(None, ratios)))
        for column, ratio in zip(columns, ratios, strict=True):
            column.extend([ratio] if ratio else [])
        cells = [f"{ratio:.2f}" if ratio else "refused" for ratio in ratios]
        table.row(model.name, milliseconds(result.median(LAMINA)), *cells)
    means = [f"**{statistics.geometric_mean(each):.2f}**" if each else "" for each in columns]
    table.row("**Geometric mean**", "", *means)


def distance(run: runtimes.Run, reference: runtimes.Run) -> float:
    actual, expected = (np.concatenate([np.ravel(y) for y in each()]) for each in (run, reference))
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def compare_bfloat16(models: Sequence[Model], rounds: int) -> None:
    """OpenVINO's default is bfloat16 too. Errors are relative L2 distances from float32."""
    columns = ("Lamina ms", "Over float32", "Over OpenVINO", "Lamina's error", "OpenVINO's error")
    table = Table("bfloat16, 1 thread", *columns)
    rows = []
    for model in models:
        load = partial(runtimes.load_lamina, model.path, model.inputs(), 1)
        runs = {
            LAMINA: load(precision="bfloat16"),
            "float32": load(),
            OPENVINO: runtimes.load_openvino(model.path, model.inputs(), 1, float32=False),
        }
        result = race(runs, rounds)
        ratios = [result.ratio(peer, LAMINA) for peer in ("float32", OPENVINO)]
        errors = [distance(runs[each], runs["float32"]) for each in (LAMINA, OPENVINO)]
        rows.append(ratios)
        cells = [*(f"{ratio:.2f}" for ratio in ratios), *(f"{error:.1e}" for error in errors)]
        table.row(model.name, milliseconds(result.median(LAMINA)), *cells)
    means = [f"**{statistics.geometric_mean(each):.2f}**" for each in zip(*rows, strict=True)]
    table.row("**Geometric mean**", "", *means, "", "")


def compare_dynamic(models: Sequence[Model], rounds: int) -> None:
    table = Table("Dynamic batch and length, 1 thread", "Static ms", "Dynamic ms", "Time ratio")
    for model in models:
        load = partial(runtimes.load_lamina, model.path, model.inputs(), 1)
        result = race({"static": load(static=True), "dynamic": load(static=False)}, rounds)
        times = [milliseconds(result.median(build)) for build in ("static", "dynamic")]
        table.row(model.name, *times, f"{result.ratio('dynamic', 'static'):.2f}")


def compare_startup(models: Sequence[Model], rounds: int) -> None:
    columns = ("ONNX Runtime ms", "From .onnx ms", "Time ratio", "From .lam ms", "Time ratio")
    table = Table("Start-up, 1 thread", *columns)
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            compiled = Path(folder) / "model.lam"
            runtimes.build_lamina(model.path, model.inputs(), 1).export_library(compiled)
            samplers = {
                "peer": partial(startup_seconds, ONNX_RUNTIME, model, model.path),
                "onnx": partial(startup_seconds, LAMINA, model, model.path),
                "lam": partial(startup_seconds, LAMINA, model, compiled),
            }
            result = alternate(samplers, rounds)
        cells = [milliseconds(result.median("peer"))]
        for source in ("onnx", "lam"):
            cells += [milliseconds(result.median(source)), f"{result.ratio(source, 'peer'):.2f}"]
        table.row(model.name, *cells)


def describe_machine(peers: Sequence[str]) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")]
    target = os.environ.get("LAMINA_ISA") or runtimes.import_runtime(LAMINA).cpu().target
    versions = [
        f"{name} {runtimes.import_runtime(name).__version__.split('-')[0]}"
        for name in (LAMINA, *peers)
    ]
    cores = len(os.sched_getaffinity(0))
    processor = names[0] if names else platform.machine()
    return f"{processor} ({target}), {cores} cores; {', '.join(versions)}."


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [name for group in GROUPS.values() for name in group]
    parser.add_argument("--zoo", type=Path, required=True, help="the folder that zoo.py filled")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("LAMINA_TEST_DATA", "."),
        help="holds the small real models in models/ (default: $LAMINA_TEST_DATA)",
    )
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--models", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, metavar="N", help="turns that each contender takes")
    parser.add_argument(
        "--quick", action="store_true", help="fewer rounds, beside ONNX Runtime alone"
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    listed = list_models(arguments.zoo, arguments.data / "models")
    wanted = [model for model in listed if model.name in arguments.models]
    models = [model for model in wanted if model.path.exists()]
    if missing := [model.name for model in wanted if model not in models]:
        print(f"Not found, so left out: {', '.join(missing)}.", file=sys.stderr)
    if not models:
        return 2
    rounds = arguments.rounds or (3 if arguments.quick else 15)
    peers = [ONNX_RUNTIME]
    if not arguments.quick:
        peers += filter(runtimes.is_installed, (OPENVINO, NCNN))

    def chosen(section: str, names: Sequence[str]) -> list[Model]:
        return [model for model in models if section in arguments.sections and model.name in names]

    print(describe_machine(peers))
    agrees = "agreement" not in arguments.sections or check_agreement(models)
    for group in TITLES:
        if members := chosen(group, list(GROUPS[group])):
            # The other exports are the zoo's networks again, so one thread count will do.
            for threads in arguments.threads[: 1 if group == "exports" else None]:
                compare_speed(members, peers, threads, rounds)
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
    if (members := chosen("bfloat16", list(GROUPS["zoo"]))) and has_bfloat16 and OPENVINO in peers:
        compare_bfloat16(members, rounds)
    if members := chosen("dynamic", ["minilm_dynamic", "minilm_pretrained"]):
        compare_dynamic(members, rounds)
    if members := chosen("startup", list(GROUPS["zoo"])):
        compare_startup(members, max(1, rounds // 3))
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
