"""--input, --shape, --input-sequence and --carry, and the data that stands in for them."""

import os

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

from support import (
    assert_close,
    graph,
    input_flags,
    lamina,
    lamina_error,
    lamina_json,
    node,
    random_array,
    run_outputs,
    save_model,
    value,
)

ARRAY = random_array(2, 3, 4)


def echo(folder, shape=(2, 3, 4), dtype=np.float32, name="x"):
    ports = [value(name, shape, dtype)], [value("y", shape, dtype)]
    return save_model(folder / "echo.onnx", [node("Identity", [name], "y")], *ports)


def write_npy(path, array, version=None):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return path


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
def test_every_form_of_npy(tmp_path, version, order, dtype):
    path = write_npy(tmp_path / "x.npy", ARRAY.astype(dtype, order=order), version)
    [result] = run_outputs(echo(tmp_path), tmp_path, "--input", f"x={path}")
    np.testing.assert_array_equal(result, ARRAY)


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
)
def test_every_type_survives_npy_and_pb(tmp_path, dtype):
    array = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    model = echo(tmp_path, dtype=dtype)
    for path in (write_npy(tmp_path / "x.npy", array), tmp_path / "x.pb"):
        [result] = run_outputs(model, tmp_path, "--input", f"x={path}")
        np.testing.assert_array_equal(result, array, strict=True)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_arrays(tmp_path, shape):
    array = np.full(shape, 7, np.float32)
    [result] = run_outputs(echo(tmp_path, shape), tmp_path, *input_flags(tmp_path, {"x": array}))
    np.testing.assert_array_equal(result, array, strict=True)


def test_conversions_are_noted_or_refused(tmp_path):
    def give(array, dtype, run=lamina_error):
        return run("run", echo(tmp_path, [1], dtype), *input_flags(tmp_path, {"x": array}))

    assert "from float64 to float32" in give(np.ones(1), np.float32, lamina).stderr
    assert "from int32 to int64" in give(np.ones(1, np.int32), np.int64, lamina).stderr
    assert "does not fit in int32" in give(np.array([2**40]), np.int32)
    assert "must be int64, but the data is float32" in give(np.ones(1, np.float32), np.int64)
    assert "has the shape 1, but" in give(np.ones(2, np.float32), np.float32)


def test_odd_bytes_in_a_bool_array_mean_true(tmp_path):
    ports = [value("x", [3], bool)], [value("y", [3], bool)]
    model = save_model(tmp_path / "m.onnx", [node("Not", "x", "y")], *ports)
    flags = input_flags(tmp_path, {"x": np.array([0, 2, 255], np.uint8).view(bool)})
    assert run_outputs(model, tmp_path, *flags)[0].view(np.uint8).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:20], "cut short"),
        (lambda data: b"", "empty"),
        (lambda data: data.replace(b"(2,", b"(-2,"), "header is damaged"),
        (lambda data: data.replace(b"<f4", b"<c8"), "'<c8'"),
        (lambda data: data.replace(b"<f4", b"|O "), "pickled"),
        (
            lambda data: data.replace(b"2, 3, 4), }" + b" " * 18, b"9" * 18 + b", 9999), } "),
            "64 bits",
        ),
        (lambda data: b"PK\3\4" + data, ".npz"),
        (lambda data: b"1.0,2.0\n", "not a .npy file"),
    ],
)
def test_broken_npy_names_its_file_and_cause(tmp_path, damage, message):
    path = write_npy(tmp_path / "x.npy", ARRAY)
    path.write_bytes(damage(path.read_bytes()))
    error = lamina_error("run", echo(tmp_path), "--input", f"x={path}")
    assert message in error
    assert str(path) in error


@pytest.mark.parametrize("name", ["serving_default:0", "/a/b", "a=b", "entrée n°1"])
def test_names_and_paths_hold_any_character(tmp_path, name):
    path = write_npy(tmp_path / "données lr=0.1.npy", ARRAY)
    model = echo(tmp_path, name=name)
    for flag in (f"{name}={path}", path):
        np.testing.assert_array_equal(run_outputs(model, tmp_path, "--input", flag)[0], ARRAY)
    assert f"it has '{name}'" in lamina_error("run", model, "--input", "other=1")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("16000", np.int64(16000)),
        ("9007199254740993", np.int64(9007199254740993)),
        ("-1.5e-1", np.float32(-0.15)),
        ("true", np.True_),
        ("2", np.full((2, 2), 2, np.float32)),
    ],
)
def test_numbers_take_the_type_of_their_input(tmp_path, text, expected):
    model = echo(tmp_path, expected.shape, expected.dtype)
    environment = {**os.environ, "LC_ALL": "de_DE.UTF-8"}
    lamina("run", model, "--input", f"x={text}", "--output-dir", tmp_path, env=environment)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), expected, strict=True)


def test_number_must_exist_in_the_type(tmp_path):
    assert "no value 1.5" in lamina_error("run", echo(tmp_path, [], np.int64), "--input", "x=1.5")
    assert "uint8" in lamina_error("run", echo(tmp_path, [], np.uint8), "--input", "x=256")


def test_open_shapes_are_assumed_or_given_and_then_compiled_in(tmp_path):
    inputs = [value("a", ["batch", 3]), value("b", ["batch", 3]), value("c", [None, 1])]
    model = save_model(tmp_path / "m.onnx", [node("Sum", "a b c", "y")], inputs, [value("y", None)])
    for command in ("run", "memory", "bench"):
        assert "--shape a=1x3 --shape b=1x3 --shape c=1x1" in lamina(command, model).stderr
    # b shares a named dimension with a, but c's unnamed one is not assumed equal to it.
    assert "assumed --shape c=1x1\n" in lamina("run", model, "--shape", "a=5x3").stderr
    shapes = ["--shape", "a=5x3", *input_flags(tmp_path, {"c": random_array(5, 1)})]
    assert lamina_json("inspect", model, *shapes)["executor"] == "graph"
    dynamic = [*shapes, "--executor", "vm"]
    assert lamina_json("inspect", model, *dynamic)["inputs"][0]["shape"] == [-1, 3]
    assert run_outputs(model, tmp_path, *dynamic)[0].shape == (5, 3)
    assert "batch x 3" in lamina_error("run", model, "--shape", "a=5x4")
    assert "not a shape" in lamina_error("run", model, "--shape", "a=-1x3")


def test_seeded_data_is_valid_repeatable_and_declared(tmp_path):
    nodes = [node("Gather", "table ids", "rows"), node("Identity", "mask", "same")]
    inputs = [value("ids", [64], np.int64), value("mask", [64], np.int64)]
    outputs = [value("rows", [64]), value("same", [64], np.int64)]
    table = {"table": np.arange(5, dtype=np.float32)}
    model = save_model(tmp_path / "m.onnx", nodes, inputs, outputs, table)
    rows, mask = run_outputs(model, tmp_path)
    assert set(rows) == {0, 1, 2, 3, 4}
    assert mask.all()
    np.testing.assert_array_equal(run_outputs(model, tmp_path)[0], rows)
    [note] = lamina_json("bench", model, "--input", "mask=1")["notes"]
    assert "'ids'" in note
    assert "'mask'" not in note


def test_seeded_scalar_takes_the_value_that_the_model_looks_for(tmp_path):
    ports = [value("rate", [], np.int64)], [value("y", [], bool)]
    model = save_model(
        tmp_path / "m.onnx", [node("Equal", "rate usual", "y")], *ports, {"usual": 16000}
    )
    assert run_outputs(model, tmp_path)[0]


def test_failure_on_seeded_data_says_so(tmp_path):
    ports = [value("shape", [2], np.int64)], [value("y", None)]
    model = save_model(tmp_path / "m.onnx", [node("Reshape", "w shape", "y")], *ports, {"w": ARRAY})
    assert "seeded data in 'shape'" in lamina_error("run", model)
    assert "seeded" not in lamina_error("run", model, "--input", "shape=1")


def test_warning_when_seeded_data_decides_a_branch(tmp_path):
    branches = {
        f"{side}_branch": graph([node(op, "x", side)], [], [value(side, [2])])
        for side, op in (("then", "Neg"), ("else", "Abs"))
    }
    nodes = [node("Greater", "level zero", "loud"), node("If", "loud", "y", "gate", **branches)]
    ports = [value("x", [2]), value("level", [])], [value("y", [2])]
    model = save_model(tmp_path / "m.onnx", nodes, *ports, {"zero": np.float32(0)})
    [warning] = lamina_json("run", model)["warnings"]
    assert "branch" in warning
    assert "gate" in warning
    assert lamina_json("run", model, "--input", "level=1")["warnings"] == []


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_state_is_carried_along_a_sequence(tmp_path, executor):
    ports = [value("x", [3]), value("state", [3])], [value("next", [3])]
    model = save_model(tmp_path / "m.onnx", [node("Add", "x state", "next")], *ports)
    frames = random_array(6, 3)
    flags = input_flags(tmp_path, {"x": frames}, "--input-sequence")
    flags += ["--carry", "next=state", "--executor", executor]
    assert_close(run_outputs(model, tmp_path, *flags)[0], frames.cumsum(0))
    assert_close(
        run_outputs(model, tmp_path, *flags, "--input", "state=2")[0], frames.cumsum(0) + 2
    )
    assert lamina_json("bench", model, *flags)["notes"] == []
    assert "no output called 'nope'" in lamina_error("run", model, "--carry", "nope=state")


def test_growing_state_moves_to_the_vm(tmp_path):
    ports = [value("x", [1]), value("past", ["n"])], [value("present", None)]
    model = save_model(tmp_path / "m.onnx", [node("Concat", "past x", "present", axis=0)], *ports)
    frames = random_array(3, 1)
    flags = input_flags(tmp_path, {"x": frames}, "--input-sequence")
    results = run_outputs(model, tmp_path, *flags, "--carry", "present=past", "--shape", "past=0")
    assert [result.tolist() for result in results] == [frames[:n, 0].tolist() for n in (1, 2, 3)]


def test_silero_vad_matches_frame_by_frame(test_data, tmp_path):
    model = test_data / "models/silero_vad.onnx"
    frames = random_array(100, 1, 576) * np.linspace(0, 0.5, 100, dtype=np.float32)[:, None, None]
    flags = input_flags(tmp_path, {"input": frames}, "--input-sequence")
    speech, _ = run_outputs(
        model, tmp_path, *flags, "--input", "sr=16000", "--carry", "stateN=state"
    )
    step = onnxruntime.InferenceSession(model)
    state, expected = np.zeros((2, 1, 128), np.float32), []
    for frame in frames:
        output, state = step.run(None, {"input": frame, "state": state, "sr": np.array(16000)})
        expected.append(output)
    assert_close(speech, np.stack(expected), 1e-3)
