"""Each pass gives ONNX Runtime's results, with the number of kernels that it promises."""

import numpy as np
import pytest

from checking import check_model, kernels
from support import graph, lamina_error, node, random_array, save_model, value

NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "eight": 8}
NUMBERS |= {"root2": 2**0.5, "eps": 1e-5, "cubic": 0.044715, "tanh_scale": (2 / np.pi) ** 0.5}
SCALARS = {name: np.float32(number) for name, number in NUMBERS.items()}


@pytest.fixture
def check(tmp_path):
    def run(nodes, inputs, weights=None, *flags, opset=18, outputs="y", declared=None):
        inputs = {
            name: random_array(*x, seed=index) if isinstance(x, tuple) else x
            for index, (name, x) in enumerate(inputs.items())
        }
        ports = [value(n, (declared or {}).get(n, x.shape), x.dtype) for n, x in inputs.items()]
        results = [value(name, None) for name in outputs.split()]
        weights = SCALARS | (weights or {})
        path = save_model(tmp_path / "model.onnx", nodes, ports, results, weights, opset)
        return check_model(path, tmp_path, inputs, *flags)

    return run


def ints(*values):
    return np.array(values, np.int64)


def statistics(channels):
    gamma, beta, mean, spread = random_array(4, channels, seed=9)
    return {"gamma": gamma, "beta": beta, "mean": mean, "variance": spread**2 + 0.1}


def work(profile):
    """The kernels of the rows that compute layers, so without changes of layout."""
    return [k for k, row in zip(kernels(profile), profile["rows"], strict=True) if row["layers"]]


def test_pad_norm_residual_and_activation_join_the_convolution(check):
    nodes = [
        node("Conv", "x w", "a", "first", pads=[1] * 4),
        node("Pad", "a pads", "padded", "pad"),
        node("Conv", "padded w", "b", "second"),
        node("BatchNormalization", "b gamma beta mean variance", "c", "norm"),
        node("Add", "c a", "d", "skip"),
        node("Clip", "d zero six", "y", "clip"),
    ]
    weights = {"w": random_array(5, 5, 3, 3), "pads": ints(0, 0, 2, 0, 0, 0, 0, 2)}
    profile = check(nodes, {"x": (1, 5, 7, 6)}, weights | statistics(5))
    assert [(row["name"], row["layers"]) for row in profile["rows"] if row["layers"]] == [
        ("first", ["first"]),
        ("second", ["pad", "second", "norm", "skip", "clip"]),
    ]
    assert [bool(row.get("cause")) for row in profile["rows"]] == [True, False, False, True]


@pytest.mark.parametrize(
    ("producer", "x", "w", "channels"),
    [
        (node("ConvTranspose", "x w", "a", group=2, strides=[2, 2]), (1, 4, 3, 3), (4, 3, 2, 2), 6),
        (node("Conv", "x w", "a", group=2), (2, 4, 9), (6, 2, 3), 6),
        (node("Gemm", "x w", "a", transB=1, alpha=0.5), (3, 4), (5, 4), 5),
        (node("MatMul", "x w", "a"), (3, 4), (4, 5), 5),
    ],
)
def test_batch_norm_folds_into_every_kind_of_weights(check, producer, x, w, channels):
    nodes = [producer, node("BatchNormalization", "a gamma beta mean variance", "y")]
    assert len(work(check(nodes, {"x": x}, {"w": random_array(*w)} | statistics(channels)))) == 1


ACTIVATIONS = {
    "gelu": "Div a root2 b; Erf b c; Add c one d; Mul a d e; Mul e half y",
    "gelu, halved first": "Mul half a h; Div a root2 b; Erf b c; Add one c d; Mul h d y",
    "gelu, gate halved": "Div a root2 b; Erf b c; Add c one d; Mul half d e; Mul a e y",
    "tanh gelu": "Pow a three b; Mul b cubic c; Add a c d; Mul d tanh_scale e; Tanh e f;"
    "Add f one g; Mul a half h; Mul h g y",
    "silu": "Sigmoid a b; Mul a b y",
    "hard swish": "HardSigmoid a b; Mul b a y",
    "spelled hard swish": "Add a three b; Clip b zero six c; Mul a c d; Div d six y",
}
NEAR_MISSES = {
    "other slope": "Div a two b; Erf b c; Add c one d; Mul a d e; Mul e half y",
    "other offset": "Sigmoid a b; Add b one c; Mul a c y",
    "divided by": "Sigmoid a b; Div two b c; Mul a c y",
}


def spell(text):
    steps = (step.split() for step in text.split(";"))
    return [node(op, operands[:-1], operands[-1:]) for op, *operands in steps]


@pytest.mark.parametrize("name", [*ACTIVATIONS, *NEAR_MISSES])
def test_activations_are_recognised_in_any_order(check, name):
    nodes = spell("MatMul x w a;" + (ACTIVATIONS | NEAR_MISSES)[name])
    profile = check(nodes, {"x": (3, 8)}, {"w": random_array(8, 8)})
    assert len(profile["rows"]) == (1 if name in ACTIVATIONS else 2)


def test_an_intermediate_that_is_also_an_output_stays(check):
    nodes = spell("MatMul x w a; Sigmoid a b; Mul a b y")
    check(nodes, {"x": (3, 8)}, {"w": random_array(8, 8)}, outputs="y b a")


def test_a_spelled_out_layer_norm_takes_its_residual(check):
    nodes = [
        node("Add", "x r", "s"),
        node("ReduceMean", "s", "m", axes=[-1]),
        *spell("Sub s m d; Pow d two p"),
        node("ReduceMean", "p", "v", axes=[2]),
        *spell("Add v eps e; Sqrt e q; Div d q n; Mul n gamma g; Add g beta y"),
    ]
    profile = check(nodes, {"x": (2, 3, 10), "r": (2, 3, 10)}, statistics(10), opset=13)
    assert len(profile["rows"]) == 1


def attention_nodes():
    nodes = [
        *spell("Shape x dims; Gather dims first lead; Concat lead heads split"),
        *spell("Concat lead width merged"),
    ]
    for concat in nodes[2:]:
        concat.attribute.extend(node("Concat", "", "", axis=0).attribute)
    for name, perm in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
        nodes += spell(f"MatMul x w{name} {name}0; Reshape {name}0 split {name}1")
        nodes.append(node("Transpose", f"{name}1", name, perm=perm))
    nodes += spell("MatMul q k s0; Div s0 eight s1; Add s1 mask s2; Softmax s2 p; MatMul p v c0")
    nodes.append(node("Transpose", "c0", "c1", perm=[0, 2, 1, 3]))
    return nodes + spell("Reshape c1 merged c2; MatMul c2 wq c3; Add c3 x y")


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_attention_fuses_with_fixed_or_symbolic_shapes(check, executor):
    weights = {f"w{name}": random_array(12, 12, seed=ord(name)) for name in "qkv"}
    weights |= {"first": ints(0, 1), "heads": ints(3, 4), "width": ints(12)}
    declared = {"x": ["batch", "length", 12], "mask": ["batch", 1, 1, "length"]}
    inputs = {"x": (2, 5, 12), "mask": (2, 1, 1, 5)}
    profile = check(attention_nodes(), inputs, weights, "--executor", executor, declared=declared)
    computed = [kernel for kernel in kernels(profile) if kernel in ("matmul", "attention")]
    assert computed == ["matmul"] * 3 + ["attention", "matmul"]
    assert {"elementwise", "softmax", "transpose"}.isdisjoint(kernels(profile))
    assert any(layer["name"] == "Shape:dims" for layer in profile["removed_layers"])


def test_attention_with_heads_in_the_batch(check):
    nodes = [node("Transpose", "k", "t", perm=[0, 2, 1])]
    nodes += spell("Mul q half s; MatMul s t a; Softmax a p; MatMul p v y")
    profile = check(nodes, {"q": (3, 4, 8), "k": (3, 6, 8), "v": (3, 6, 5)})
    assert kernels(profile) == ["attention"]


def test_squeeze_and_excite_scales_inside_the_next_convolution(check):
    nodes = spell(
        "Conv x w a; GlobalAveragePool a m; Conv m w e; Sigmoid e g; Mul g a s; Conv s w y"
    )
    profile = check(nodes, {"x": (2, 6, 4, 5)}, {"w": random_array(6, 6, 1, 1)})
    assert len(work(profile)) == 4


BETWEEN_CONVOLUTIONS = {
    "concat": [node("Slice", "a begin end axis", "h"), node("Concat", "h h", "b", axis=1)],
    "split": [node("Split", "a", "l r", axis=1, num_outputs=2), node("Concat", "r l", "b", axis=1)],
    "resize": [node("Resize", ["a", "", "scales"], "b", mode="linear")],
    "reflect": [node("Pad", "a pads", "b", mode="reflect")],
    "prelu": [node("PRelu", "a slope", "b")],
    "softmax": [node("Softmax", "a", "b", axis=1)],
    "channel max": [node("ReduceMax", "a axis", "m"), node("Mul", "a m", "b")],
    "pool": [node("AveragePool", "a", "b", kernel_shape=[2, 3])],
}


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_the_layout_lasts_from_one_convolution_to_the_next(check, name, executor):
    nodes = [node("Conv", "x w", "a"), *BETWEEN_CONVOLUTIONS[name], node("Conv", "b w", "y")]
    weights = {
        "w": random_array(6, 6, 1, 1),
        "slope": random_array(6, 1, 1),
        "scales": np.array([1, 1, 2, 1.5], np.float32),
        "pads": ints(0, 0, 1, 2, 0, 0, 0, 1),
    } | {"begin": ints(1), "end": ints(4), "axis": ints(1)}
    declared = {"x": ["n", 6, "h", "w"]}
    profile = check(nodes, {"x": (1, 6, 5, 4)}, weights, "--executor", executor, declared=declared)
    assert sum(not row["layers"] for row in profile["rows"]) == 2


def test_a_channels_last_export_needs_no_transposes(check):
    nodes = [
        node("Transpose", "x", "a", perm=[0, 3, 1, 2]),
        *spell("Conv a w b; Relu b c"),
        node("Transpose", "c", "y", perm=[0, 2, 3, 1]),
    ]
    assert kernels(check(nodes, {"x": (1, 5, 5, 3)}, {"w": random_array(4, 3, 3, 3)})) == ["conv"]


def test_a_chain_with_a_diamond_is_one_pass(check):
    nodes = spell("Sub x r a; Abs a b; Exp a c; Max b c r d; Neg d e; Div e two y")
    assert kernels(check(nodes, {"x": (4, 9), "r": (9,)})) == ["elementwise"]


@pytest.mark.parametrize(("a", "b"), [((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((4,), (4,))])
def test_products_with_vectors(check, a, b):
    check(spell("MatMul a b y"), {"a": a, "b": b})


def test_removed_layers_say_why(check):
    nodes = [
        node("Add", "one two", "k", "constant"),
        node("Identity", "x", "same", "identity"),
        node("Sin", "same", "a", "first"),
        node("Sin", "x", "b", "second"),
        node("Cos", "x", "unused", "unused"),
        node("Sum", "a b k", "y", "sum"),
    ]
    removed = check(nodes, {"x": (3,)})["removed_layers"]
    assert {layer["name"]: layer["reason"] for layer in removed} == {
        "constant": "folded",
        "identity": "alias",
        "second": "same as first",
        "unused": "dead",
    }


def test_a_branch_that_does_not_suit_the_shapes_fails_only_when_taken(check, tmp_path):
    fits = graph(spell("Neg x n"), [], [value("n", None)])
    misfits = graph([node("Reshape", "x five", "r", "misfit")], [], [value("r", None)])
    nodes = [node("If", "flag", "y", then_branch=fits, else_branch=misfits)]
    check(nodes, {"x": (3,), "flag": np.array(True)}, {"five": ints(5)}, declared={"x": ["n"]})
    message = lamina_error("run", tmp_path / "model.onnx", "--shape", "x=3", "--input", "flag=0")
    assert "misfit" in message


def test_a_carried_shape_that_grows_is_not_folded(check):
    body = graph(
        [
            node("Concat", "v v", "doubled", axis=0),
            node("Size", "v", "size"),
            node("Cast", "size", "length", to=1),
            node("Identity", "go", "still"),
        ],
        [value("i", [], np.int64), value("go", [], bool), value("v", None)],
        [value("still", [], bool), value("doubled", None), value("length", [])],
    )
    nodes = [node("Loop", ["trips", "", "x"], "y lengths", body=body)]
    check(nodes, {"x": (2,)}, {"trips": np.int64(3)}, outputs="y lengths")


def test_float16_runs_on_the_float32_kernels(tmp_path):
    weights = {"w": random_array(8, 8).astype(np.float16)}
    ports = [value("x", [2, 8], np.float16)], [value("y", [2, 8], np.float16)]
    path = save_model(tmp_path / "m.onnx", spell("MatMul x w a; Relu a y"), *ports, weights)
    inputs = {"x": random_array(2, 8).astype(np.float16)}
    profile = check_model(path, tmp_path, inputs, tolerance=1e-3)
    assert [row["compute_dtype"] for row in profile["rows"] if row["layers"]] == ["float32"]
    assert work(profile) == ["matmul"]


def test_a_channel_shuffle_stays_channels_last(check):
    nodes = spell("Conv x w a; Reshape a grouped b")
    nodes += [node("Transpose", "b", "c", perm=[0, 2, 1, 3, 4])]
    nodes += spell("Reshape c image d; Conv d w y")
    weights = {
        "w": random_array(6, 6, 1, 1),
        "grouped": ints(1, 2, 3, 4, 5),
        "image": ints(1, 6, 4, 5),
    }
    profile = check(nodes, {"x": (1, 6, 4, 5)}, weights)
    assert sum(not row["layers"] for row in profile["rows"]) == 2


def test_patches_become_tokens_without_a_copy(check):
    nodes = [node("Conv", "x w", "a", strides=[2, 2]), node("Reshape", "a tokens", "b")]
    nodes.append(node("Transpose", "b", "y", perm=[0, 2, 1]))
    weights = {"w": random_array(8, 3, 2, 2), "tokens": ints(1, 8, -1)}
    assert kernels(check(nodes, {"x": (1, 3, 6, 4)}, weights)) == ["conv"]


def test_an_epilogue_joins_its_product_across_a_reshape(check):
    nodes = spell("Reshape x flat a; Gemm a w b; Reshape b shaped c; Add c x d; Relu d y")
    weights = {"w": random_array(4, 4), "flat": ints(-1, 4), "shaped": ints(2, 3, 4)}
    assert kernels(check(nodes, {"x": (2, 3, 4)}, weights)) == ["matmul"]


@pytest.mark.parametrize(("step", "kernel_count"), [(1, 1), (-1, 2)])
def test_only_a_slice_that_moves_nothing_is_dropped(check, step, kernel_count):
    bounds = {"from": ints(-9 * step), "to": ints(9 * step), "axes": ints(0), "step": ints(step)}
    profile = check(spell("Slice x from to axes step a; Sin a y"), {"x": (5,)}, bounds)
    assert len(profile["rows"]) == kernel_count


@pytest.mark.parametrize("inputs", [["x", "low", "high"], ["x", "low"], ["x", "", "high"]])
def test_clip_with_bounds_given_at_run_time(check, inputs):
    arrays = {"x": (9,), "low": np.array(-0.5, np.float32), "high": np.array(0.2, np.float32)}
    assert kernels(check([node("Clip", inputs, "y")], arrays)) == ["elementwise"]


def test_a_loop_of_no_trips_stacks_the_shape_that_its_body_declares(check):
    nodes = spell("Unsqueeze i axis from; Add from step to; Slice x from to row; Identity go on")
    counters = [value("i", [], np.int64), value("go", [], bool)]
    body = graph(nodes, counters, [value("on", [], bool), value("row", [1, 4])])
    inputs = {"x": (3, 4), "trips": np.array(0, np.int64)}
    weights = {"axis": ints(0), "step": ints(1)}
    check([node("Loop", ["trips", ""], "y", body=body)], inputs, weights)


def test_a_profile_measures_inputs_and_outputs_of_open_shape(check):
    profile = check(spell("Sin x y"), {"x": (5,)}, {}, "--executor", "vm", declared={"x": ["n"]})
    assert profile["io_bytes"] == 2 * 5 * 4


@pytest.mark.parametrize(("axis", "ranges"), [(0, 1), (1, 2)])
def test_sizes_that_are_known_to_be_equal_are_computed_once(check, axis, ranges):
    nodes = spell(
        "Neg x n; Shape x s; Gather s first a; Range start a step r;"
        "Shape n t; Gather t axis b; Range start b step q"
    )
    nodes += [node("Concat", "r q", "both", axis=0), node("Cast", "both", "y", to=1)]
    numbers = {"first": 0, "axis": axis, "start": 0, "step": 1}
    numbers = {name: np.int64(number) for name, number in numbers.items()}
    profile = check(
        nodes, {"x": (3, 5)}, numbers, "--shape", "x=1..8x1..8", declared={"x": ("rows", "columns")}
    )
    assert [row["op"] for row in profile["rows"]].count("Range") == ranges
