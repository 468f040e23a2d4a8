"""What tuning gains, and what it costs with an empty cache and a full one.

Usage: tune.py ZOO_FOLDER [MODEL...] [--threads N]. It prints a Markdown table, and its exit status
is 1 if a tuned program is slower than the default by more than noise.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

import lamina
from memory import Row, print_table
from models import GROUPS, Model, list_models
from runtimes import load_lamina
from timing import race, seconds_of

ROUNDS = 21
NOISE = 0.03


def tuning_row(model: Model, threads: int, scratch: Path) -> Row:
    os.environ["XDG_CACHE_HOME"] = str(scratch / model.name)
    inputs = model.inputs()
    shapes = {name: array.shape for name, array in inputs.items()}
    files = {"default": scratch / "default.lam", "tuned": scratch / "tuned.lam"}

    def build(*, tune: bool) -> None:
        library = lamina.build(model.path, shapes=shapes, threads=threads, tune=tune)
        library.export_library(files["tuned" if tune else "default"])

    build(tune=False)
    first, again = (seconds_of(lambda: build(tune=True)) for _ in range(2))
    is_changed = files["default"].read_bytes() != files["tuned"].read_bytes()
    times = race({name: load_lamina(file, inputs, threads) for name, file in files.items()}, ROUNDS)
    ratio = times.ratio("tuned", "default")
    cells = [model.name, "yes" if is_changed else "no"]
    cells += [f"{1e3 * times.median(name):.3f}" for name in files]
    return Row([*cells, f"{ratio:.3f}", f"{first:.1f}", f"{again:.1f}"], ratio <= 1 + NOISE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument(
        "models", nargs="*", default=[*GROUPS["zoo"], *GROUPS["int8"], *GROUPS["small"]]
    )
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    small = Path(os.environ.get("LAMINA_TEST_DATA", "")) / "models"
    models = [m for m in list_models(options.zoo, small) if m.name in options.models]
    header = ["Model", "Changed", "Default (ms)", "Tuned (ms)", "Ratio", "Tuning (s)", "Cached (s)"]
    with tempfile.TemporaryDirectory() as folder:
        rows = (tuning_row(m, options.threads, Path(folder)) for m in models if m.path.exists())
        sys.exit(0 if print_table(header, rows) else 1)


if __name__ == "__main__":
    main()
