"""Tries seeds until the time is up, and lists those on which the optimiser changes a result.

PYTHONPATH=build/python:tests/python:benchmarks .venv/bin/python -m differential --seconds 60
"""

import argparse
import functools
import itertools
import os
import sys
import time
from collections import Counter

import onnx

from differential import judge


def main():
    parser = argparse.ArgumentParser(prog="differential", description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help=", ".join(judge.PATTERNS))
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, help="how many to try, at most")
    parser.add_argument("--device", default="cpu", choices=["cpu", "opencl"])
    parser.add_argument("--show", action="store_true", help="print each graph that fails")
    args = parser.parse_args()
    candidate = functools.partial(judge.optimised, device=args.device)
    if "LAMINA_BIN" in os.environ:
        candidate = judge.by_command

    deadline = time.monotonic() + args.seconds
    faults, tried = Counter(), 0
    for seed in itertools.islice(itertools.count(args.first), args.seeds):
        if time.monotonic() > deadline:
            break
        tried += 1
        for pattern in args.patterns or judge.PATTERNS:
            if fault := judge.fault_of(pattern, seed, candidate):
                faults[pattern] += 1
                sample = judge.draw(pattern, seed)
                print(f"{pattern} {seed} ({' '.join(n.op_type for n in sample.nodes)}): {fault}")
                if args.show:
                    print(onnx.printer.to_text(sample.model(baked=True).graph))
    print(f"differential: {tried} seeds from {args.first}, faults: {dict(faults) or 'none'}")
    return 1 if faults else 0


sys.exit(main())
