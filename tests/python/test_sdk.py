"""The SDKs, as a product uses them. They are linked from objects that `make test` has built."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from support import (
    LAMINA,
    ROOT,
    assert_close,
    lamina,
    lamina_json,
    node,
    oracle,
    random_array,
    save_convnet,
    save_model,
    value,
)

STORED = ROOT / "tests/fixtures/format-1"
EXAMPLE = ROOT / "examples/c/run_model.c"
STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SYSTEM_LIBRARIES = re.compile(r"(libc|libm|libdl|libpthread|libgcc_s|libstdc\+\+|ld-linux.*)\.so")


def call(*words, status=0, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


@dataclass
class Sdk:
    folder: Path
    cc: str

    @classmethod
    def assemble(cls, folder, *programs, cross=False):
        build = ROOT / "build/aarch64" if cross else LAMINA.parents[1]
        if cross and not (build / "bin/lamina-select").exists():
            pytest.skip("needs `make sdk-aarch64`")
        call(ROOT / "scripts/assemble-sdk.sh", build, folder / "staged", *programs)
        sdk = cls(
            (folder / "staged").rename(folder / "sdk"), "aarch64-linux-gnu-gcc" if cross else "cc"
        )
        call(sdk.cc, *STRICT_C, EXAMPLE, *sdk.flags(), "-o", sdk.folder / "run_model")
        return sdk

    @property
    def library(self):
        return self.folder / "lib/liblamina_runtime.so"

    def flags(self, *options):
        found = {**os.environ, "PKG_CONFIG_LIBDIR": str(self.folder / "lib/pkgconfig")}
        return call("pkg-config", "--cflags", "--libs", *options, "lamina", env=found).split()

    def run(self, program, x, *more, cpu=None, status=0):
        """Gives the output as float32, and what the example printed."""
        x.tofile(self.folder / "x.bin")
        emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu] if cpu else []
        command = [*emulator, "./run_model", program, "x.bin", "y.bin", *more]
        found = {**os.environ, "LD_LIBRARY_PATH": str(self.folder / "lib")}
        text = call(*command, status=status, cwd=self.folder, env=found)
        return text if status else (np.fromfile(self.folder / "y.bin", np.float32), text)


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    return Sdk.assemble(tmp_path_factory.mktemp("sdk"))


@pytest.fixture(scope="module")
def arm_sdk(tmp_path_factory):
    return Sdk.assemble(tmp_path_factory.mktemp("arm_sdk"), cross=True)


def compiled(model, folder, *options):
    lamina("compile", model, "-o", folder / f"{model.stem}.lam", *options)
    return folder / f"{model.stem}.lam"


def stored(name):
    program, x, y = (STORED / f"{name}.{suffix}" for suffix in ("lam", "x.npy", "y.npy"))
    return program, np.load(x), np.load(y).ravel()


def check_library(sdk):
    needed = re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "--dynamic", sdk.library))
    assert needed and all(SYSTEM_LIBRARIES.match(library) for library in needed), needed
    listed = (ROOT / "tests/fixtures/c-symbols.txt").read_text().split()
    for options in (["--dynamic", sdk.library], ["--extern-only", sdk.library.with_suffix(".a")]):
        exported = re.findall(r"^\w+ (\w) (\S+)", call("nm", "--defined-only", *options), re.M)
        assert sorted(exported) == sorted(("T", name) for name in listed)


@pytest.mark.parametrize(
    "batch, options", [(1, []), ("N", ["--dim", "N=1..4"]), ("N", []), (1, ["--device", "opencl"])]
)
def test_the_example_agrees_with_onnx_runtime_and_saves_a_profile(sdk, tmp_path, batch, options):
    model = save_convnet(tmp_path / "net.onnx", batch=batch)
    program = compiled(model, tmp_path, "--threads", "1", *options)
    x, saved = random_array(1 if batch == 1 else 3, 3, 16, 16), tmp_path / "product.json"
    y, printed = sdk.run(program, x, saved)
    assert_close(y, oracle(model, {"x": x})["y"].ravel())

    np.save(tmp_path / "x.npy", x)
    usual = lamina_json(
        "profile", program, f"--input=x={tmp_path}/x.npy", "--runs=2", "--threads=1"
    )
    recorded = lamina_json("show", saved)
    assert [line.split(maxsplit=3)[3] for line in printed.splitlines()] == [
        row["name"] for row in usual["rows"]
    ]
    assert sum(row["time_us"] for row in recorded["rows"]) > 0

    def facts(document):
        timed = ("_us", "_percent", "bound")
        return {key: value for key, value in document.items() if not key.endswith(timed)}

    assert list(map(facts, recorded["rows"])) == list(map(facts, usual["rows"]))
    for key in (
        "executor",
        "constant_bytes",
        "runtime_bytes",
        "buffers",
        "removed_layers",
        "input_shapes",
    ):
        assert recorded[key] == usual[key]
    for view in (["--by=op"], ["--by=function"], ["--format=html"], ["--format=csv"]):
        assert lamina("show", saved, *view).stdout
    (tmp_path / "usual.json").write_text(json.dumps(usual))
    assert "conv1" in lamina("diff", tmp_path / "usual.json", saved, "--format=csv").stdout


def test_only_the_listed_symbols_are_exported(sdk):
    check_library(sdk)


def test_the_cmake_package_and_the_static_library_serve_c_and_cpp(sdk, tmp_path):
    source = shutil.copytree(EXAMPLE.parent, tmp_path / "source")
    call("cmake", "-GNinja", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={sdk.folder}")
    call("cmake", "--build", tmp_path)
    # It makes its own copies of what the runtime uses from the standard library.
    (tmp_path / "more.cc").write_text(
        "#include <memory>\n#include <string>\n"
        "auto text = std::make_shared<std::string>(std::to_string(12345));\n"
    )
    static = ["-static", *sdk.flags("--static")]
    call("cc", EXAMPLE, tmp_path / "more.cc", *static, "-o", tmp_path / "mixed")
    program, x, y = stored("graph")
    x.tofile(tmp_path / "x.bin")
    for example in ("run_model", "run_model_static", "mixed"):
        call(tmp_path / example, program, "x.bin", f"{example}.bin", cwd=tmp_path)
        assert_close(np.fromfile(tmp_path / f"{example}.bin", np.float32), y)
        refusal = call(tmp_path / example, EXAMPLE, "x.bin", "y.bin", status=1, cwd=tmp_path)
        assert "not a compiled Lamina program" in refusal


def test_the_manuals_snippets_compile(sdk, tmp_path):
    snippets = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c.md").read_text(), re.DOTALL)
    (tmp_path / "manual.c").write_text("".join(snippets))
    call("cc", *STRICT_C, "-shared", "-fPIC", "-Wl,-z,defs", "manual.c", *sdk.flags(), cwd=tmp_path)


def test_a_cut_down_runtime_runs_its_programs_and_names_what_another_needs(sdk, tmp_path):
    (graph, x, y), (int8, *int8_values) = stored("graph"), stored("int8")
    small = Sdk.assemble(tmp_path, graph, int8)
    check_library(small)
    for left_out in (b"RecurrentKernel", b"VirtualMachine", b"DeviceExecutor"):
        assert left_out in sdk.library.read_bytes() and left_out not in small.library.read_bytes()
    assert_close(small.run(graph, x)[0], y)
    assert_close(small.run(int8, int8_values[0])[0], int8_values[1])
    for other, lack in {
        "vm.lam": "lacks the VM",
        "open_shapes/opencl.lam": "OpenCL",
        next((STORED / "recurrent").glob("*.lam")): "the operator LSTM",
    }.items():
        assert lack in small.run(STORED / other, x, status=1)
    refusal = call(ROOT / "scripts/assemble-sdk.sh", LAMINA.parents[1], tmp_path, EXAMPLE, status=2)
    assert "run_model.c: this is not a compiled Lamina program" in refusal


@pytest.mark.parametrize("cpu", ["cortex-a53", "max"])
def test_the_aarch64_sdk_under_emulation(arm_sdk, tmp_path, cpu):
    model, x = save_convnet(tmp_path / "net.onnx"), random_array(1, 3, 16, 16)
    y, _ = arm_sdk.run(compiled(model, tmp_path, "--target=aarch64"), x, cpu=cpu)
    assert_close(y, oracle(model, {"x": x})["y"].ravel())
    program, x, y = stored("int8")
    assert_close(arm_sdk.run(program, x, cpu=cpu)[0], y)


def test_the_whole_aarch64_runtime_is_small(arm_sdk):
    check_library(arm_sdk)
    assert arm_sdk.library.stat().st_size <= 2_500_000


def save_mobile_network(path):
    """The stem, an inverted residual block with a gate, and the head of a MobileNetV3."""
    weights = {"classes": random_array(10, 16) / 4}

    def conv(x, y, *shape, **attributes):
        weights[f"{y}_w"] = random_array(*shape, seed=len(weights)) / 4
        return node("Conv", [x, f"{y}_w"], y, pads=[shape[-1] // 2] * 4, **attributes)

    nodes = [
        conv("x", "stem", 16, 3, 3, 3, strides=[2, 2]),
        node("HardSwish", "stem", "block"),
        conv("block", "expanded", 64, 16, 1, 1),
        node("Relu", "expanded", "active"),
        conv("active", "filtered", 64, 1, 5, 5, group=64),
        node("GlobalAveragePool", "filtered", "squeezed"),
        conv("squeezed", "excited", 64, 64, 1, 1),
        node("HardSigmoid", "excited", "gate"),
        node("Mul", "filtered gate", "gated"),
        conv("gated", "projected", 16, 64, 1, 1),
        node("Add", "projected block", "sum"),
        node("GlobalAveragePool", "sum", "mean"),
        node("Flatten", "mean", "flat"),
        node("Gemm", "flat classes", "logits", transB=1),
        node("Softmax", "logits", "y"),
    ]
    return save_model(path, nodes, [value("x", [1, 3, 32, 32])], [value("y", [1, 10])], weights)


def test_the_aarch64_runtime_of_a_mobile_network_is_small_and_right(tmp_path):
    model, x = save_mobile_network(tmp_path / "mobile.onnx"), random_array(1, 3, 32, 32)
    program = compiled(model, tmp_path, "--target=aarch64")
    small = Sdk.assemble(tmp_path, program, cross=True)
    check_library(small)
    assert small.library.stat().st_size <= 700_000
    expected = oracle(model, {"x": x})["y"].ravel()
    assert_close(small.run(program, x, tmp_path / "times.json", cpu="cortex-a53")[0], expected)
    assert lamina_json("show", tmp_path / "times.json")["rows"]

    call(small.cc, EXAMPLE, "-static", *small.flags("--static"), "-o", small.folder / "run_model")
    assert_close(small.run(program, x, cpu="max")[0], expected)
