"""Converts a zoo's float networks on single images for ncnn, with its own converter, pnnx.

Usage: ncnn_models.py FOLDER. It writes FOLDER/ncnn/NAME.param and .bin. Files that exist are kept.
"""

from __future__ import annotations

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from models import GROUPS, Model


def find_converter() -> Path:
    """The package's own command would import PyTorch, which the program itself does not need."""
    package = importlib.util.find_spec("pnnx")
    if package is None or package.origin is None:
        sys.exit("pnnx is not installed")
    return Path(package.origin).with_name("pnnx")


def convert(model: Model, shape: tuple[int, ...], target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "model.onnx").symlink_to(model.path.resolve())
        sizes = ",".join(map(str, shape))
        command = [str(find_converter()), "model.onnx", f"inputshape=[{sizes}]", "fp16=0"]
        if subprocess.run(command, cwd=scratch, check=False, capture_output=True).returncode != 0:
            print(f"pnnx refuses {model.name}", file=sys.stderr)
            return
        for suffix in (".bin", ".param"):
            shutil.move(scratch / f"model.ncnn{suffix}", target.with_suffix(suffix))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    zoo = parser.parse_args().folder
    (zoo / "ncnn").mkdir(exist_ok=True)
    for group in ("zoo", "others"):
        for name in GROUPS[group]:
            model = Model(name, group, zoo / f"{name}.onnx")
            shapes = [value.shape for value in model.inputs().values()]
            target = zoo / "ncnn" / f"{name}.param"
            if len(shapes) == 1 and shapes[0][0] == 1 and not target.exists():
                convert(model, shapes[0], target)


if __name__ == "__main__":
    main()
