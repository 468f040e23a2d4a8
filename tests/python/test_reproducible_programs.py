"""A model compiles to the same bytes, whatever the machine that compiles it.

The fixtures' models use every kernel variant: tests/cpp/api/fixture_models_test.cc sees to that.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from support import ROOT, node, random_array, save_model, value

# The instruction set is read once in a process, so each host is a process of its own.
COMPILE_ALL = """
import hashlib, itertools, json, os, pathlib, sys
import lamina

if "ONE_CORE" in os.environ:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
scratch, *models = sys.argv[1:]
targets = ("generic", "x86-64-v3", "x86-64-v4", "aarch64", "x86-64-v4+adders")
settings = [{"target": target, "threads": 4} for target in targets]
settings.append({"target": "aarch64", "threads": 1, "device": "opencl"})
settings.append({"target": "aarch64", "threads": 1, "prefer": "size"})
digests = {}
decoder = next(model for model in models if "/decoder/" in model)
stepped = [(decoder, {**setting, "context": 16, "exact": True}) for setting in settings[:4]]
for model, setting in [*itertools.product(models, settings), *stepped]:
    lamina.build(model, **setting).export_library(scratch)
    digests[f"{model} {setting}"] = hashlib.sha256(pathlib.Path(scratch).read_bytes()).hexdigest()
print(json.dumps(digests))
"""

HOSTS = {
    "avx512": {"LAMINA_ISA": "x86-64-v4", "LAMINA_NO_DOT_PRODUCT": "1"},
    # Here the allocator's fresh memory is not zero, which shows up bytes that nothing wrote.
    "avx2": {"LAMINA_ISA": "x86-64-v3", "MALLOC_PERTURB_": "165", "ONE_CORE": "1"},
    # The C library too picks its mathematical functions by the processor.
    "generic": {"LAMINA_ISA": "generic", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2"},
}


def save_awkward_weights(path):
    """Weights that are folded, that are packed by several threads, and that are not ordinary."""
    unusual = random_array(19, 21)
    unusual[3, :5] = unusual[:5, 20] = [1e-42, -1e-42, -0.0, np.inf, np.nan]
    weights = {
        "angles": random_array(19, 64, seed=1) * 4,
        "large": random_array(19, 30000, seed=2),
        "unusual": unusual,
        "turned": unusual.T.copy(),
    }
    nodes = [
        node("Sin", "angles", "sines"),
        node("Exp", "sines", "positive"),
        node("Pow", "positive angles", "folded"),
        node("MatMul", "x folded", "a"),
        node("MatMul", "x large", "b"),
        node("MatMul", "x unusual", "c"),
        node("Gemm", "x turned", "d", transB=1, alpha=-0.3),
    ]
    outputs = [value(name, None) for name in "abcd"]
    return save_model(path, nodes, [value("x", [2, 19])], outputs, weights)


@pytest.fixture(scope="module")
def compile_on(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproducible")
    models = sorted(ROOT.glob("tests/fixtures/**/*.onnx"))
    models.append(save_awkward_weights(folder / "awkward.onnx"))
    # Without a driver, the GPU's image limits are the same everywhere.
    common = {"PYTHONPATH": os.pathsep.join(sys.path), "LAMINA_OPENCL_LIBRARY": os.devnull}

    def digests(host):
        command = [sys.executable, "-c", COMPILE_ALL, folder / "scratch.lam", *models]
        output = subprocess.check_output(command, env=os.environ | common | host, timeout=600)
        return json.loads(output)

    return digests


@pytest.fixture(scope="module")
def native_digests(compile_on):
    return compile_on({})


@pytest.mark.parametrize("host", HOSTS)
def test_every_host_compiles_the_same_bytes(compile_on, native_digests, host):
    digests = compile_on(HOSTS[host])
    assert len(digests) == len(native_digests) > 100
    assert [name for name, digest in digests.items() if digest != native_digests[name]] == []
