"""Under a budget, tensors that are not images run in strips too."""

import numpy as np
import pytest

from support import (
    assert_close,
    input_flags,
    lamina,
    lamina_json,
    node,
    oracle,
    random_array,
    run_outputs,
    save_model,
    value,
)

LAST = np.int64([-1])
# The input's shape, the nodes, their weights, and a budget far below what the intermediates take.
CASES = {
    "distances": (
        (256, 1, 32),
        [
            node("Sub", "x centres", "d"),
            node("Mul", "d d", "s"),
            node("ReduceSum", "s last", "y", keepdims=0),
        ],
        {"centres": random_array(1, 200, 32, seed=1), "last": LAST},
    ),
    "nearest": (
        (600, 8),
        [node("MatMul", "x centres", "d"), node("ReduceMax", "d last", "y", keepdims=0)],
        {"centres": random_array(8, 2000, seed=1), "last": LAST},
    ),
    "tokens": (
        (1, 500, 16),
        [
            node("MatMul", "x up", "h"),
            node("LayerNormalization", "h gain", "n"),
            node("Softmax", "n", "p"),
            node("MatMul", "p down", "m"),
            node("Add", "m x", "y"),
        ],
        {
            "up": random_array(16, 2048, seed=1),
            "gain": random_array(2048, seed=2),
            "down": random_array(2048, 16, seed=3),
        },
    ),
    "batch_of_grids": (
        (40, 1, 30, 1),
        [node("Mul", "x waves", "a"), node("Tanh", "a", "t"), node("ReduceMean", "t axes", "y")],
        {"waves": random_array(20, 1, 64, seed=1), "axes": np.int64([1, 2])},
    ),
}
BUDGET = ("--memory-budget", "256KiB", "--threads", 2)


@pytest.mark.parametrize("name", CASES)
def test_a_chain_meets_a_budget_far_below_its_intermediates(name, tmp_path):
    shape, nodes, weights = CASES[name]
    model = save_model(
        tmp_path / "model.onnx", nodes, [value("x", shape)], [value("y", None)], weights
    )
    assert lamina_json("memory", model)["arena_bytes"] > 3 << 20
    program = tmp_path / "model.lam"
    lamina("compile", model, *BUDGET, "-o", program)
    assert program.read_bytes()[8] == 2  # The first format's readers have strips of images alone.
    plan = lamina_json("memory", program)
    assert plan["arena_bytes"] <= 256 << 10
    assert all(row["strip_rows"] > 0 for row in plan["functions"])

    inputs = {"x": random_array(*shape)}
    flags = input_flags(tmp_path, inputs)
    (result,) = run_outputs(program, tmp_path, *flags)
    assert_close(result, oracle(model, inputs)["y"])
    lamina("compare", model, *BUDGET, *flags)
    rows = lamina_json("profile", program, "--runs", 1, "--isolated", "--number", 2)["rows"]
    assert all(row["calls"] == 1 and row["time_us"] > 0 for row in rows)
