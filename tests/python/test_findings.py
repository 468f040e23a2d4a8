"""What a profile says could be saved, and the gate on latency."""

import json

import numpy as np
import pytest

import lamina
import support
from support import lamina_error, lamina_json, node, random_array, save_model, value

BRIEF = {"bench": ["--repeat", "2", "--number", "1"], "profile": ["--runs", "3"]}


def findings_of(model, *flags):
    profile = lamina_json("profile", model, "--threads", "1", "--runs", "9", *flags)
    for finding in profile["findings"]:
        assert finding["saves_us"] + finding["saves_bytes"] > 0 and finding["layers"]
        assert finding["saves_us"] <= profile["total_us"]
        assert finding["saves_bytes"] <= profile["total_bytes"]
    return {finding["kind"]: finding for finding in profile["findings"]}


def save_product(folder, dtype=np.float32):
    nodes = [node("MatMul", "x w", "y", "<b>dense")]
    ports = [value("x", [1, 256], dtype)], [value("y", [1, 512], dtype)]
    return save_model(
        folder / "model.onnx", nodes, *ports, {"w": random_array(256, 512).astype(dtype)}
    )


def test_a_reference_kernel(tmp_path):
    ports = [value("x", [64, 16, 16])], [value("y", [64])]
    model = save_model(tmp_path / "model.onnx", [node("Det", "x", "y", "det")], *ports)
    finding = findings_of(model)["reference_kernel"]
    assert finding["layers"] == ["det"] and "this Det of float32" in finding["text"]


def test_wide_weights_are_found_and_narrow_ones_are_not(tmp_path):
    finding = findings_of(save_product(tmp_path))["wide_weights"]
    assert (finding["layers"], finding["saves_bytes"]) == (["<b>dense"], 3 * 256 * 512)
    assert "wide_weights" not in findings_of(save_product(tmp_path, np.float16))


def test_the_saving_of_prefer_size_is_what_it_gives(tmp_path):
    shape = [1, 64, 32, 32]
    nodes = [node("Conv", "x w", "y", "conv", pads=[1] * 4)]
    weights = {"w": random_array(64, 64, 3, 3)}
    model = save_model(
        tmp_path / "m.onnx", nodes, [value("x", shape)], [value("y", shape)], weights
    )
    stored = [
        lamina_json("memory", model, "--threads", "1", "--prefer", aim)["constant_bytes"]
        for aim in ("speed", "size")
    ]
    assert findings_of(model)["grown_weights"]["saves_bytes"] == stored[0] - stored[1]


def test_a_declined_fold(tmp_path):
    shape = [1, 16, 64, 64]
    nodes = [node("Conv", "x w", "c", "conv"), node("Mul", "c gain", "y", "gain")]
    weights = {"w": random_array(16, 16, 1, 1), "gain": np.full((16, 1, 1), 1e35, np.float32)}
    model = save_model(
        tmp_path / "m.onnx", nodes, [value("x", shape)], [value("y", shape)], weights
    )
    finding = findings_of(model)["declined"]
    assert "gain" in finding["layers"] and "declined to fold a scale" in finding["text"]


def test_a_layer_far_below_its_roof(tmp_path):
    ports = [value("x", [1, 16])], [value("y", [1, 16])]
    model = save_model(tmp_path / "model.onnx", [node("Softmax", "x", "y", "tiny")], *ports)
    assert findings_of(model)["below_roof"]["layers"] == ["tiny"]


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_the_tensor_that_sets_the_peak(tmp_path, executor):
    nodes = [node("MatMul", "a b", "scores", "outer"), node("ReduceMax", "scores", "y", "max")]
    ports = [value("a", [256, 1]), value("b", [1, 256])], [value("y", [1, 1])]
    model = save_model(tmp_path / "model.onnx", nodes, *ports)
    finding = findings_of(model, "--executor", executor)["peak_tensor"]
    assert finding["saves_bytes"] == 4 * 256 * 256 and "'scores' (256 KiB)" in finding["text"]


def test_every_view_has_them(tmp_path):
    profile = lamina.GraphModule(lamina.build(save_product(tmp_path))).profile(runs=3)
    loaded = lamina.load_report(profile.json())
    assert loaded.data.findings == profile.data.findings != ()
    assert "- About 384 KiB" in loaded.table().partition("What could be saved\n")[2]
    assert "<b>dense" not in loaded.html() and "dense' holds 512 KiB" in loaded.html()


@pytest.mark.parametrize("command", BRIEF)
def test_max_latency_is_a_gate(tmp_path, command):
    words = [command, save_product(tmp_path), *BRIEF[command], "--max-latency"]
    assert lamina_json(*words, "1000 s")["max_latency_us"] == 1e9
    failed = support.lamina(*words, "1ns", "-o", tmp_path / "report.json", status=1)
    assert "over the limit of 1 ns" in failed.stderr
    assert json.loads((tmp_path / "report.json").read_text())["kind"] == command
    assert "over the limit" in lamina.load_report(tmp_path / "report.json").failure
    assert "a time with its unit" in lamina_error(*words, "10")


def test_max_latency_in_python(tmp_path):
    module = lamina.GraphModule(lamina.build(save_product(tmp_path)))
    for measure in (module.benchmark, lambda **limit: module.profile(runs=3, **limit)):
        assert measure(max_latency=1000).failure is None
        assert "over the limit" in measure(max_latency="1ns").failure
        with pytest.raises(lamina.InvalidError, match="such as '10ms'"):
            measure(max_latency="soon")
