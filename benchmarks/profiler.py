"""Measures the profiler itself: what it costs, and how far `lamina diff` can be trusted.

Usage: profiler.py [cost] [calls] [diff] [--zoo FOLDER] [--small FOLDER]
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from models import list_models

ROOT = Path(__file__).resolve().parents[1]
LAMINA = os.environ.get("LAMINA_BIN", str(ROOT / "build/bin/lamina"))
MOST_SLOWDOWN_PERCENT = {"zoo": 1.0, "small": 5.0}
NOT_PRETRAINED = {"tract_qlstm_scan"}  # A test model, which has no limit.
FEWEST_PAIRS = 100
MOST_NS_PER_CALL = 100
TINY_KERNELS = 500
SLOWED_LAYER = "conv2"


def profile(model: Path, output: Path, *options: str) -> dict[str, Any]:
    command = [LAMINA, "profile", str(model), "--threads", "1", "-o", str(output), *options]
    subprocess.run(command, check=True)
    report: dict[str, Any] = json.loads(output.read_text())
    return report


def verdict(met: bool) -> str:
    return "ok" if met else "MISSED"


def save_chain(path: Path, shape: list[int], layers: list[tuple[str, Any, dict[str, Any]]]) -> Path:
    """Each layer is an operator, its weights and its attributes, and keeps the shape."""
    nodes, weights = [], []
    for i, (op, values, attributes) in enumerate(layers):
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{i}"))
        name = f"{op.lower()}{i}"
        nodes.append(helper.make_node(op, [f"t{i}", f"w{i}"], [f"t{i + 1}"], name, **attributes))
    ends = [
        [helper.make_tensor_value_info(f"t{i}", TensorProto.FLOAT, shape)] for i in (0, len(layers))
    ]
    graph = helper.make_graph(nodes, path.stem, ends[0], ends[1], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def four_convolutions(path: Path, slowed: bool) -> Path:
    """Doubling one of four equal layers makes the whole a quarter slower."""
    random = np.random.default_rng(0)
    layers = []
    for i in range(4):
        height = 2 if slowed and f"conv{i}" == SLOWED_LAYER else 1
        weights = random.standard_normal((128, 128, height, 5)) / 25
        layers.append(("Conv", weights, {"pads": [0, 2, height - 1, 2]}))
    return save_chain(path, [1, 128, 28, 28], layers)


def measure_cost(arguments: argparse.Namespace, folder: Path) -> bool:
    print("Slowdown from profiling: the median over interleaved pairs of runs, and what the")
    print("probe's cost for each call predicts. Then the overhead row, and the highest roofline.\n")
    titles = ("unprofiled us", "slowdown", "predicted", "overhead", "roofline")
    print(f"{'model':<26}" + "".join(f"{title:>14}" for title in titles))
    all_met = True
    for model in list_models(arguments.zoo, arguments.small):
        if model.group not in MOST_SLOWDOWN_PERCENT:
            continue
        if not model.path.exists():
            print(f"{model.name:<26}skipped: {model.path} is missing")
            continue
        options = []
        for i, (name, values) in enumerate(model.inputs().items()):
            np.save(folder / f"{i}.npy", values)
            options += ["--input", f"{name}={folder / f'{i}.npy'}"]
        report = profile(model.path, folder / "cost.json", *options)
        if report["runs"] < FEWEST_PAIRS:
            report = profile(model.path, folder / "cost.json", *options, f"--runs={FEWEST_PAIRS}")
        slowdown = report["probe_slowdown_percent"]
        time_us = report["unprofiled_median_us"]
        percentages = (
            slowdown,
            len(report["timeline"]) * report["probe_ns_per_call"] / 10 / time_us,
            100 * report["overhead_us"] / report["total_us"],
            max(row.get("roofline_percent", 0) for row in report["rows"]),
        )
        limited = model.name not in NOT_PRETRAINED
        met = not limited or slowdown <= MOST_SLOWDOWN_PERCENT[model.group]
        met &= percentages[-1] <= 100
        all_met &= met
        cells = "".join(f"{percentage:>13.2f}%" for percentage in percentages)
        outcome = verdict(met) if limited or not met else "no limit"
        print(f"{model.name:<26}{time_us:>14.1f}{cells}  {outcome}", flush=True)
    return all_met


def measure_calls(arguments: argparse.Namespace, folder: Path) -> bool:
    print(f"Cost for each call, on {TINY_KERNELS} products of 4x4 matrices\n")
    layers = [("MatMul", np.roll(np.eye(4), i, 0), dict[str, Any]()) for i in range(TINY_KERNELS)]
    model = save_chain(folder / "tiny.onnx", [4, 4], layers)
    all_met = True
    for executor in ("graph", "vm"):
        report = profile(model, folder / "calls.json", "--executor", executor)
        calls = sum(row["calls"] for row in report["rows"])
        cost = 1e3 * (report["total_median_us"] - report["unprofiled_median_us"]) / calls
        met = calls >= TINY_KERNELS and cost <= MOST_NS_PER_CALL
        all_met &= met
        print(
            f"{executor:<6}{calls:.0f} calls, {cost:.0f} ns each "
            f"(the report says {report['probe_ns_per_call']:.0f} ns)  {verdict(met)}"
        )
    return all_met


def diff(before: Path, after: Path) -> dict[str, Any]:
    command = [LAMINA, "diff", str(before), str(after), "--fail-above", "5%", "--format", "json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode > 1:
        sys.exit(result.stderr)
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def measure_diff(arguments: argparse.Namespace, folder: Path) -> bool:
    count = arguments.comparisons
    print(f"diff --fail-above 5%, over {count} comparisons of profiles from separate processes\n")
    usual = four_convolutions(folder / "usual.onnx", slowed=False)
    slowed = four_convolutions(folder / "slowed.onnx", slowed=True)
    before = folder / "usual_0.json"
    profile(usual, before)
    same, slower = [], []
    for i in range(1, count + 1):
        slow, again = folder / f"slowed_{i}.json", folder / f"usual_{i}.json"
        profile(slowed, slow)
        profile(usual, again)
        slower.append(diff(before, slow))
        same.append(diff(before, again))
        before = again

    alarms = sum(bool(report["failures"]) for report in same)
    caught = sum(bool(report["failures"]) for report in slower)
    first_rows = [report["rows"][0] for report in slower]
    named = sum(row["name"] == SLOWED_LAYER and row["verdict"] == "slower" for row in first_rows)
    ratio = statistics.median(r["after"]["time_us"] / r["before"]["time_us"] for r in slower)
    results = {
        f"false alarms on the same program: {alarms}": alarms <= count / 20,
        f"caught a slowdown of {ratio - 1:.0%}: {caught}": caught >= count * 0.9,
        f"named the layer with twice the work first: {named}": named >= count * 0.9,
    }
    for text, met in results.items():
        print(f"{text} of {count}  {verdict(met)}")
    return all(results.values())


def main() -> int:
    parts = {"cost": measure_cost, "calls": measure_calls, "diff": measure_diff}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="cost, calls or diff (default: all)")
    parser.add_argument(
        "--zoo", type=Path, default=os.environ.get("LAMINA_ZOO", ROOT / "build/bench/zoo")
    )
    parser.add_argument(
        "--small", type=Path, default=Path(os.environ.get("LAMINA_TEST_DATA", "data")) / "models"
    )
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the profiles")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    all_met = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.parts or parts:
            all_met &= parts[name](arguments, folder)
            print()
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
