"""Budgets, default arenas and the packer, through the command."""

import csv
import io
import re

import numpy as np
import pytest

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
    save_model,
    value,
)

SHAPE = (1, 3, 128, 96)
ONE_THREAD = ("--threads", 1)
BUDGET = ("--memory-budget", "400KiB", *ONE_THREAD)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Two branches that are joined, upsampled and narrowed: 3 MiB of intermediates."""
    weights = {
        "w1": random_array(16, 3, 3, 3, seed=1) / 5,
        "w2": random_array(32, 16, 1, 1, seed=2) / 4,
        "w3": random_array(16, 1, 3, 3, seed=3) / 3,
        "w4": random_array(4, 48, 1, 1, seed=4) / 7,
        "scales": np.float32([1, 1, 2, 2]),
    }
    nodes = [
        node("Conv", "x w1", "a", "stem", pads=[1] * 4, strides=[2, 2]),
        node("Conv", "a w2", "b", "widen"),
        node("Conv", "a w3", "c", "depthwise", pads=[1] * 4, group=16),
        node("Concat", "b c", "d", "join", axis=1),
        node("Resize", ["d", "", "scales"], "e", "upsample", mode="linear"),
        node("Conv", "e w4", "f", "narrow"),
        node("MaxPool", "f", "y", "pool", kernel_shape=[4, 4], strides=[4, 4]),
    ]
    path = tmp_path_factory.mktemp("budget") / "model.onnx"
    return save_model(path, nodes, [value("x", SHAPE)], [value("y", [1, 4, 32, 24])], weights)


def test_a_budget_keeps_the_results_and_every_row(model, tmp_path):
    assert lamina_json("memory", model, *BUDGET)["arena_bytes"] <= 400 * 1024
    inputs = {"x": random_array(*SHAPE)}
    (result,) = run_outputs(model, tmp_path, *input_flags(tmp_path, inputs), *BUDGET)
    assert_close(result, oracle(model, inputs)["y"])
    rows = lamina_json("profile", model, "--runs", 2, *BUDGET)["rows"]
    timed = {row["name"]: row["calls"] for row in rows if row["time_us"] > 0}
    for name in ("stem", "widen", "depthwise", "upsample", "narrow", "pool"):
        assert timed[name] == 1


def test_an_impossible_budget_fails_before_running_and_offers_one_that_works(model, tmp_path):
    message = lamina_error("run", model, "--memory-budget", "1KiB", *ONE_THREAD, status=1)
    assert "set by layer '" in message
    smallest = int(re.search(r"smallest arena found is .*? \((\d+) bytes\)", message)[1])
    program = tmp_path / "model.lam"
    lamina("compile", model, "--memory-budget", smallest, *ONE_THREAD, "-o", program)
    assert lamina_json("memory", program, *ONE_THREAD)["arena_bytes"] <= smallest
    assert "budget" in lamina_error("run", program, "--threads", 8, status=1)


@pytest.mark.parametrize("target", ["generic", "x86-64-v3", "x86-64-v4", "aarch64"])
def test_a_small_mobilenet_is_packed_at_its_bound(test_data, target):
    model = test_data / "models/mobilenet_v2_035_128.onnx"
    shape = ("--shape", "input_1=1x3x128x128")
    plan = lamina_json("memory", model, *shape, "--target", target, *ONE_THREAD)
    assert plan["arena_bytes"] <= min(1.01 * plan["lower_bound_bytes"], 1.05 * 2**20)


@pytest.mark.parametrize("letter", "ABCDEF")
def test_tight_instances_fit(test_data, letter):
    instance = test_data / f"planning/{letter}.1048576.csv"
    packed = lamina("plan", instance, "--capacity", 2**20).stdout
    rows = list(csv.DictReader(io.StringIO(packed)))
    assert len(rows) == len(instance.read_text().splitlines()) - 1
    lower, upper, size, offset = (
        np.array([int(row[column]) for row in rows])
        for column in ("lower", "upper", "size", "offset")
    )
    assert offset.min() >= 0
    assert (offset + size).max() <= 2**20
    starts_before_end = (lower[:, None] < upper) & (offset[:, None] < offset + size)
    np.testing.assert_array_equal(starts_before_end & starts_before_end.T, np.eye(len(rows)))
