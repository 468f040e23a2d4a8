"""The total, its budget and the preference for size, through the command and Python."""

import re

import pytest

import lamina as package
from support import (
    LAMINA,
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

PARTS = ["constant", "arena", "io", "state", "texture", "runtime"]
SHAPE = (1, 3, 32, 32)
SETTING = ("--threads", 1, "--target", "x86-64-v3")
WEIGHTS = {
    "w1": random_array(72, 3, 3, 3, seed=1) / 5,
    "w2": random_array(72, 72, 3, 3, seed=2) / 25,
    "w3": random_array(72, 1, 3, 3, seed=3) / 3,
    "w4": random_array(5, 72, 1, 1, seed=4) / 8,
}
WEIGHT_BYTES = sum(array.nbytes for array in WEIGHTS.values())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Every layer's packing would be padded, and the second's would be Winograd's."""
    nodes = [
        node("Conv", "x w1", "a", "stem", pads=[1] * 4),
        node("Conv", "a w2", "b", "heavy", pads=[1] * 4),
        node("Conv", "b w3", "c", "depthwise", pads=[1] * 4, group=72),
        node("Conv", "c w4", "y", "narrow"),
    ]
    path = tmp_path_factory.mktemp("total") / "model.onnx"
    return save_model(path, nodes, [value("x", SHAPE)], [value("y", [1, 5, 32, 32])], WEIGHTS)


def smallest_total(model):
    message = lamina_error("memory", model, *SETTING, "--total-memory", "1KiB", status=1)
    assert (
        "the largest weights are those of layer 'heavy'" in message
        or "the arena is set by" in message
    )
    return int(re.search(r"smallest total found is .*? \((\d+) bytes\)", message)[1])


def assert_right(model, source, folder, *options):
    inputs = {"x": random_array(*SHAPE)}
    (result,) = run_outputs(source, folder, *input_flags(folder, inputs), *options)
    assert_close(result, oracle(model, inputs)["y"])


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_the_total_is_the_sum_of_its_parts_in_both_reports(model, executor):
    options = (*SETTING, "--executor", executor)
    plan = lamina_json("memory", model, *options)
    profile = lamina_json("profile", model, "--runs", 2, *options)
    for report in (plan, profile):
        assert report["total_bytes"] == sum(report[f"{part}_bytes"] for part in PARTS)
        assert report["source_constant_bytes"] == WEIGHT_BYTES < report["constant_bytes"]
        assert report["io_bytes"] == 4 * 8 * 32 * 32
        assert 0 < report["runtime_bytes"] < 64 * 1024
    assert plan["total_bytes"] == profile["total_bytes"]
    (heavy,) = (row for row in plan["functions"] if row["name"] == "heavy")
    assert heavy["total_bytes"] == sum(
        heavy[f"{part}_bytes"] for part in ("workspace", "io", "constant")
    )


def test_the_total_leads_the_tables(model):
    total = re.match(r"Total +(\S+ \S+)", lamina("memory", model, *SETTING).stdout.splitlines()[2])[
        1
    ]
    assert f"Memory    {total} in all" in lamina("profile", model, "--runs", 2, *SETTING).stdout


def test_the_smallest_total_is_met_and_kept_by_the_program(model, tmp_path):
    smallest = smallest_total(model)
    program = tmp_path / "small.lam"
    lamina_error(
        "compile", model, *SETTING, "--total-memory", smallest - 1, "-o", program, status=1
    )
    assert not program.exists()
    lamina("compile", model, *SETTING, "--total-memory", smallest, "-o", program)
    plan = lamina_json("memory", program)
    assert plan["total_bytes"] == plan["total_budget_bytes"] == smallest
    assert smallest < lamina_json("memory", model, *SETTING)["total_bytes"] / 2
    assert_right(model, program, tmp_path)
    assert_right(model, program, tmp_path, "--remote", f"exec:{LAMINA.parent}/lamina-agent --stdio")
    assert "the total takes" in lamina_error("run", program, "--threads", 8, status=1)
    assert "program's total" in lamina_error(
        "run", program, "--total-memory", smallest - 1, status=1
    )


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_preferring_size_keeps_the_weights_as_they_came(model, tmp_path, executor):
    options = (*SETTING, "--prefer", "size", "--executor", executor)
    plan = lamina_json("memory", model, *options)
    assert plan["constant_bytes"] == WEIGHT_BYTES
    assert "reference" not in {row["kernel"] for row in plan["functions"]}
    assert_right(model, model, tmp_path, *options)


def test_python_takes_the_same_options(model):
    setting = {"target": "x86-64-v3", "threads": 1}
    assert (
        package.build(model, total_memory="600KiB", **setting).memory().data.total_bytes
        <= 600 * 1024
    )
    assert (
        package.build(model, prefer="size", **setting).memory().data.constant_bytes == WEIGHT_BYTES
    )
    with pytest.raises(package.BudgetError, match="smallest total"):
        package.build(model, total_memory=1000)


def test_what_cannot_be_preferred_is_refused(model, tmp_path):
    assert "choose speed or size" in lamina_error("memory", model, "--prefer", "small")
    lamina("compile", model, *SETTING, "-o", tmp_path / "fast.lam")
    assert "compiled for speed" in lamina_error("run", tmp_path / "fast.lam", "--prefer", "size")
