"""Holds total_bytes against resident memory, and plots what a smaller total costs in time.

Usage: totals.py ZOO_FOLDER [--plot FILE.svg]. It prints Markdown tables, and its exit status is 1
if a figure misses its target. It needs GNU time (the Debian package `time`).
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lamina
from memory import MIB, Row, mebibytes, print_table, report, run
from models import CONVOLUTIONAL, Model, list_models
from runtimes import ONNX_RUNTIME, load_lamina, load_onnx_runtime
from timing import race

RESIDENT_ALLOWANCE = 1.5 * MIB
ROUNDS = 15
# Totals in MiB, besides the tight one and the default.
CURVES = {"resnet18": (47, 60, 70, 100), "mobilenet_v2": (15.2, 15.6, 16)}

# For each model, points of (total in MiB, milliseconds), and ONNX Runtime's milliseconds.
Curves = dict[str, tuple[list[tuple[float, float]], float]]


def tight_total(model: Model) -> int:
    return int(1.05 * model.path.stat().st_size) + 8 * MIB


def shape_flags(model: Model) -> list[str]:
    return [
        f"--shape={name}={'x'.join(map(str, array.shape))}"
        for name, array in model.inputs().items()
        if array.ndim > 0
    ]


def peak_resident_bytes(scratch: Path, *arguments: object) -> int:
    """GNU time starts the command, because a child of Python inherits Python's own peak."""
    log = scratch / "resident.txt"
    run(*arguments, "--threads", 1, wrapper=("time", "--format=%M", f"--output={log}"))
    return int(log.read_text()) * 1024


def resident_rows(models: list[Model], scratch: Path) -> Iterator[Row]:
    """The first model is the baseline: Lamina's code, and the least that a process holds."""
    program = scratch / "model.lam"
    baseline = None
    for model in models:
        compiling = peak_resident_bytes(
            scratch, "compile", model.path, *shape_flags(model), "-o", program
        )
        plan = report("memory", program, "--threads", 1)
        resident = peak_resident_bytes(scratch, "run", program)
        baseline = baseline or resident
        sizes = [
            plan["source_constant_bytes"],
            plan["constant_bytes"],
            plan["arena_bytes"],
            plan["total_bytes"],
            resident - baseline,
            compiling,
        ]
        met = resident - baseline <= plan["total_bytes"] + RESIDENT_ALLOWANCE
        yield Row([model.name, *map(mebibytes, sizes)], met)


def tight_rows(models: list[Model]) -> Iterator[Row]:
    for model in models:
        options = ("--threads", 1, "--total-memory", tight_total(model))
        totals = [
            report("memory", model.path, "--target", target, *options)["total_bytes"]
            for target in ("x86-64-v3", "x86-64-v4", "aarch64")
        ]
        yield Row(
            [model.name, *map(mebibytes, [tight_total(model), *totals])],
            max(totals) <= tight_total(model),
        )


def curve_rows(models: list[Model], scratch: Path, curves: Curves) -> Iterator[Row]:
    for model in models:
        inputs = model.inputs()
        runs = {ONNX_RUNTIME: load_onnx_runtime(model.path, inputs, 1)}
        budgets = {f"{total} MiB": int(total * MIB) for total in CURVES[model.name]}
        totals = {}
        for label, budget in {**budgets, "tight": tight_total(model), "default": None}.items():
            library = lamina.build(model.path, threads=1, total_memory=budget)
            totals[label] = library.memory().to_dict()["total_bytes"]
            library.export_library(scratch / f"{label}.lam")
            runs[label] = load_lamina(scratch / f"{label}.lam", inputs, 1)
        times = race(runs, ROUNDS)
        points = sorted((total / MIB, 1e3 * times.median(label)) for label, total in totals.items())
        curves[model.name] = points, 1e3 * times.median(ONNX_RUNTIME)
        for label in sorted(totals, key=lambda label: totals[label]):
            speed = times.ratio(ONNX_RUNTIME, label)
            cells = [
                model.name,
                label,
                mebibytes(totals[label]),
                f"{1e3 * times.median(label):.2f}",
                f"{speed:.2f}",
            ]
            yield Row(cells, label != "tight" or speed >= 1)


def plot(curves: Curves, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, (name, (points, peer_ms)) in zip(
        figure.subplots(1, len(curves)), curves.items(), strict=True
    ):
        axes.plot(*zip(*points, strict=True), marker="o", label="Lamina")
        axes.axhline(peer_ms, color="grey", linestyle="--", label="ONNX Runtime, with no budget")
        axes.set(
            title=name,
            xlabel="Total memory (MiB)",
            ylabel="Latency (ms)",
            ylim=(0, 1.15 * max(peer_ms, *(ms for _, ms in points))),
        )
        axes.legend(loc="lower right")
    figure.savefig(path)
    print(f"The plot is {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("LAMINA_TEST_DATA"),
        required="LAMINA_TEST_DATA" not in os.environ,
    )
    parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "build/totals.svg")
    options = parser.parse_args()
    models = [
        model
        for model in list_models(options.zoo, options.data / "models")
        if model.group in ("zoo", "small")
    ]
    models.sort(key=lambda model: model.name != "mnist")
    curves: Curves = {}
    with tempfile.TemporaryDirectory() as folder:
        header = [
            "Model",
            "Its weights",
            "Stored",
            "Arena",
            "Total",
            "Resident, over mnist's",
            "Resident to compile",
        ]
        met = print_table(header, resident_rows(models, Path(folder)))
        header = ["Model", "1.05 times its file + 8 MiB", "x86-64-v3", "x86-64-v4", "aarch64"]
        met &= print_table(
            header, tight_rows([model for model in models if model.name in CONVOLUTIONAL])
        )
        header = ["Model", "Budget", "Total (MiB)", "Latency (ms)", "Speed over ONNX Runtime's"]
        met &= print_table(
            header,
            curve_rows([model for model in models if model.name in CURVES], Path(folder), curves),
        )
    plot(curves, options.plot)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
