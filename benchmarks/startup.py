"""Start-up: the time to the first result, less one warm run, in a process that has run nothing."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from pathlib import Path

from models import Model
from runtimes import LOADERS, import_runtime
from timing import seconds_of


def startup_seconds(runtime: str, model: Model, path: Path) -> float:
    command = [sys.executable, __file__, runtime, model.name, model.group, str(path)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    runtime, name, group, file = sys.argv[1:]
    model = Model(name, group, Path(file))
    inputs = model.inputs()
    import_runtime(runtime)
    start = time.perf_counter()
    run = LOADERS[runtime](model.path, inputs, 1)
    run()
    to_first_result = time.perf_counter() - start
    print(to_first_result - statistics.median(seconds_of(run) for _ in range(3)))


if __name__ == "__main__":
    main()
