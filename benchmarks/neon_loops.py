"""Replays the main NEON product loops on LLVM's model of a Neoverse N1, a Raspberry Pi 5's sibling.

Usage: neon_loops.py OBJECT... [--llvm-mca PATH]. The objects are those of lamina_kernels_neon in an
aarch64 build. llvm-mca must be version 17 or later, since older ones take the N1 for a Cortex-A57.
The figures compare loops on one model, in which every load hits the cache: they are no board's
speed. The exit status is 1 if a loop spills, or is under 85% of peak.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator

from memory import Row, print_table

LEAST_SHARE_OF_PEAK = 0.85
PRODUCTS_PER_CYCLE = 2
ITERATIONS = 100
# Parts of the functions' names, and the instruction that does their work.
PRODUCTS = {
    "float32": ("FloatUnit", "fmla"),
    "float16": ("HalfTiles", "fmla"),
    "int8": ("Sdot", "sdot"),
}


def innermost_loops(objects: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each loop without a branch inside, less its last one, and the name of its function."""
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", *objects]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    for function in listing.split("\n\n"):
        straight: dict[str, str] = {}
        for address, text in re.findall(r"^ *(\w+):\t([^/\n]*)", function, re.MULTILINE):
            branch = re.match(r"(?:b|b\.\w+|[ct]bn?z)\t(?:.*, )?(\w+) <", text)
            if branch is None:
                straight[address] = text
                continue
            if branch[1] in straight:
                start = list(straight).index(branch[1])
                yield function.partition("\n")[0], list(straight.values())[start:]
            straight = {}


def cycles_of(loop: list[str], llvm_mca: str) -> float:
    command = [llvm_mca, "-mtriple=aarch64", "-mcpu=neoverse-n1", f"-iterations={ITERATIONS}"]
    source = "\n".join(["again:", *loop, "b.ne again"])
    report = subprocess.run(command, input=source, check=True, capture_output=True, text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", report.stdout)[0]) / ITERATIONS


def main_loop_row(label: str, loops: list[tuple[str, list[str]]], llvm_mca: str) -> Row:
    name, product = PRODUCTS[label]

    def products_in(loop: list[str]) -> int:
        return sum(line.startswith(product) for line in loop)

    candidates = [loop for function, loop in loops if name in function]
    # Of the tiles with the most sums, the main one is that of the most columns, which loads least.
    loop = max(candidates, key=lambda loop: (products_in(loop), -len(loop)))
    share = products_in(loop) / PRODUCTS_PER_CYCLE / cycles_of(loop, llvm_mca)
    spills = sum("[sp" in line for line in loop)
    cells = [label, str(products_in(loop)), str(len(loop) + 1), str(spills), f"{share:.0%}"]
    return Row(cells, spills == 0 and share >= LEAST_SHARE_OF_PEAK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", nargs="+")
    parser.add_argument("--llvm-mca", default="llvm-mca")
    options = parser.parse_args()
    loops = list(innermost_loops(options.objects))
    rows = (main_loop_row(label, loops, options.llvm_mca) for label in PRODUCTS)
    header = ["Product", "Multiplications", "Instructions", "Stack accesses", "Of peak"]
    sys.exit(0 if print_table(header, rows) else 1)


if __name__ == "__main__":
    main()
