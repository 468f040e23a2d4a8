"""What board.py runs on the board. A request is a line with a word and the sizes of the blobs that
follow it, and a reply is a line with a size and that many bytes."""

from __future__ import annotations

import io
import platform
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]

TURN_SECONDS = 0.1


def load(model: bytes, inputs: bytes, threads: bytes) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    values = dict(np.load(io.BytesIO(inputs)))
    return lambda: session.run(None, values)


def median_seconds(run: Callable[[], Any]) -> float:
    run()
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    time.sleep(0.2)  # Its threads spin for a while, which would slow Lamina's turn.
    return statistics.median(samples)


def main() -> None:
    run: Callable[[], Any] = list
    while line := sys.stdin.buffer.readline():
        request, *sizes = line.decode().split()
        blobs = [sys.stdin.buffer.read(int(size)) for size in sizes]
        if request == "load":
            run = list  # The last model goes first: a board has little memory.
            run = load(*blobs)
            outputs = io.BytesIO()
            np.savez(outputs, *run())
            reply = outputs.getvalue()
        elif request == "time":
            reply = str(median_seconds(run)).encode()
        else:
            reply = f"ONNX Runtime {onnxruntime.__version__}, Linux {platform.release()}".encode()
        sys.stdout.buffer.write(b"%d\n%s" % (len(reply), reply))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
