"""How busy a sweep keeps its boards, and how its memory moves.

Each board is a real agent on loopback. Its job is a tiny model whose runs are paced, so that the
job takes its time without taking a core. The agents' own logs say how long they worked.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import onnx

import lamina

MODEL = """
<ir_version: 9, opset_import: ["": 18]>
main (float[1, {size}] x) => (float[1, {size}] y) {{ y = Softmax(x) }}
"""
RUNS = 2  # A profile adds as many without the probe.
AGENT = Path(lamina.__file__).with_name("lamina-agent")


def start_board(folder: Path, running: ExitStack) -> str:
    folder.mkdir()
    command = [AGENT, "--listen", "127.0.0.1:0", "--cache-dir", folder]
    agent = subprocess.Popen([*command, "--job-log", folder / "jobs"], stderr=subprocess.PIPE)
    running.enter_context(agent)
    running.callback(agent.kill)
    assert agent.stderr is not None
    return "tcp://" + re.findall(r"127\.0\.0\.1:\d+", agent.stderr.readline().decode())[0]


def write_grid(folder: Path, boards: list[str], jobs_each: int, seconds: float) -> Path:
    for index in range(jobs_each):
        model = onnx.parser.parse_model(MODEL.format(size=16 + index))
        onnx.save(model, folder / f"model_{index}.onnx")
    options = f"threads = 1\nruns = {RUNS}\nperiod_ms = {1000 * seconds / (2 * RUNS)}\n"
    path = folder / "grid.toml"
    path.write_text(f'models = ["*.onnx"]\nmachines = {json.dumps(boards)}\n[options]\n{options}')
    return path


def memory_mib(root: int) -> float:
    """The proportional set size of a process and of all below it."""
    listing = subprocess.run(["ps", "-eo", "pid=,ppid="], capture_output=True, text=True).stdout
    parents = dict(map(int, line.split()) for line in listing.splitlines())
    family, kib = [root], 0
    for pid in family:
        family += [child for child, parent in parents.items() if parent == pid]
        with suppress(OSError, IndexError):  # It has just ended.
            sizes = Path(f"/proc/{pid}/smaps_rollup").read_text()
            kib += int(re.findall(r"Pss:\s*(\d+)", sizes)[0])
    return kib / 1024


def measure(board_count: int, jobs_each: int, seconds: float) -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        folder = Path(name)
        boards = [start_board(folder / f"board_{n}", running) for n in range(board_count)]
        grid = write_grid(folder, boards, jobs_each, seconds)
        progress = running.enter_context((folder / "progress").open("w"))
        started = time.monotonic()
        command = [sys.executable, "-m", "lamina", "sweep", grid, "-o", folder / "results.csv"]
        sweep = subprocess.Popen(command, stderr=progress)
        memory = []
        while sweep.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                sweep.wait(jobs_each * seconds / 8)
            memory.append(memory_mib(sweep.pid))
        elapsed = time.monotonic() - started
        if sweep.returncode != 0:
            sys.exit((folder / "progress").read_text()[-2000:])
        logs = [log.read_text().splitlines() for log in folder.glob("board_*/jobs")]
    records = [json.loads(line) for log in logs for line in log]
    jobs = sum(record["job"] == "profile" for record in records)
    busy = sum(record["end_us"] - record["start_us"] for record in records) / 1e6
    print(
        f"| {board_count} | {jobs} | {busy / jobs:.2f} | {elapsed:.1f} "
        f"| {busy / board_count / elapsed:.1%} | {jobs / elapsed:.0f} "
        f"| {memory[len(memory) // 4]:.0f} | {memory[len(memory) * 3 // 4]:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boards", type=int, nargs="+", default=[50])
    parser.add_argument("--jobs-per-board", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=1, help="the length of a job")
    arguments = parser.parse_args()
    print("| Boards | Jobs | Job, s | Sweep, s | Busy | Jobs/s | MiB at 1/4 | MiB at 3/4 |")
    print("|--:|--:|--:|--:|--:|--:|--:|--:|")
    for count in arguments.boards:
        measure(count, arguments.jobs_per_board, arguments.seconds)


if __name__ == "__main__":
    main()
