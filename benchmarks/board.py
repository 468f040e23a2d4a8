"""Compares Lamina with ONNX Runtime on a board, and prints a Markdown table to share.

Usage: board.py ssh://[USER@]HOST[:PORT] [MODEL.onnx...]. Without models it takes the zoo's. The
board needs python3. If that lacks onnxruntime, it is installed there, in ~/.cache/lamina/peer.
"""

from __future__ import annotations

import argparse
import io
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

import runtimes
from compare import Table, milliseconds, relative_error
from models import GROUPS, Inputs, Model
from runtimes import LAMINA, ONNX_RUNTIME
from timing import alternate

PEER = Path(__file__).with_name("board_peer.py")
FIND_PYTHON = """python=python3
if ! python3 -c 'import onnxruntime' 2>/dev/null; then
  folder=$HOME/.cache/lamina/peer
  python=$folder/bin/python
  "$python" -c 'import onnxruntime' 2>/dev/null ||
    { python3 -m venv "$folder" && "$python" -m pip install -q onnxruntime; } >&2 || exit
fi
"""


class Peer:
    """ONNX Runtime on the board, behind one login."""

    def __init__(self, address: str) -> None:
        parts = urlsplit(address)
        if parts.scheme != "ssh" or not parts.hostname:
            sys.exit(f"the board must be ssh://[USER@]HOST[:PORT], not {address}")
        login = ["-l", parts.username] if parts.username else []
        port = ["-p", str(parts.port)] if parts.port else []
        script = FIND_PYTHON + f'exec "$python" -c {shlex.quote(PEER.read_text())}'
        command = ["ssh", *login, *port, "--", parts.hostname, f"sh -c {shlex.quote(script)}"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.version = self.ask("version").decode()

    def ask(self, request: str, *blobs: bytes) -> bytes:
        to_board, from_board = self.process.stdin, self.process.stdout
        assert to_board is not None and from_board is not None
        try:
            to_board.write(
                " ".join([request, *(str(len(blob)) for blob in blobs)]).encode() + b"\n"
            )
            to_board.writelines(blobs)
            to_board.flush()
        except BrokenPipeError:
            pass  # Nothing comes back either.
        size = from_board.readline()
        if not size:
            sys.exit("ONNX Runtime did not run on the board; the lines above say why")
        return from_board.read(int(size))

    def load(self, model: Path, inputs: Inputs, threads: int) -> list[Any]:
        """Returns the model's outputs."""
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **inputs)
        reply = self.ask("load", model.read_bytes(), packed.getvalue(), str(threads).encode())
        return list(np.load(io.BytesIO(reply)).values())

    def seconds(self) -> float:
        return float(self.ask("time"))


def turn_of(module: Any) -> Callable[[], float]:
    return lambda: float(module.benchmark(repeat=3, number=1, min_repeat_ms=30).median)


def compare(models: dict[Path, Inputs | None], device: Any, peer: Peer, threads: int) -> None:
    lamina = runtimes.import_runtime(LAMINA)
    title = f"{threads} thread{'s' if threads > 1 else ''}"
    table = Table(title, "Lamina ms", "ONNX Runtime ms", "Speed-up", "Difference")
    speedups = []
    for path, given in models.items():
        inputs = given or seeded_inputs(path)
        library = runtimes.build_lamina(path, inputs, threads, device=device)
        module = lamina.GraphModule(library, device, threads=threads)
        module.run(**inputs)
        outputs = [module.get_output(index) for index in range(module.get_num_outputs())]
        difference = relative_error(outputs, peer.load(path, inputs, threads))
        result = alternate({LAMINA: turn_of(module), ONNX_RUNTIME: peer.seconds}, rounds=7)
        speedups.append(result.ratio(ONNX_RUNTIME, LAMINA))
        times = [milliseconds(result.median(name)) for name in (LAMINA, ONNX_RUNTIME)]
        table.row(path.stem, *times, f"{speedups[-1]:.2f}", f"{difference:.1e}")
    table.row("**Geometric mean**", "", "", f"**{statistics.geometric_mean(speedups):.2f}**", "")


def seeded_inputs(path: Path) -> Inputs:
    """Those that `lamina profile` would make up."""
    lamina = runtimes.import_runtime(LAMINA)
    library = lamina.build(path)
    module = lamina.GraphModule(library)
    module.benchmark(repeat=1, number=1)
    return {port.name: np.array(module.get_input(port.name)) for port in library.inputs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--zoo", type=Path, default=os.environ.get("LAMINA_ZOO", "."))
    options = parser.parse_args()
    models: dict[Path, Inputs | None] = dict.fromkeys(options.models)
    for group in () if models else ("zoo", "int8"):
        for name in GROUPS[group]:
            path = options.zoo / f"{name}.onnx"
            models[path] = Model(name, group, path).inputs()
    peer = Peer(options.address)
    lamina = runtimes.import_runtime(LAMINA)
    device = lamina.rpc.connect(options.address).cpu()
    print(f"{device.target}; Lamina {lamina.__version__}, {peer.version}.")
    for threads in sorted({1, device.threads}):
        compare(models, device, peer, threads)


if __name__ == "__main__":
    main()
