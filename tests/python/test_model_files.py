"""Untidy ONNX files give the results of their clean twins, and broken ones a clear error."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from checking import check_model
from support import (
    graph,
    lamina,
    lamina_error,
    lamina_json,
    node,
    random_array,
    run_outputs,
    save_convnet,
    save_model,
    value,
)

IMAGE = {"x": random_array(1, 3, 16, 16)}


def reverse_nodes(model):
    model.graph.node.reverse()


def clear_names(model):
    for each in model.graph.node:
        each.name = ""


def share_one_name(model):
    for each in model.graph.node:
        each.name = "layer"


def list_weights_as_inputs(model):
    model.graph.input.extend(value(w.name, list(w.dims)) for w in model.graph.initializer)


def add_unused_input_and_weight(model):
    model.graph.input.append(value("spare", [2]))
    model.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"a"]))


def add_stale_value_info(model):
    model.graph.value_info.extend([value("c1", [7], np.int8), value("gone", [1])])
    model.graph.output[0].CopyFrom(value("y", [5, 5]))


def write_dimensions_loosely(model):
    model.graph.input[0].CopyFrom(value("x", [-1, "channels", None, None]))


def omit_the_input_shape(model):
    model.graph.input[0].CopyFrom(value("x", None))


def name_optional_inputs_blank(model):
    model.graph.node[2].input.append("")
    model.graph.node[7].output.append("")


def stamp_newer_and_import_more(model):
    model.ir_version = 99
    model.opset_import.append(helper.make_opsetid("com.example", 3))


def spell_the_domain(model):
    model.opset_import[0].domain = "ai.onnx"
    for each in model.graph.node:
        each.domain = "ai.onnx"


def use_typed_fields(model):
    for weight in model.graph.initializer:
        values = numpy_helper.to_array(weight)
        weight.CopyFrom(helper.make_tensor(weight.name, weight.data_type, values.shape, values))


def shift_the_weights_by_a_byte(model):
    model.graph.name += "x"


@pytest.mark.parametrize(
    "untidy",
    [
        reverse_nodes,
        clear_names,
        share_one_name,
        list_weights_as_inputs,
        add_unused_input_and_weight,
        add_stale_value_info,
        write_dimensions_loosely,
        omit_the_input_shape,
        name_optional_inputs_blank,
        stamp_newer_and_import_more,
        spell_the_domain,
        use_typed_fields,
        shift_the_weights_by_a_byte,
    ],
)
def test_an_untidy_file_is_like_its_clean_twin(tmp_path, untidy):
    clean = save_convnet(tmp_path / "clean.onnx")
    model = onnx.load(clean)
    untidy(model)
    onnx.save(model, tmp_path / "untidy é.onnx")
    check_model(tmp_path / "untidy é.onnx", tmp_path, IMAGE, like=clean)


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_outputs_may_be_inputs_constants_or_listed_twice(tmp_path, executor):
    outputs = [value(name, None) for name in ["y", "x", "w", "y"]]
    weights = {"w": np.float32([5, 6])}
    path = save_model(
        tmp_path / "m.onnx", [node("Neg", "x", "y")], [value("x", [])], outputs, weights
    )
    results = run_outputs(path, tmp_path, "--input", "x=2", "--executor", executor)
    assert [result.tolist() for result in results] == [-2, 2, [5, 6], -2]


def test_two_dimensions_with_one_name_may_differ(tmp_path):
    inputs = [value("a", ["n"]), value("b", ["n"])]
    path = save_model(
        tmp_path / "m.onnx", [node("Concat", "a b", "y", axis=0)], inputs, [value("y", None)]
    )
    for executor in ["graph", "vm"]:
        arrays = {"a": random_array(2), "b": random_array(5)}
        check_model(path, tmp_path, arrays, "--executor", executor)


def test_ids_use_a_path_only_where_needed(tmp_path):
    def branch(op, extra):
        nodes = [node("Sin", "x", "t"), node(op, "t", extra)]
        return graph(nodes, [], [value(extra, None)])

    nodes = [
        node(
            "If", "c", "y", "choose", then_branch=branch("Cos", "u"), else_branch=branch("Tan", "v")
        )
    ]
    inputs = [value("c", [], bool), value("x", [2])]
    path = save_model(tmp_path / "m.onnx", nodes, inputs, [value("y", None)])
    rows = lamina_json("profile", path, "--runs", 1, "--input", "c=1")["rows"]
    assert sorted(layer for row in rows for layer in row["layers"]) == [
        "Cos:u",
        "Tan:v",
        "choose",
        "choose/else/Sin:t",
        "choose/then/Sin:t",
    ]


def save_with_external_data(folder, location="weights.bin"):
    """Returns the model and its clean twin. The data is in `folder`/weights.bin."""
    folder.mkdir(parents=True)
    clean = save_convnet(folder / "clean.onnx")
    model = onnx.load(clean)
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    for weight in model.graph.initializer:
        weight.external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return path, clean


def test_external_data_is_found_from_any_directory(tmp_path):
    path, clean = save_with_external_data(tmp_path / "my models")
    check_model(path, tmp_path, IMAGE, like=clean)
    lamina("run", "model.onnx", cwd=path.parent)


def test_external_data_in_the_hugging_face_cache(tmp_path):
    path, clean = save_with_external_data(tmp_path / "blobs")
    snapshot = tmp_path / "snapshots/1234/onnx"
    snapshot.mkdir(parents=True)
    for name, digest in [("model.onnx", "aa"), ("weights.bin", "bb")]:
        (path.parent / name).rename(path.parent / digest)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    check_model(snapshot / "model.onnx", tmp_path, IMAGE, like=clean)


@pytest.mark.parametrize(
    "location", ["../secret.bin", "{}/secret.bin", "link.bin", "up/secret.bin"]
)
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    path, _ = save_with_external_data(tmp_path / "model", location.format(tmp_path))
    (path.parent / "weights.bin").rename(tmp_path / "secret.bin")
    (path.parent / "link.bin").symlink_to("../secret.bin")
    (path.parent / "up").symlink_to("..")
    assert "is refused" in lamina_error("run", path)


def test_missing_or_short_external_data_is_named(tmp_path):
    path, _ = save_with_external_data(tmp_path / "model")
    (path.parent / "weights.bin").write_bytes(b"short")
    assert "'weights.bin' is truncated" in lamina_error("run", path)
    (path.parent / "weights.bin").unlink()
    assert "weights.bin is missing" in lamina_error("run", path)


def test_weights_past_two_gigabytes(tmp_path):
    rows, width = 600_000, 1024
    with open(tmp_path / "table.bin", "wb") as sparse_file:
        sparse_file.seek((rows - 1) * width * 4)
        sparse_file.write(np.arange(width, dtype=np.float32).tobytes())
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[rows, width])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    ports = [value("row", [], np.int64)], [value("y", None)]
    model = onnx.load(save_model(tmp_path / "m.onnx", [node("Gather", "table row", "y")], *ports))
    model.graph.initializer.append(table)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (result,) = run_outputs(tmp_path / "m.onnx", tmp_path, "--input", f"row={rows - 1}")
    assert result.tolist() == list(range(width))


def torch_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("contents", "named_as"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS"),
        (b"\xef\xbb\xbf\n\n<!DOCTYPE html><html>", "a web page"),
        (b"GGUF\x03\0\0\0", "GGUF model, which holds weights but no graph"),
        (b"\n\x1d\n\x01x\x12\x0bPlaceholder*\x0b\n\x05dtype\x12\x020\x01", "TensorFlow graph"),
        (torch_archive(), "PyTorch"),
        ((0xF7E58D4F05049CB7).to_bytes(8, "little") + bytes(24), "TVM"),
        (b'{"nodes": [], "arg_nodes": []}', "TVM"),
        (b"just some text\n", "not ONNX"),
    ],
)
def test_other_files_are_named_as_what_they_are(tmp_path, contents, named_as):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert named_as in lamina_error("profile", tmp_path / "model.onnx")


def test_a_truncated_model_is_said_to_be(tmp_path):
    whole = save_convnet(tmp_path / "m.onnx").read_bytes()
    for size in [2, 100, len(whole) // 2, len(whole) - 6, len(whole) - 1]:
        (tmp_path / "m.onnx").write_bytes(whole[:size])
        assert "truncated" in lamina_error("run", tmp_path / "m.onnx")


def test_all_unsupported_operators_are_listed_by_node(tmp_path):
    nodes = [
        node("Frob", "x", "a", "one"),
        node("Frob", "a", "b"),
        node("Twiddle", "b", "y", "last"),
    ]
    path = save_model(tmp_path / "m.onnx", nodes, [value("x", [1])], [value("y", [1])])
    message = lamina_error("run", path, status=3)
    assert "Frob: one, Frob:b" in message
    assert "Twiddle: last" in message


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("Add", "x b", "y"), node("Neg", "y", "b")], "cycle"),
        ([node("Neg", "ghost", "y")], "nothing defines the tensor 'ghost'"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "'y' is defined twice"),
        ([node("Transpose", "x", "y", "swap", perm=[0, 0])], "node 'swap' (Transpose)"),
    ],
)
def test_an_invalid_graph_names_the_fault(tmp_path, nodes, cause):
    path = save_model(tmp_path / "m.onnx", nodes, [value("x", [1, 2])], [value("y", None)])
    assert cause in lamina_error("run", path)


def test_a_tiny_file_cannot_make_the_compiler_allocate(tmp_path):
    nodes = [node("ConstantOfShape", "dims", "huge"), node("ReduceSum", "huge", "y")]
    weights = {"dims": np.int64([1 << 20, 1 << 20])}
    path = save_model(tmp_path / "m.onnx", nodes, [], [value("y", None)], weights)
    assert lamina_json("memory", path)["arena_bytes"] >= 4 << 40
    assert "this machine has" in lamina_error("run", path)


def save_tied_layers(path, count, width, layer, rows=2):
    """A chain of `layer(index, source, target)`, which all use the weights "w"."""
    names = ["x", *(f"t{index}" for index in range(count - 1)), "y"]
    nodes = [each for index in range(count) for each in layer(index, *names[index : index + 2])]
    weights = {"w": random_array(width, width) / width**0.5}
    weights |= {f"v{index}": random_array(width, seed=index) for index in range(count)}
    return save_model(path, nodes, [value("x", [rows, width])], [value("y", None)], weights)


def product_then(op):
    return lambda index, source, target: [
        node("MatMul", f"{source} w", f"p{index}"),
        node(op, f"p{index} v{index}", target),
    ]


def test_tied_weights_are_stored_once_whatever_their_biases(tmp_path):
    path = save_tied_layers(tmp_path / "m.onnx", 5, 64, product_then("Add"))
    assert lamina_json("memory", path)["constant_bytes"] == (64 * 64 + 5 * 64) * 4
    check_model(path, tmp_path, {"x": random_array(2, 64)})


def test_tied_weights_cannot_be_copied_without_bound(tmp_path):
    scaled = save_tied_layers(tmp_path / "scaled.onnx", 500, 512, product_then("Mul"))
    assert lamina_json("memory", scaled)["constant_bytes"] < 3 << 20

    def distinct(index, source, target):
        return [node("Gemm", f"{source} w", target, alpha=1.0 + index)]

    packed = save_tied_layers(tmp_path / "packed.onnx", 500, 512, distinct)
    assert lamina_json("memory", packed)["constant_bytes"] == 1 << 20
    lavish = lamina_json("memory", packed, "--total-memory", "8GiB")
    assert lavish["constant_bytes"] == 1 << 20

    # Each copy of a small weight is too small to count against its time.
    small = save_tied_layers(tmp_path / "small.onnx", 5000, 128, distinct)
    assert "MiB when packed" in lamina_error("memory", small)

    def scaled_bias(index, source, target):
        return [node("Gemm", f"{source} w w", target, beta=2.0 + index)]

    derived = save_tied_layers(tmp_path / "derived.onnx", 500, 512, scaled_bias, rows=512)
    assert "derived from the weights" in lamina_error("memory", derived)


@pytest.mark.parametrize(
    ("callee", "cause"), [(lambda n: n + 1, "unfold"), (lambda n: n, "itself")]
)
def test_functions_cannot_unfold_without_end(tmp_path, callee, cause):
    def call(level, source, target):
        return helper.make_node(f"f{level}", [source], [target], domain="local")

    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    bodies = [[call(callee(n), "x", "t"), call(callee(n), "t", "y")] for n in range(30)]
    functions = [
        helper.make_function("local", f"f{n}", ["x"], ["y"], body, opsets)
        for n, body in enumerate([*bodies, [node("Neg", "x", "y")]])
    ]
    main = graph([call(0, "x", "y")], [value("x", [1])], [value("y", [1])])
    onnx.save(
        helper.make_model(main, opset_imports=opsets, functions=functions), tmp_path / "m.onnx"
    )
    assert cause in lamina_error("run", tmp_path / "m.onnx")
