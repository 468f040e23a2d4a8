"""What Lamina chooses for inputs that the user leaves open, and how it says so."""

import shlex

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

import lamina as package
from support import lamina, lamina_error, lamina_json, run_outputs


def save(folder, text, metadata=None, **weights):
    """Each weight is an array, or the shape of one that is all ones."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {text}')
    for name, weight in weights.items():
        array = np.ones(weight, np.float32) if isinstance(weight, tuple) else np.array(weight)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    helper.set_model_props(model, metadata or {})
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assumed(model, *flags):
    return lamina_json("bench", model, "--repeat=1", "--number=1", *flags)["assumed_shapes"]


CONVOLUTION = "(float[n, 3, h, w] x) => (y) { y = Conv(x, k) }", {"k": (2, 3, 1, 1)}
TOKENS = """(int64[batch, length] ids) => (y) {
    words = Gather(table, ids)
    size = Shape(ids)
    count = Gather(size, one)
    steps = Range(zero, count, one)
    places = Gather(positions, steps)
    y = Add(words, places)
}"""
CASES = {
    "image": (*CONVOLUTION, "x=1x3x224x224"),
    "channels last": ("(uint8[?, ?, ?, 3] x) => (y) { y = Identity(x) }", {}, "x=1x224x224x3"),
    "one name for all": (
        "(float[d, d, d, d] x) => (y) { y = Conv(x, k) }",
        {"k": (2, 5, 1, 1)},
        "x=1x5x224x224",
    ),
    "flattened": (
        "(float[n, 1, h, w] x) => (y) { f = Flatten(x) y = MatMul(f, k) }",
        {"k": (784, 2)},
        "x=1x1x28x28",
    ),
    "patches": (
        """(float[n, 3, h, w] x) => (y) {
            p = Conv<strides = [14, 14]>(x, k) r = Reshape(p, rows) y = Add(r, table)
        }""",
        {"k": (2, 3, 14, 14), "rows": [0, 2, -1], "table": (2, 169)},
        "x=1x3x192x192",  # The first usual size with 13 patches a side.
    ),
    "features": ("(float[n, f] x) => (y) { y = MatMul(x, k) }", {"k": (37, 2)}, "x=1x37"),
    "steps of features": (
        "(float[n, a, b] x) => (y) { y = MatMul(x, k) }",
        {"k": (40, 2)},
        "x=1x128x40",
    ),
    "strided table": (
        "(float[n, 1, t] x) => (y) { c = Conv<strides = [2]>(x, k) y = Add(c, table) }",
        {"k": (2, 1, 2), "table": (2, 150)},
        "x=1x1x300",
    ),
    "sound": ("(float[n, t] x) => (y) { y = Abs(x) }", {}, "x=1x16000"),
    "no rank": ("(float[] x) => (y) { y = Conv(x, k) }", {"k": (2, 3, 1, 1)}, "x=1x3x224x224"),
    "tokens": (TOKENS, {"table": (9, 2), "positions": (512, 2), "zero": 0, "one": 1}, "ids=1x128"),
    "short table": (
        TOKENS,
        {"table": (9, 2), "positions": (40, 2), "zero": 0, "one": 1},
        "ids=1x32",
    ),
    "cache": (
        """(float[n, 1] token, float[n, past_length] past, float[n, total] mask) => (y) {
            keys = Concat<axis = 1>(past, token) y = MatMul(keys, column) column = Transpose(mask)
        }""",
        {},
        "token=1x1 past=1x127 mask=1x128",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_shapes_are_usual_ones_that_work(tmp_path, case):
    text, weights, expected = CASES[case]
    assert assumed(save(tmp_path, text, **weights)) == expected.split()


def test_metadata_gives_the_size_of_an_image(tmp_path):
    text, weights = CONVOLUTION
    assert assumed(save(tmp_path, text, {"imgsz": "[48, 80]"}, **weights)) == ["x=1x3x48x80"]
    assert assumed(save(tmp_path, text, {"imgsz": "large"}, **weights)) == ["x=1x3x224x224"]


def test_every_way_to_run_assumes_the_same(tmp_path, lamina_bin):
    text, weights, expected = CASES["flattened"]
    model = save(tmp_path, text, **weights)
    lamina("compile", model, "-o", tmp_path / "open.lam")
    assert lamina_json("inspect", tmp_path / "open.lam")["executor"] == "vm"
    remote = ("--remote", f"exec:{lamina_bin}-agent --stdio --cache-dir {tmp_path}")
    for flags in (("--executor", "vm"), ("--memory-budget", "1MiB"), remote):
        assert assumed(model, *flags) == [expected]
    assert assumed(tmp_path / "open.lam", *remote) == [expected]
    plan = lamina_json("memory", model)
    assert (plan["measured"], plan["notes"]) == (False, [f"Assumed --shape {expected}"])
    with pytest.warns(package.Note, match=r"shapes={'x': \(1, 1, 28, 28\)}"):
        profile = package.GraphModule(package.build(model)).profile(runs=1)
    assert profile.data.assumed_shapes == (expected,)


def test_the_note_pastes_back_as_flags(tmp_path):
    model = onnx.load(save(tmp_path, "(float[n, t] x, int64 sr) => (y, sr) { y = Abs(x) }"))
    model.graph.input[0].name = model.graph.node[0].input[0] = "it's $x"
    onnx.save(model, tmp_path / "odd.onnx")
    first = lamina("run", tmp_path / "odd.onnx")
    [flags] = [line[14:] for line in first.stderr.splitlines() if line.startswith("note: assumed")]
    assert shlex.split(flags) == ["--shape", "it's $x=1x16000", "--input", "sr=16000"]
    again = lamina("run", tmp_path / "odd.onnx", *shlex.split(flags))
    assert again.stdout == first.stdout
    assert "assumed" not in again.stderr


def test_diff_warns_of_unlike_assumptions(tmp_path):
    model = save(tmp_path, CONVOLUTION[0], **CONVOLUTION[1])
    lamina("profile", model, "--runs=2", "-o", tmp_path / "old.json")
    for shape, warns in (("1x3x224x224", False), ("1x3x8x8", True)):
        lamina("profile", model, "--runs=2", "--shape", shape, "-o", tmp_path / "new.json")
        warnings = lamina_json("diff", tmp_path / "old.json", tmp_path / "new.json")["warnings"]
        assert any("assumed" in warning for warning in warnings) == warns


def test_values_suit_their_use(tmp_path):
    expected = {
        "attention_mask": np.ones((1, 6), np.float32),
        "key_padding_mask": np.zeros((1, 6), bool),
        "position_ids": np.tile(np.arange(6), (2, 1)),
        "x_lens": np.array([6]),
        "sampleRate": np.array(16000),
        "past_key_values": np.zeros((2, 3), np.float32),
    }
    types = {"float32": "float", "bool": "bool", "int64": "int64"}
    ports = [f"{types[x.dtype.name]}{list(x.shape) or ''} {name}" for name, x in expected.items()]
    inputs, outputs = ", ".join(ports), ", ".join(expected)
    text = f"({inputs}, float[9] hidden_states) => ({outputs}, hidden_states) {{}}"
    *chosen, data = run_outputs(save(tmp_path, text), tmp_path)
    for actual, wanted in zip(chosen, expected.values(), strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)
    assert len(set(data)) == 9


def test_a_recurrent_layer_starts_from_zeros_and_takes_every_step(tmp_path):
    text = """(float[5, 1, 3] x, int32[1] n, float[1, 1, 2] first) => (y, n, first) {
        y = RNN<hidden_size = 2>(x, w, r, "", n, first)
    }"""
    _, steps, first = run_outputs(save(tmp_path, text, w=(1, 2, 3), r=(1, 2, 2)), tmp_path)
    assert steps.tolist() == [5] and not first.any()


def test_an_error_names_only_the_input_to_give(tmp_path):
    text = """(float[n, 1, h, w] odd, float[n, 4] fine) => (y, z) {
        z = Abs(fine) flat = Flatten(odd) [dense] y = MatMul(flat, k)
    }"""
    model = save(tmp_path, text, k=(19 * 23, 1))
    error = lamina_error("run", model)
    assert "'odd' (n x 1 x h x w)" in error and "layer 'dense'" in error and "fine" not in error
    lamina("run", model, "--shape", "odd=1x1x19x23")

    text = "(int64[2] size, float[n, 4] fine) => (y, z) { z = Abs(fine) y = Reshape(k, size) }"
    error = lamina_error("run", save(tmp_path, text, k=(6,))).splitlines()[-1]
    assert "seeded data in 'size';" in error


@pytest.mark.parametrize(
    "text",
    [
        '(float[1, 3, 8, 8] x, int64[4] size) => (y) { [sized] y = Resize(x, "", "", size) }',
        "(int64 limit) => (y) <int64 one = {1}> { [sized] y = Range(one, limit, one) }",
    ],
)
def test_a_size_that_seeded_data_decides_is_warned_of(tmp_path, text):
    [warning] = lamina_json("run", save(tmp_path, text))["warnings"]
    assert "the size of the result in sized" in warning


def test_public_models_need_no_flags(test_data):
    models = [m for m in sorted(test_data.glob("models/*.onnx")) if m.stem != "super_resolution"]
    assert models
    for model in models:
        assert lamina_json("profile", model, "--runs=1")["rows"]


def test_seeded_lengths_add_up_to_what_they_split(tmp_path):
    text = "(float[2, 7] x, int64[2] parts) => (a, b) { a, b = Split<axis = -1>(x, parts) }"
    shapes = [output.shape for output in run_outputs(save(tmp_path, text), tmp_path)]
    assert shapes == [(2, 4), (2, 3)]


def test_seeded_categories_are_known_to_each_columns_encoder(tmp_path):
    model = parser.parse_model(
        """<ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 1]>
        g (string[3, 2] x) => (colours, sizes) <int64[1] first = {0}, int64[1] last = {-1}> {
            a = Gather<axis = 1>(x, first)
            b = Gather<axis = 1>(x, last)
            colours = ai.onnx.ml.OneHotEncoder<cats_strings = ["blue", "red"], zeros = 0>(a)
            sizes = ai.onnx.ml.OneHotEncoder<cats_strings = ["L", "M", "S"], zeros = 0>(b)
        }"""
    )
    onnx.save(model, tmp_path / "m.onnx")
    colours, sizes = run_outputs(tmp_path / "m.onnx", tmp_path)
    np.testing.assert_array_equal(colours[:, 0], [[1, 0], [0, 1], [1, 0]])
    np.testing.assert_array_equal(sizes[:, 0], np.eye(3))
