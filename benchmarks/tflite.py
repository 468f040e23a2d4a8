"""Lamina beside LiteRT with XNNPACK, on one thread: speed and resident memory.

Usage: tflite.py FOLDER [--rounds N] [--no-memory]. It runs every .tflite file in the folder, and
prints a Markdown table. Its exit status is 1 if a figure misses its target.
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timing import race

LEAST_MEAN_SPEEDUP = 1.1
LEAST_SPEEDUP = 0.8
MIB = 1 << 20

Arrays = Sequence[NDArray[Any]]
Run = Callable[[], Arrays]


def open_litert(path: Path) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path), num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def seeded_inputs(path: Path) -> dict[str, NDArray[Any]]:
    """In the shapes that the file declares. Wider integers may be indices, so they are zeros."""
    random = np.random.default_rng(0)
    inputs = {}
    for port in open_litert(path).get_input_details():
        dtype = np.dtype(port["dtype"])
        low, high = (0, 1)
        if dtype.kind in "iu" and dtype.itemsize <= 2:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        inputs[port["name"]] = random.uniform(low, high, port["shape"]).astype(dtype)
    return inputs


def load_litert(path: Path, inputs: Arrays) -> Run:
    interpreter = open_litert(path)
    feeds = [(p["index"], x) for p, x in zip(interpreter.get_input_details(), inputs, strict=True)]
    outputs = [port["index"] for port in interpreter.get_output_details()]

    def run() -> Arrays:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def build_lamina(path: Path, inputs: dict[str, NDArray[Any]]) -> Any:
    import lamina

    if path.suffix == ".lam":
        return lamina.load_module(path)
    return lamina.build(path, shapes={name: x.shape for name, x in inputs.items()}, threads=1)


def load_lamina(path: Path, inputs: dict[str, NDArray[Any]]) -> Run:
    import lamina

    module = lamina.GraphModule(build_lamina(path, inputs), threads=1)
    outputs = range(module.get_num_outputs())

    def run() -> Arrays:
        module.run(**inputs)
        return [module.get_output(index) for index in outputs]

    return run


def inference_speedup(path: Path, inputs: dict[str, NDArray[Any]], rounds: int) -> float:
    """With the inputs set beforehand, and no outputs fetched."""
    import lamina

    interpreter = open_litert(path)
    for port, array in zip(interpreter.get_input_details(), inputs.values(), strict=True):
        interpreter.set_tensor(port["index"], array)
    module = lamina.GraphModule(build_lamina(path, inputs), threads=1)
    module.set_input(**inputs)
    return race({"theirs": interpreter.invoke, "ours": module.run}, rounds).ratio("theirs", "ours")


def print_own_peak(runtime: str, model: Path, inputs_file: Path) -> None:
    """What a fresh process does. Linux starts its peak afresh, whatever its parent held."""
    inputs = dict(np.load(inputs_file))
    if runtime == "litert":
        load_litert(model, list(inputs.values()))()
    elif runtime == "lamina":
        load_lamina(model, inputs)()
    print(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def resident_bytes(path: Path, inputs: dict[str, NDArray[Any]]) -> list[int]:
    """For LiteRT, for Lamina from a .lam file, and for Lamina from the .tflite file."""
    with tempfile.TemporaryDirectory() as scratch:
        program, arrays = Path(scratch, "model.lam"), Path(scratch, "inputs.npz")
        build_lamina(path, inputs).export_library(program)
        np.savez(arrays, allow_pickle=False, **inputs)

        def peak(runtime: str, model: Path) -> int:
            command = [sys.executable, __file__, "--peak", runtime, str(model), str(arrays)]
            return 1024 * int(subprocess.run(command, capture_output=True, check=True).stdout)

        baseline = peak("none", path)
        cases = (("litert", path), ("lamina", program), ("lamina", path))
        return [peak(*case) - baseline for case in cases]


def main() -> int:
    if sys.argv[1:2] == ["--peak"]:
        print_own_peak(sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
        return 0
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--no-memory", action="store_true")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.tflite"))
    if not paths:
        parser.error(f"{arguments.folder} has no .tflite files")

    header = ["Model", "LiteRT, us", "Lamina, us", "Speed-up", "Without inputs and outputs"]
    if not arguments.no_memory:
        header += ["LiteRT, MiB", "Lamina, MiB", "With compiling, MiB"]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    speedups, all_met = [], True
    for path in paths:
        inputs = seeded_inputs(path)
        runs = {
            "theirs": load_litert(path, list(inputs.values())),
            "ours": load_lamina(path, inputs),
        }
        times = race(runs, arguments.rounds)
        speedups.append(times.ratio("theirs", "ours"))
        cells = [path.stem, *(f"{times.median(name) * 1e6:.1f}" for name in runs)]
        cells.append(f"{speedups[-1]:.2f}")
        cells.append(f"{inference_speedup(path, inputs, arguments.rounds):.2f}")
        met = speedups[-1] >= LEAST_SPEEDUP
        if not arguments.no_memory:
            sizes = resident_bytes(path, inputs)
            cells += [f"{size / MIB:.1f}" for size in sizes]
            met = met and sizes[1] < sizes[0]
        print("| " + " | ".join(cells) + (" |" if met else " (missed) |"), flush=True)
        all_met = all_met and met
    mean = statistics.geometric_mean(speedups)
    print(f"\nGeometric mean: {mean:.2f}" + ("" if mean >= LEAST_MEAN_SPEEDUP else " (missed)"))
    return 0 if all_met and mean >= LEAST_MEAN_SPEEDUP else 1


if __name__ == "__main__":
    sys.exit(main())
