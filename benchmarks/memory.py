"""Measures arenas, the cost of budgets and the packer, and prints Markdown tables.

Usage: memory.py ZOO_FOLDER [--data FOLDER]. The exit status is 1 if a figure misses its target.
"""

from __future__ import annotations

import argparse
import csv
import io
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
LAMINA = os.environ.get("LAMINA_BIN", str(Path(__file__).parents[1] / "build/bin/lamina"))

# The most that each default arena may take on one thread, in MiB.
ARENA_TARGETS = {
    "resnet18": 4.3,
    "resnet50": 7.6,
    "mobilenet_v2": 6.4,
    "mobilenet_v3_large": 4.3,
    "efficientnet_b0": 6.4,
    "squeezenet1_1": 4.2,
    "minilm": None,
    "vit_small": None,
}
# A model, its budget in MiB, and the most that this may cost in latency.
BUDGETS = [
    ("mobilenet_v2", 1.5, 1.25),
    ("mobilenet_v2", 0.75, None),
    ("resnet18", 1.5, None),
    ("resnet50", 3.5, None),
    ("squeezenet1_1", 1.0, None),
]
TIMING_PAIRS = 9
TIGHT_CAPACITY = 1 << 20
TIGHT_SECONDS = 30
LARGE_SECONDS = 5
# How far largest-first into the smallest gap is over the lower bound, in percent.
GREEDY_WASTE = {
    "somas_resnet50": 0.69,
    "somas_pangu_2.6B": 0.76,
    "iopddl_S_1": 6.73,
    "iopddl_Y_1": 0.47,
}


@dataclass
class Row:
    cells: list[str]
    met: bool = True


def run(*arguments: object, wrapper: Iterable[str] = ()) -> tuple[str, resource.struct_rusage]:
    """Runs the command, and returns its output and what it used."""
    command = [*wrapper, LAMINA, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)}\n{errors.read()}")
        return output.read(), usage


def report(*arguments: object) -> Any:
    return json.loads(run(*arguments, "--format", "json")[0])


def mebibytes(size: float) -> str:
    return f"{size / MIB:.2f}"


def print_table(header: list[str], rows: Iterable[Row]) -> bool:
    """Returns whether every row met its target."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    all_met = True
    for row in rows:
        print("| " + " | ".join(row.cells) + (" |" if row.met else " (missed) |"), flush=True)
        all_met = all_met and row.met
    print()
    return all_met


def arena_row(model: Path, target: float | None, scratch: Path, *options: str) -> Row:
    program = scratch / "model.lam"
    run("compile", model, "--threads", 1, "-o", program, *options)
    plan = report("memory", program, "--threads", 1)
    arena, bound = plan["arena_bytes"], plan["lower_bound_bytes"]
    met = arena <= 1.01 * bound
    cells = [model.stem, mebibytes(arena), f"{100 * (arena / bound - 1):.2f}%", str(target or "")]
    return Row(cells, met and (target is None or arena <= target * MIB))


def arena_rows(zoo: Path, data: Path | None, scratch: Path) -> Iterator[Row]:
    for name, target in ARENA_TARGETS.items():
        yield arena_row(zoo / f"{name}.onnx", target, scratch)
    if data:
        model = data / "models/mobilenet_v2_035_128.onnx"
        yield arena_row(model, 1.05, scratch, "--shape", "input_1=1x3x128x128")


def latency(program: Path) -> float:
    options = ("--threads", 1, "--repeat", 5, "--number", 2)
    return float(report("bench", program, *options)["median_us"])


def budget_rows(zoo: Path, scratch: Path) -> Iterator[Row]:
    free, tight = scratch / "free.lam", scratch / "tight.lam"
    for name, budget, target in BUDGETS:
        compile_to = ("compile", zoo / f"{name}.onnx", "--threads", 1, "-o")
        run(*compile_to, free)
        run(*compile_to, tight, "--memory-budget", f"{budget}MiB")
        arenas = [report("memory", path, "--threads", 1)["arena_bytes"] for path in (free, tight)]
        # Machines drift, so the two take turns.
        ratio = statistics.median(latency(tight) / latency(free) for _ in range(TIMING_PAIRS))
        cells = [name, str(budget), *map(mebibytes, arenas), f"{ratio:.2f}"]
        yield Row(cells, arenas[1] <= budget * MIB and ratio <= (target or ratio))


def pack(instance: Path, *options: object) -> tuple[list[str], float, float]:
    """Returns a row's cells, the waste in percent, and the CPU seconds."""
    text, usage = run("plan", instance, *options)
    changes: Counter[int] = Counter()
    count = height = 0
    for buffer in csv.DictReader(io.StringIO(text)):
        size = int(buffer["size"])
        changes[int(buffer["lower"])] += size
        changes[int(buffer["upper"])] -= size
        count, height = count + 1, max(height, int(buffer["offset"]) + size)
    waste = 100 * (height / max(itertools.accumulate(changes[t] for t in sorted(changes))) - 1)
    seconds = usage.ru_utime + usage.ru_stime
    cells = [instance.stem, f"{count:,}", f"{height:,}", f"{waste:.2f}%", f"{seconds:.2f}"]
    return cells, waste, seconds


def packing_rows(folder: Path) -> Iterator[Row]:
    total_seconds = 0.0
    for letter in "ABCDEF":
        instance = folder / f"{letter}.{TIGHT_CAPACITY}.csv"
        cells, _, seconds = pack(instance, "--capacity", TIGHT_CAPACITY)
        total_seconds += seconds
        yield Row(cells, total_seconds <= TIGHT_SECONDS)
    for name, greedy_waste in GREEDY_WASTE.items():
        cells, waste, seconds = pack(folder / f"{name}.csv")
        yield Row(cells, seconds <= LARGE_SECONDS and round(waste, 2) <= greedy_waste)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("LAMINA_TEST_DATA"),
        help="the public models and packing instances (default: $LAMINA_TEST_DATA)",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        header = ["Model", "Arena (MiB)", "Over the bound", "Target (MiB)"]
        met = print_table(header, arena_rows(options.zoo, options.data, scratch))
        header = ["Model", "Budget (MiB)", "Default arena (MiB)", "Arena (MiB)", "Latency ratio"]
        met &= print_table(header, budget_rows(options.zoo, scratch))
    if options.data:
        header = ["Instance", "Buffers", "Bytes", "Over the bound", "CPU seconds"]
        met &= print_table(header, packing_rows(options.data / "planning"))
    else:
        print("The packer is not measured: --data names no folder.", file=sys.stderr)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
