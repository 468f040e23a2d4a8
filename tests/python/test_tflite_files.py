"""A .tflite file as its user meets it: names, signatures, state, refusals and damage."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import lamina
from support import lamina as command
from support import lamina_error, lamina_json
from tflite_cases import quantized, stateful
from tflite_cases.files import Model, Tensor, constant, floats, ints, options, result, single
from tflite_cases.judge import assert_agree, lamina_runs, litert_runs
from tflite_cases.operators import RELU, VALID, weights, window


def save(model, folder, name="model.tflite"):
    (folder / name).write_bytes(model.serialize())
    return folder / name


def two_signatures():
    model = Model()
    a = model.main.add(replace(Tensor(floats(1, 3)), open_axes=(0,)), "serving_a:0")
    b = model.main.add(floats(3), "serving_b:0")
    difference = model.main.op("SUB", [a, b], None, options("Sub"), names=["Call:1"])
    model.main.gives(difference, model.main.op("NEG", [a], names=["Call:0"]))
    model.main.sign("serving", ["a", "b"], ["difference", "negative"])
    other = model.subgraph()
    other.gives(other.op("SQUARE", [other.add(floats(2), "square_x:0")], names=["Call_1:0"]))
    other.sign("square", ["x"], ["y"])
    return model


def convnet(form=None):
    """Pad, convolution, depthwise convolution, residual, mean and product."""
    model = Model()
    graph = model.main
    x = quantized.activations(form, 1, 8, 8, 3) if form else floats(1, 8, 8, 3)

    def layer(name, inputs, settings, title, shape=None, axis=0, factor=4):
        if shape and form:
            inputs += quantized.filters(form, *shape, axis=axis, per_channel=len(shape) > 2)
            inputs[-1].scale = None
        elif shape:
            inputs += [weights(*shape), weights(shape[axis])]
        output = quantized.scaled(form, factor) if form else None
        return graph.op(name, inputs, output, settings, names=[title])

    y = layer("PAD", [x, ints([[0, 0], [1, 1], [2, 0], [0, 0]])], None, "padded", factor=1)
    y = layer("CONV_2D", [y], window("Conv2D", VALID, activation=RELU), "conv", (8, 3, 3, 3))
    settings = window("DepthwiseConv2D", depthMultiplier=1)
    z = layer("DEPTHWISE_CONV_2D", [y], settings, "depthwise", (1, 3, 3, 8), 3)
    y = layer("ADD", [y, z], options("Add"), "sum")
    y = layer("MEAN", [y, ints([1, 2])], options("Reducer"), "mean")
    return graph.gives(layer("FULLY_CONNECTED", [y], None, "logits", (4, 8)))


@pytest.mark.parametrize("form", [None, quantized.INT8, quantized.UINT8])
def test_rows_have_the_names_in_the_file_and_no_conversions_remain(tmp_path, form):
    profile = lamina_json("profile", save(convnet(form), tmp_path), "--runs", 1, "--threads", 1)
    rows = {row["name"]: row for row in profile["rows"]}
    assert rows["conv"]["layers"] == ["padded", "conv"]
    assert {"conv", "depthwise", "mean", "logits"} <= rows.keys()
    assert rows.keys() <= {"conv", "depthwise", "sum", "mean", "logits"}
    assert all(row["kernel"].startswith("int8.") == bool(form) for row in rows.values())


def test_a_tensor_inside_keeps_its_name_and_layout():
    model = convnet()
    module = lamina.GraphModule(lamina.build(model.serialize()))
    module.set_input(0, model.main.feeds[0])
    model.main.gives([tensor.name for tensor in model.main.table.tensors].index("conv"))
    expected = litert_runs(model.serialize(), [model.main.feeds])
    assert_agree([[module.debug_get_output("conv")]], expected)


def test_ports_keep_their_order_and_answer_to_both_names_also_when_stored(tmp_path):
    lib = lamina.build(save(two_signatures(), tmp_path), shapes={"a": (2, 3)})
    lib.export_library(tmp_path / "model.lam")
    a, b = floats(2, 3), floats(3)
    for loaded in (lib, lamina.load_module(tmp_path / "model.lam")):
        assert [port.name for port in loaded.inputs] == ["serving_a:0", "serving_b:0"]
        assert [port.name for port in loaded.outputs] == ["Call:1", "Call:0"]
        module = lamina.GraphModule(loaded)
        module.run(**{"a": a, "serving_b:0": b})
        for key in (0, "difference", "Call:1"):
            np.testing.assert_array_equal(module.get_output(key), a - b)


def test_flags_take_the_names_of_the_signature(tmp_path):
    path = save(two_signatures(), tmp_path)
    flags = ["--shape", "a=2x3", "--input", "a=5", "--constant", "b=1", "--outputs", "difference"]
    command("run", path, *flags, "--output-dir", tmp_path / "out")
    [output] = (tmp_path / "out").glob("*.npy")
    np.testing.assert_array_equal(np.load(output), np.full((2, 3), 4))
    assert "'serving_a:0' (or 'a')" in lamina_error("run", path, "--input", "c=1")


def test_another_signature_can_be_chosen(tmp_path):
    path = save(two_signatures(), tmp_path)
    module = lamina.GraphModule(lamina.build(path, signature="square"))
    module.run(x=np.float32([2, 3]))
    assert module.get_output("y").tolist() == [4, 9]
    command(
        "run", path, "--signature", "square", "--input", "x=3", "--output-dir", tmp_path / "out"
    )
    assert np.load(next((tmp_path / "out").glob("*.npy"))).tolist() == [9, 9]
    assert "it has 'serving', 'square'" in lamina_error("run", path, "--signature", "cube")
    assert "only TFLite" in lamina_error("run", "demo:resnet18", "--signature", "square")


def test_a_variable_is_state_that_can_be_read_written_and_reset():
    lib = lamina.build(stateful.running_total().serialize())
    assert (len(lib.inputs), len(lib.outputs), list(lib.states)) == (1, 1, ["total"])
    module = lamina.GraphModule(lib)
    module.set_input(0, np.ones(3, np.float32))
    module.run()
    assert module.get_state("total").tolist() == [3.5] * 3
    module.set_state("total", [1, 2, 3])
    module.run()
    assert module.get_output(0).tolist() == [1, 2, 3]
    module.reset_state()
    module.run()
    assert module.get_output(0).tolist() == [2.5] * 3


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_sequence_runs_through_the_state_with_no_further_flags(tmp_path, lamina_bin, is_remote):
    np.save(tmp_path / "frames.npy", np.ones((3, 3), np.float32))
    agent = f"exec:{lamina_bin.with_name('lamina-agent')} --stdio --cache-dir {tmp_path}/cache"
    flags = ["--input-sequence", tmp_path / "frames.npy", *(["--remote", agent] * is_remote)]
    command(
        "run", save(stateful.running_total(), tmp_path), *flags, "--output-dir", tmp_path / "out"
    )
    [output] = (tmp_path / "out").glob("*.npy")
    assert np.load(output)[:, 0].tolist() == [2.5, 3.5, 4.5]


def test_a_sweep_takes_a_tflite_file(lab):
    save(convnet(), lab.folder)
    (lab.folder / "grid.toml").write_text('models = ["*.tflite"]\n[options]\nthreads = [1]\n')
    [measured] = lamina_json("sweep", lab.folder / "grid.toml")["results"]
    assert measured["status"] == "ok"


def test_all_that_is_unsupported_is_refused_at_once_by_name(tmp_path):
    model = Model()
    x = model.main.op("FlexErf", [floats(3)], None, b"\0", names=["erf"])
    x = model.main.op("NEG", [x])
    x = model.main.op("SKIP_GRAM", [x], names=["grams"])
    variant = Tensor(floats(), fields={"type": schema.TensorType.VARIANT})
    path = save(model.main.gives(model.main.op("ABS", [x], variant, names=["list"])), tmp_path)
    message = lamina_error("profile", path, status=3)
    for line in ("FlexErf: erf", "SKIP_GRAM: grams", "ABS (with a tensor of type variant): list"):
        assert line in message
    assert "FlexErf" in command("inspect", path, status=3).stdout


def test_weights_may_follow_the_tables_and_other_bytes_the_weights():
    model = single("ADD", [floats(4), constant(floats(4))], None, options("Add"))
    expected = litert_runs(model.serialize(), [model.main.feeds])
    stored = model.table.buffers[1].data.tobytes()
    model.table.buffers[1] = schema.BufferT(offset=1001, size=len(stored))  # Not aligned.
    contents = model.serialize().ljust(1001) + stored
    assert_agree(lamina_runs(contents + b"PK\3\4", [model.main.feeds]), expected)
    with pytest.raises(lamina.InvalidError, match="truncated"):
        lamina.build(contents[:-1])


@pytest.mark.parametrize(
    ("table", "field", "value", "message"),
    [
        ("operator", "opcodeIndex", 9, "operator code 9, and has 1"),
        ("operator", "inputs", [0, 77], "tensor 77, and has 3"),
        ("operator", "inputs", [0, 2], "nothing defines"),
        ("operator", "inputs", [0], "cannot have 1 inputs"),
        ("operator", "outputs", [0], "defined twice"),
        ("weights", "buffer", 5, "buffer 5, and has 2"),
        ("weights", "shape", [5], "too few for the shape 5"),
        ("weights", "shape", [-4], "a dimension of -4"),
        ("subgraph", "outputs", [-1], "tensor -1"),
    ],
)
def test_a_damaged_table_is_named(table, field, value, message):
    model = single("ADD", [floats(4), constant(floats(4))], None, options("Add"))
    graph = model.main.table
    tables = {"operator": graph.operators[0], "weights": graph.tensors[1], "subgraph": graph}
    setattr(tables[table], field, value)
    with pytest.raises(lamina.InvalidError, match=message):
        lamina.build(model.serialize())


def test_every_truncation_and_changed_byte_gives_a_program_or_an_error():
    model = Model()
    matrix = model.main.op("DENSIFY", [quantized.sparse(np.eye(4, dtype=np.float32), 2)])
    y = model.main.op(
        "FULLY_CONNECTED", [floats(1, 4), matrix, None], None, options("FullyConnected")
    )
    contents = model.main.gives(y).serialize()
    refusals = 0
    for at in range(len(contents)):
        for damaged in (contents[:at], contents[:at] + b"\xfe" + contents[at + 1 :]):
            try:
                lamina.inspect(damaged, threads=1)
            except lamina.Error:
                refusals += 1
    assert len(contents) < refusals < 2 * len(contents)


def test_files_that_unfold_without_bound_are_refused(tmp_path):
    model = Model()
    settings = options("If", thenSubgraphIndex=0, elseSubgraphIndex=0)
    condition = model.main.add(np.array(True))
    model.main.gives(model.main.op("IF", [condition, condition], result(bool), settings))
    assert "nested more than 32" in lamina_error("profile", save(model, tmp_path))

    huge = quantized.sparse(np.eye(4, dtype=np.float32), 1)
    huge.fields["shape"] = [1 << 20, 1 << 20]
    assert "unfold to more" in lamina_error("profile", save(single("DENSIFY", [huge]), tmp_path))
