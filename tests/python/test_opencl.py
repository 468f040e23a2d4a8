"""The commands with --device opencl, on whatever driver is installed: PoCL in CI."""

import json
import os

import numpy as np
import pytest

from checking import check_model
from support import (
    assert_close,
    input_flags,
    lamina,
    lamina_error,
    lamina_json,
    node,
    oracle,
    random_array,
    run_outputs,
    save_convnet,
    save_model,
    value,
)

GPU = ("--device", "opencl")
IMAGE = {"x": random_array(1, 3, 16, 16)}


@pytest.fixture
def convnet(tmp_path):
    return save_convnet(tmp_path / "convnet.onnx")


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_a_profile_reconciles_with_wall_time(convnet, tmp_path, executor):
    profile = check_model(convnet, tmp_path, IMAGE, *GPU, "--executor", executor)
    rows = profile["rows"]
    assert {row["device"] for row in rows if row["layers"]} == {"opencl"}
    assert all(row["device_time_us"] > 0 for row in rows if row["device"] == "opencl")
    assert profile["overhead_us"] >= 0
    total = sum(row["time_us"] for row in rows) + profile["overhead_us"]
    assert total == pytest.approx(profile["total_us"], abs=0.1)


def test_a_slow_kernel_is_charged_for_the_wait_that_follows_it(tmp_path):
    """Both are only queued; the host waits for them in the download."""
    nodes = [
        node("Conv", "x w", "a", "slow", pads=[3] * 4),
        node("MaxPool", "a", "y", "fast", kernel_shape=[1, 1], strides=[32, 32]),
    ]
    ports = [value("x", [1, 48, 32, 32])], [value("y", None)]
    path = save_model(tmp_path / "m.onnx", nodes, *ports, {"w": random_array(48, 48, 7, 7)})
    rows = lamina_json("profile", path, *GPU, "--runs", 3)["rows"]
    assert max(rows, key=lambda row: row["time_us"])["name"] == "slow"


def test_the_trace_has_a_lane_for_each_device(convnet):
    trace = json.loads(lamina("profile", convnet, *GPU, "--runs", 1, "--format", "trace").stdout)
    spans = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    assert len({(span["pid"], span["tid"]) for span in spans}) >= 2


def test_memory_lists_the_textures(convnet):
    full = lamina_json("memory", convnet, *GPU)
    textures = full["textures"]
    assert {t["scope"] for t in textures} == {"global.texture-nhwc", "global.texture-weight"}
    assert full["texture_bytes"] == sum(t["width"] * t["height"] * 16 for t in textures)
    assert any(len(texture["tensors"]) > 1 for texture in textures)
    for texture in textures:
        assert texture["width"] == max(tensor["width"] for tensor in texture["tensors"])
        assert texture["height"] == max(tensor["height"] for tensor in texture["tensors"])
    weights = [t for t in textures if t["scope"] == "global.texture-weight"]
    weight_bytes = sum(t["width"] * t["height"] * 16 for t in weights)
    assert full["activation_texture_bytes"] == full["texture_bytes"] - weight_bytes
    half = lamina_json("memory", convnet, *GPU, "--float16")
    assert half["activation_texture_bytes"] == full["activation_texture_bytes"] / 2
    assert half["texture_bytes"] == full["texture_bytes"] / 2


def test_a_wide_tensor_is_folded_into_a_tall_ones_texture(tmp_path):
    nodes = [
        node("Conv", "x w1", "a", strides=[8, 8]),
        node("Conv", "a w2", "wide"),
        node("Conv", "wide w3", "y"),
    ]
    shapes = {"w1": (4, 3, 1, 1), "w2": (140, 4, 1, 1), "w3": (2, 140, 1, 1)}
    weights = {name: random_array(*shape) for name, shape in shapes.items()}
    inputs = {"x": random_array(1, 3, 40, 80)}
    ports = [value("x", [1, 3, 40, 80])], [value("y", None)]
    model = save_model(tmp_path / "m.onnx", nodes, *ports, weights)
    memory = lamina_json("memory", model, *GPU)
    (wide,) = (x for t in memory["textures"] for x in t["tensors"] if x["name"] == "wide")
    assert (wide["unfolded_width"], wide["unfolded_height"]) == (350, 5)
    assert (wide["width"], wide["height"]) == (70, 25)
    assert memory["activation_texture_bytes"] == 16 * (80 * 40 + 10 * 5)
    for executor in ("graph", "vm"):
        flags = [*GPU, "--executor", executor, *input_flags(tmp_path, inputs)]
        assert_close(run_outputs(model, tmp_path, *flags)[0], oracle(model, inputs)["y"])


def test_dumps_and_compare_see_tensors_on_the_gpu(convnet, tmp_path):
    lamina("run", convnet, *GPU, *input_flags(tmp_path, IMAGE), "--dump-root", tmp_path / "dump")
    (path,) = (tmp_path / "dump").glob("*both.npy")
    assert_close(np.load(path), oracle(convnet, IMAGE, every_tensor=True)["both"])
    assert "opencl.concat" in lamina("compare", convnet, *GPU, "--format", "json").stdout


def test_a_stored_program_runs_through_an_agent(convnet, tmp_path, lamina_bin):
    lamina("compile", convnet, *GPU, "-o", tmp_path / "gpu.lam")
    agent = f"exec:{lamina_bin.with_name('lamina-agent')} --stdio --cache-dir {tmp_path}/cache"
    flags = [*input_flags(tmp_path, IMAGE), "--remote", agent]
    assert_close(
        run_outputs(tmp_path / "gpu.lam", tmp_path, *flags)[0], oracle(convnet, IMAGE)["y"]
    )


def test_built_programs_are_cached_and_a_damaged_one_is_built_again(tmp_path):
    ports = [value("x", [2, 4])], [value("y", None)]
    path = save_model(
        tmp_path / "m.onnx", [node("MatMul", "x w", "y")], *ports, {"w": random_array(4, 4)}
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    lamina("run", path, *GPU, env=environment)
    (cached,) = (tmp_path / "cache/lamina/opencl").iterdir()
    written = cached.stat().st_ino
    lamina("run", path, *GPU, env=environment)
    assert cached.stat().st_ino == written
    damaged = cached.read_bytes()[:-100]
    cached.write_bytes(damaged)
    lamina("run", path, *GPU, env=environment)
    assert cached.read_bytes() != damaged


@pytest.mark.parametrize("setting", ["LAMINA_OPENCL_LIBRARY", "OCL_ICD_VENDORS"])
def test_without_a_driver_only_running_on_the_gpu_fails(convnet, tmp_path, setting):
    (tmp_path / "nothing").mkdir()
    environment = os.environ | {setting: str(tmp_path / "nothing")}
    assert "OpenCL is not available" in lamina_error(
        "run", convnet, *GPU, status=4, env=environment
    )
    lamina("run", convnet, env=environment)
    lamina("compile", convnet, *GPU, "-o", tmp_path / "gpu.lam", env=environment)
