"""Compares remote with local times, and follows the agent's memory over many jobs, on loopback."""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnx import parser

import lamina
from timing import alternate, wait_until_threads_sleep

SMALL_MODEL = """
<ir_version: 9, opset_import: ["": 18]>
main (float[N, 256] x) => (float[N, 256] y) { y = Softmax(x) }
"""


def compare_times(models: list[str], device: lamina.Device, rounds: int) -> None:
    def sample(module: lamina.GraphModule) -> float:
        wait_until_threads_sleep()
        return module.benchmark(repeat=3, number=1, min_repeat_ms=10).median

    core = min(os.sched_getaffinity(0))  # The same for all, since cores differ in their load.
    print("| Model | Local ms | Remote ms | Remote / local | Second local / local |")
    print("|---|--:|--:|--:|--:|")
    for model in models:
        library = lamina.build(model, threads=1)
        # The second local module shows what noise alone does to a ratio.
        places = {"local": lamina.cpu(), "remote": device, "again": lamina.cpu()}
        samplers: dict[str, Callable[[], float]] = {
            name: partial(sample, lamina.GraphModule(library, place, cores=[core]))
            for name, place in places.items()
        }
        race = alternate(samplers, rounds)
        print(
            f"| {Path(model).stem} | {race.median('local') * 1e3:.3f} "
            f"| {race.median('remote') * 1e3:.3f} | {race.ratio('remote', 'local'):.3f} "
            f"| {race.ratio('again', 'local'):.3f} |"
        )


def resident_kib(pid: int) -> int:
    """The private memory of a process and of all below it."""
    try:
        own = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0  # It has just ended.
    listing = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return sum(map(int, own)) + sum(resident_kib(int(child)) for child in listing.stdout.split())


def follow_memory(agent: int, connect: Callable[[], lamina.Device], jobs: int) -> None:
    library = lamina.build(parser.parse_model(SMALL_MODEL))
    device = connect()
    module = lamina.VirtualMachine(library, device)
    ways: dict[str, Callable[[], lamina.VirtualMachine]] = {
        "One module": lambda: module,
        "A new module each": lambda: lamina.VirtualMachine(library, device),
        "A new connection each": lambda: lamina.VirtualMachine(library, connect()),
    }
    print(f"\n| {jobs} jobs | Agent KiB, first quarter | Last quarter |\n|---|--:|--:|")
    for name, get_module in ways.items():
        readings = []
        for job in range(1, jobs + 1):
            get_module().run(x=np.full((1 + job % 50, 256), job, np.float32))
            if job % max(jobs // 20, 1) == 0:
                readings.append(resident_kib(agent))
        first, last = statistics.median(readings[:5]), statistics.median(readings[-5:])
        print(f"| {name} | {first:.0f} | {last:.0f} |")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("models", nargs="*", default=["demo:resnet18"])
    options.add_argument("--agent", default=Path(__file__).parents[1] / "build/bin/lamina-agent")
    options.add_argument("--rounds", type=int, default=21)
    options.add_argument("--jobs", type=int, default=1000)
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        command = [arguments.agent, "--listen", "127.0.0.1:0", "--cache-dir", cache]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as agent:
            try:
                assert agent.stderr is not None
                address = "tcp://" + agent.stderr.readline().split()[-1]
                compare_times(arguments.models, lamina.rpc.connect(address).cpu(), arguments.rounds)
                follow_memory(agent.pid, lambda: lamina.rpc.connect(address).cpu(), arguments.jobs)
            finally:
                agent.kill()


if __name__ == "__main__":
    main()
