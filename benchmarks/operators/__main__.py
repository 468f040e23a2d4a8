"""Times every operator at a realistic size, in its main forms, beside ONNX Runtime on one thread.

The exit status is 1 if a form takes over twice ONNX Runtime's time, or gives another result.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as peer_errors

import lamina
from timing import race

from . import elementwise, layers, movement
from .form import Form

MOST_RATIO = 2.0
# Their work does not grow with their tensors.
VIEWS = {
    "BitCast",
    "Dropout",
    "Flatten",
    "Identity",
    "Reshape",
    "Shape",
    "Size",
    "Squeeze",
    "Unsqueeze",
}
RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")
MANUAL = Path(__file__).parents[2] / "docs/operators.md"


class Row(NamedTuple):
    name: str
    kernels: str
    ours_us: float
    theirs_us: float
    ratio: float
    agrees: bool


def all_forms() -> Iterator[Form]:
    for family in (*elementwise.FAMILIES, *movement.FAMILIES, *layers.FAMILIES):
        yield from family()


def peer_run(form: Form) -> tuple[Callable[[], object], list[Any]]:
    """Inputs and outputs are bound once, as they are in Lamina."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(form.model().SerializeToString(), options)
    binding = session.io_binding()
    for name, value in form.feed().items():
        binding.bind_cpu_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return lambda: session.run_with_iobinding(binding), session.run(None, form.feed())


def is_close(ours: Any, theirs: Any) -> bool:
    if ours.shape != theirs.shape:
        return False
    ours, theirs = ours.astype(float), theirs.astype(float)
    is_rounded = theirs.size > 0 and theirs.max() > 1 and np.array_equal(theirs, theirs.round())
    slack = 1 if is_rounded else 1e-3 * np.abs(theirs).max(initial=0)
    return bool(np.allclose(ours, theirs, rtol=1e-3, atol=slack))


def measure(form: Form, rounds: int) -> Row:
    theirs, expected = peer_run(form)
    model = form.model()
    module = lamina.GraphModule(lamina.build(model, threads=1), threads=1)
    module.run(**form.feed())
    agrees = form.op.startswith(RANDOM_OPS) or all(
        is_close(module.get_output(index), output) for index, output in enumerate(expected)
    )
    rows = json.loads(lamina.inspect(model, threads=1).json())["kernels"]
    kernels = ", ".join(dict.fromkeys(row["kernel"] for row in rows if row["kernel"] != "view"))
    times = race({"lamina": module.run, "peer": theirs}, rounds)
    ours_us, theirs_us = (times.median(name) * 1e6 for name in ("lamina", "peer"))
    name = f"{form.op}, {form.label}"
    return Row(name, kernels, ours_us, theirs_us, times.ratio("lamina", "peer"), agrees)


def documented_operators() -> set[str]:
    table = MANUAL.read_text(encoding="utf-8").partition("## List")[2]
    return set(re.findall(r"^\| ([\w.]+) \| \d", table, re.MULTILINE))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only forms whose names match this")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    print("| Operator and form | Kernels | Lamina, µs | ONNX Runtime, µs | Ratio |")
    print("|---|---|--:|--:|--:|")
    rows: list[Row] = []
    without_entry = documented_operators() - VIEWS
    without_peer = []
    for form in all_forms():
        without_entry.discard(form.op)
        if not re.search(arguments.pattern, f"{form.op}, {form.label}"):
            continue
        try:
            row = measure(form, arguments.rounds)
        except peer_errors.NotImplemented:
            without_peer.append(f"{form.op}, {form.label}")
            continue
        rows.append(row)
        figures = f"{row.ours_us:.0f} | {row.theirs_us:.0f} | {row.ratio:.2f}"
        print(f"| {row.name} | {row.kernels} | {figures} |", flush=True)

    slow = [f"{row.name} ({row.ratio:.1f})" for row in rows if row.ratio > MOST_RATIO]
    wrong = [row.name for row in rows if not row.agrees]
    mean = np.exp(np.mean(np.log([row.ratio for row in rows])))
    print(f"\n{len(rows)} forms take {mean:.2f} of ONNX Runtime's time, by geometric mean.")
    for title, names in (
        ("Over twice its time", slow),
        ("With another result", wrong),
        ("Not in ONNX Runtime", without_peer),
        ("With no entry", sorted(without_entry)),
    ):
        print(f"- {title}: {'; '.join(names) or 'none'}")
    return 1 if slow or wrong else 0


sys.exit(main())
