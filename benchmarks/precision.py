"""Sets `--precision bfloat16` beside float32 and beside OpenVINO's default, in time and error.

Usage: precision.py ZOO_FOLDER [MODEL...]. It prints a Markdown table. Errors are the relative L2
distance from Lamina's float32 results. OpenVINO's default is bfloat16 where the processor has it.
"""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

import numpy as np

import runtimes
from compare import Table, milliseconds
from models import GROUPS, Model
from runtimes import OPENVINO, Run
from timing import race


def distance(run: Run, reference: Run) -> float:
    actual, expected = (np.concatenate([np.ravel(y) for y in each()]) for each in (run, reference))
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("models", nargs="*", default=list(GROUPS["zoo"]))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    peers = ["float32", *([OPENVINO] if runtimes.is_installed(OPENVINO) else [])]
    columns = [f"Over {peer}" for peer in peers] + [f"{peer}'s error" for peer in peers[1:]]
    table = Table("bfloat16", "ms", "Error", *columns)
    speedups: dict[str, list[float]] = {peer: [] for peer in peers}
    for name in options.models:
        path = options.zoo / f"{name}.onnx"
        inputs = Model(name, "zoo", path).inputs()
        runs = {
            precision: runtimes.load_lamina(path, inputs, options.threads, precision=precision)
            for precision in ("float32", "bfloat16")
        }
        if OPENVINO in peers:
            runs[OPENVINO] = runtimes.load_openvino(path, inputs, options.threads, float32=False)
        times = race(runs, options.rounds)
        for peer in peers:
            speedups[peer].append(times.ratio(peer, "bfloat16"))
        errors = [f"{distance(runs[each], runs['float32']):.1e}" for each in list(runs)[1:]]
        ratios = [f"{speedups[peer][-1]:.2f}" for peer in peers]
        table.row(name, milliseconds(times.median("bfloat16")), errors[0], *ratios, *errors[1:])
    means = [f"{statistics.geometric_mean(speedups[peer]):.2f}" for peer in peers]
    table.row("Geometric mean", "", "", *means, *[""] * len(peers[1:]))


if __name__ == "__main__":
    main()
