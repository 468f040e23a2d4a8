"""Each spelling of attention takes the one tuned kernel, and gives ONNX Runtime's results."""

import numpy as np
import pytest

from checking import kernels
from support import node, random_array
from test_fusion import check, ints, spell  # noqa: F401

LOWEST = np.finfo(np.float32).min
OPERANDS = {"q": (2, 4, 9, 8), "k": (2, 4, 11, 8), "v": (2, 4, 11, 6)}
OPEN = {name: ["batch", shape[1], f"{name}_length", shape[3]] for name, shape in OPERANDS.items()}
PRODUCT = [node("Transpose", "k", "t", perm=[0, 1, 3, 2]), *spell("MatMul q t a; Mul a half s")]
WEIGHING = spell("Softmax m p; MatMul p v y")

SCORE_STEPS = {
    "where": "Where seen s lowest m",
    "masked fill": "Where seen lowest s m",
    "where, then a mask": "Where seen s lowest w; Add w padding m",
    "a bias and a mask": "Add bias s b; Add b padding m",
    "a cap": "Div s two d; Tanh d h; Mul h two c; Add c padding m",
}


@pytest.mark.parametrize("name", SCORE_STEPS)
def test_steps_between_the_product_and_the_softmax(check, name):  # noqa: F811
    weights = {
        "seen": np.tri(9, 11, 2, dtype=bool),
        "lowest": LOWEST,
        "bias": random_array(4, 9, 11),
        "padding": np.where(np.arange(11) < 10, 0, -1e4).astype(np.float32),
    }
    nodes = PRODUCT + spell(SCORE_STEPS[name]) + WEIGHING
    assert kernels(check(nodes, OPERANDS, weights, declared=OPEN)) == ["attention"]


@pytest.mark.parametrize("images", [1, 3])
def test_a_mask_for_each_window(check, images):  # noqa: F811
    steps = "Add s bias b; Reshape b windows w; Add w masks d; Reshape d merged m"
    weights = {
        "bias": random_array(1, 4, 9, 9),
        "masks": np.where(random_array(1, 2, 1, 9, 9) > 0, 0, -100).astype(np.float32),
        "windows": ints(-1, 2, 4, 9, 9),
        "merged": ints(-1, 4, 9, 9),
    }
    inputs = dict.fromkeys("qkv", (2 * images, 4, 9, 8))
    assert kernels(check(PRODUCT + spell(steps) + WEIGHING, inputs, weights)) == ["attention"]


@pytest.mark.parametrize(("axis", "fuses"), [(2, True), (1, False)])
def test_repeated_heads_are_shared_only_by_neighbours(check, axis, fuses):  # noqa: F811
    nodes = []
    for x in "kv":
        nodes += spell(f"Unsqueeze {x}0 axis {x}1; Expand {x}1 wide {x}2; Reshape {x}2 heads {x}")
    nodes += PRODUCT + spell("Softmax s p; MatMul p v y")
    weights = {"axis": ints(axis), "wide": ints(1, 2, 2, 1, 1), "heads": ints(2, 4, 11, 8)}
    inputs = {"q": (2, 4, 3, 8), "k0": (2, 2, 11, 8), "v0": (2, 2, 11, 8)}
    assert (kernels(check(nodes, inputs, weights)) == ["attention"]) == fuses


def test_keys_that_the_dynamo_exporter_transposes_by_reshaping(check):  # noqa: F811
    nodes = [
        *spell("Shape k dims; Slice dims last end depth; Slice dims second last length"),
        *spell("Slice dims start second leading"),
        node("Concat", "last length depth", "merged", axis=0),
        node("Concat", "leading depth length", "turned", axis=0),
        node("Reshape", "k merged", "flat"),
        node("Transpose", "flat", "swapped", perm=[0, 2, 1]),
        *spell("Reshape swapped turned t; MatMul q t m"),
        *WEIGHING,
    ]
    weights = {"start": ints(0), "second": ints(-2), "last": ints(-1), "end": ints(2**62)}
    inputs = {name: (1, *shape[1:]) for name, shape in OPERANDS.items()}
    declared = {name: [1, *shape[1:]] for name, shape in OPEN.items()}
    profile = check(nodes, inputs, weights, "--executor", "vm", declared=declared)
    assert kernels(profile) == ["attention"]


@pytest.mark.parametrize(("negated", "kept", "fuses"), [("x2", "x1", True), ("x1", "x2", False)])
def test_rotating_halves(check, negated, kept, fuses):  # noqa: F811
    nodes = [
        *spell(f"Slice x start middle axis x1; Slice x middle end axis x2; Neg {negated} n"),
        node("Concat", f"n {kept}", "turned", axis=-1),
        *spell("Mul x cos a; Mul sin turned b; Add a b y"),
    ]
    weights = {"start": ints(0), "middle": ints(5), "end": ints(2**62), "axis": ints(3)}
    inputs = {"x": (2, 3, 4, 10), "cos": (2, 1, 4, 10), "sin": (2, 1, 4, 10)}
    assert (kernels(check(nodes, inputs, weights)) == ["rotary"]) == fuses


@pytest.mark.parametrize("length", [1, 9])
def test_the_operator_with_a_past_groups_and_a_bool_mask(check, length):  # noqa: F811
    attention = node(
        "Attention",
        "q k v seen past_k past_v",
        "y present_k present_v",
        is_causal=1,
        q_num_heads=6,
        kv_num_heads=2,
    )
    inputs = {"q": (2, length, 48), "k": (2, length, 16), "v": (2, length, 16)}
    inputs |= {"past_k": (2, 2, 5, 8), "past_v": (2, 2, 5, 8)}
    inputs["seen"] = np.tile(np.arange(5 + length) != 2, (length, 1))
    profile = check([attention], inputs, opset=23, outputs="y present_k present_v")
    assert "attention.blocked" in [row["kernel"] for row in profile["rows"]]
