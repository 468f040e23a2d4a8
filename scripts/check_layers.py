#!/usr/bin/env python3
"""Checks every #include against the layers that the CMake files declare. See docs/architecture.md.

Usage: check_layers.py [SOURCE_TREE]
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

MOST_FILES_IN_A_FOLDER = 32
SOURCE_SUFFIXES = {".h", ".cc", ".c", ".inc"}
PUBLIC = "lamina"  # As in "lamina/tensor.h".
# Front ends show that the public API is enough, so no declaration can give them more than this.
FRONT_END_DEPENDS = {"base"}
COMMAND_ENTRY_POINT = "cli/command.h"
VECTOR_INTRINSICS = {"immintrin.h", "arm_neon.h"}
STANDARD_C_HEADERS = {"stddef.h", "stdint.h"}
SYSTEM_HEADERS_IN_THE_STANDARD = {"csignal"}


@dataclass
class Layer:
    """Some source files, and what they may include besides standard and public headers."""

    name: str
    path: Path
    depends: set[str] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)  # Third parties' folders, such as "fmt".
    headers: set[str] = field(default_factory=set)  # Single ones.


def cmake_text(paths: list[Path]) -> str:
    return re.sub(r"#.*", "", "\n".join(path.read_text(encoding="utf-8") for path in paths))


def cmake_files(folder: Path) -> list[Path]:
    return [*folder.rglob("CMakeLists.txt"), *folder.rglob("*.cmake")]


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        top = cmake_text([root / "CMakeLists.txt"])
        self.device_half, self.host_half = (
            re.findall(rf"set\(lamina_{half}_folders([^)]*)\)", top)[0].split()
            for half in ("device", "host")
        )
        self.order = self.device_half + self.host_half
        everything = cmake_text(cmake_files(root / "cmake") + cmake_files(root / "src"))
        self.library_folders = dict(re.findall(r"lamina_header_library\((\w+) (\S+)", everything))

    def declared_layer(self, name: str) -> Layer:
        path = self.root / "src" / name
        text = cmake_text(cmake_files(path))
        call = re.search(r"lamina_library\([^)]*?\bDEPENDS((?:\s+[a-z]\w*)*)", text)
        depends = set(call[1].split()) if call else set()
        used = set(re.findall(r"deps::(\w+)", text))
        libraries = {folder for key, folder in self.library_folders.items() if key in used}
        if name == "cli":
            depends &= FRONT_END_DEPENDS
        headers = {f"{library}.h" for library in used}  # For a library that has no folder.
        if name == "kernels":
            headers |= VECTOR_INTRINSICS
        return Layer(name, path, depends, libraries, headers)

    def layers(self) -> Iterator[Layer]:
        yield from map(self.declared_layer, self.order)
        bindings = self.root / "python/bindings"
        own = {path.name for path in bindings.glob("*.h")}
        yield Layer(
            "bindings", bindings, FRONT_END_DEPENDS, {"nanobind"}, own | {COMMAND_ENTRY_POINT}
        )
        yield Layer(PUBLIC, self.root / "include" / PUBLIC, headers=STANDARD_C_HEADERS)

    def why_forbidden(self, layer: Layer, header: str, quoted: bool) -> str | None:
        folder = header.partition("/")[0]
        if ".." in header.split("/"):
            return "headers are named from src/ or include/, without .."
        if header in layer.headers or folder in (layer.name, PUBLIC):
            return None
        if folder in self.order:
            return self.why_not_folder(layer, folder)
        if folder in layer.libraries or (quoted and header.endswith("_generated.h")):
            return None
        if folder in self.library_folders.values():
            return f"{layer.name} does not declare that it uses this library"
        is_standard = re.fullmatch(r"\w+", header) and header not in SYSTEM_HEADERS_IN_THE_STANDARD
        if is_standard or (layer.name == "platform" and not quoted):
            return None
        return "only src/platform includes system headers"

    def why_not_folder(self, layer: Layer, folder: str) -> str | None:
        if layer.name == PUBLIC:
            return "a public header includes only public headers"
        if layer.name in ("cli", "bindings") and folder not in FRONT_END_DEPENDS:
            return "a front end includes only public headers and base"
        if layer.name in self.device_half and folder in self.host_half:
            return "the device half includes nothing of the host half"
        if layer.name in self.order and self.order.index(folder) > self.order.index(layer.name):
            return f"{folder} comes after {layer.name}"
        if folder not in layer.depends:
            return f"{folder} is not among the DEPENDS of {layer.name}"
        return None

    def include_faults(self, layer: Layer) -> Iterator[str]:
        for path in sorted(layer.path.rglob("*")):
            if path.suffix not in SOURCE_SUFFIXES:
                continue
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                found = re.match(r'\s*#\s*include\s*([<"])([^>"]+)', line)
                if found and (reason := self.why_forbidden(layer, found[2], found[1] == '"')):
                    yield f"{path.relative_to(self.root)}:{number}: {found[2]}: {reason}"

    def folder_faults(self) -> Iterator[str]:
        source = self.root / "src"
        for folder in sorted(path for path in source.rglob("*") if path.is_dir()):
            name = folder.relative_to(self.root)
            files = sum(path.is_file() for path in folder.iterdir())
            if files > MOST_FILES_IN_A_FOLDER:
                yield f"{name}: {files} files, and the most is {MOST_FILES_IN_A_FOLDER}"
            if files and folder.parent == source and folder.name not in self.order:
                yield f"{name}: CMakeLists.txt lists it in neither half"

    def faults(self) -> Iterator[str]:
        yield from self.folder_faults()
        for layer in self.layers():
            yield from self.include_faults(layer)


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    faults = list(Tree(root).faults())
    print("\n".join(faults) or "Every include keeps to the layers")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
