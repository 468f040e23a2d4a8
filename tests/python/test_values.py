"""Dumps, debug_get_output and `lamina compare`."""

import json
import struct

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import lamina as package
from quantized_twin import save_quantized_twin
from support import (
    assert_close,
    graph,
    input_flags,
    lamina,
    lamina_error,
    lamina_json,
    node,
    oracle,
    random_array,
    run_outputs,
    save_convnet,
    save_model,
    value,
)

IMAGE = {"x": random_array(1, 3, 160, 160)}


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return save_convnet(tmp_path_factory.mktemp("net") / "net.onnx", size=160)


def read_dump(folder):
    index = json.loads((folder / "index.json").read_text())["tensors"]
    return [
        (entry["name"], np.load(folder / entry["file"])) for entry in index if entry["in_model"]
    ]


def scale_weight(model, name, factor, path):
    proto = onnx.load(model)
    [weight] = (tensor for tensor in proto.graph.initializer if tensor.name == name)
    scaled = numpy_helper.to_array(weight) * np.float32(factor)
    weight.CopyFrom(numpy_helper.from_array(np.asarray(scaled), name))
    onnx.save(proto, path)
    return path


@pytest.mark.parametrize("mode", ["--executor=graph", "--executor=vm", "--memory-budget=2MiB"])
def test_dump_holds_onnx_tensors_and_changes_no_bit(net, tmp_path, mode):
    flags = [*input_flags(tmp_path, IMAGE), mode, "--threads", 1]
    if "budget" in mode:
        assert any(f["strip_rows"] for f in lamina_json("memory", net, *flags)["functions"])
    folder = tmp_path / "dump"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    [dumped] = run_outputs(net, tmp_path, *flags, "--dump-root", folder)
    np.testing.assert_array_equal(dumped, run_outputs(net, tmp_path, *flags)[0])
    assert (folder / "notes.txt").read_text() == "mine"

    expected = oracle(net, IMAGE, every_tensor=True)
    tensors = dict(read_dump(folder))
    assert set(tensors) == {"r1", "r2", "c3", "both", "pooled", "mean", "flat", "y"}
    for name, array in tensors.items():
        assert_close(array, expected[name])


def test_dump_files_stay_inside_their_folder(tmp_path):
    names = ["x", "../../escape", "/etc/a", "a", "A", "..", "-rf", "n" * 400, "index.json"]
    pairs = zip(names, names[1:], strict=False)
    nodes = [node("CumSum", [source, "axis"], [result]) for source, result in pairs]
    ports = [value("x", [3])], [value(names[-1], [3])]
    model = save_model(tmp_path / "m.onnx", nodes, *ports, {"axis": 0})
    folder = tmp_path / "deep/er/dump"
    lamina("run", model, "--input", "x=1", "--dump-root", folder)
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path != model]
    assert {path.parent for path in files} == {folder}
    assert len({path.name.lower() for path in files}) == len(names)
    assert [(name, array[1]) for name, array in read_dump(folder)] == [
        (name, step) for step, name in enumerate(names[1:], 2)
    ]


@pytest.mark.filterwarnings("ignore:.*fused away")
def test_onnx_name_never_labels_a_rearranged_tensor(tmp_path):
    """A channel shuffle runs channels-last, where its intermediates have another order."""
    nodes = [
        node("Conv", "x w", "c"),
        node("Reshape", "c groups", "grouped"),
        node("Transpose", "grouped", "swapped", perm=[0, 2, 1, 3, 4]),
        node("Reshape", "swapped whole", "shuffled"),
        node("Conv", "shuffled w", "y"),
    ]
    weights = {"w": random_array(4, 4, 1, 1), "groups": [1, 2, 2, 2, 2], "whole": [1, 4, 2, 2]}
    model = save_model(
        tmp_path / "m.onnx", nodes, [value("x", [1, 4, 2, 2])], [value("y", None)], weights
    )
    inputs = {"x": random_array(1, 4, 2, 2, seed=1)}
    expected = oracle(model, inputs, every_tensor=True)
    module = package.GraphModule(package.build(model), package.cpu(), dump_root=tmp_path / "dump")
    module.run(**inputs)
    for name, array in expected.items():
        assert_close(module.debug_get_output(name), array)
        if (tmp_path / f"dump/{name}.npy").exists():
            assert_close(np.load(tmp_path / f"dump/{name}.npy"), array)
    lamina("compare", model, "--against", model)


def test_dump_holds_each_trip_of_a_loop(tmp_path):
    body = graph(
        [node("Identity", "go", "again"), node("Add", "a a", "doubled", "double")],
        [value("i", [], np.int64), value("go", [], bool), value("a", [1])],
        [value("again", [], bool), value("doubled", [1])],
    )
    loop = node("Loop", ["trips", "", "x"], "y", body=body)
    model = save_model(
        tmp_path / "m.onnx", [loop], [value("x", [1])], [value("y", [1])], {"trips": 3}
    )
    lamina("run", model, "--input", "x=1", "--dump-root", tmp_path / "dump")
    assert [array[0] for name, array in read_dump(tmp_path / "dump") if name == "doubled"] == [
        2,
        4,
        8,
    ]
    for against in ([], ["--against", tmp_path / "dump"]):
        rows = lamina_json("compare", model, "--input", "x=1", *against)["rows"]
        assert "double" in {row["name"] for row in rows}


def read_tvm_params(data):
    position = 0

    def take(layout):
        nonlocal position
        values = struct.unpack_from("<" + layout, data, position)
        position += struct.calcsize("<" + layout)
        return values

    magic, _, count = take("QQQ")
    names = [take(f"{take('Q')[0]}s")[0].decode() for _ in range(count)]
    assert (magic, take("Q")) == (0xF7E58D4F05049CB7, (count,))
    tensors = {}
    for name in names:
        magic, _, device, _, rank, code, bits, lanes = take("QQiiiBBH")
        assert (magic, device, lanes) == (0xDD5E40F096B4A13F, 1, 1)
        *shape, size = take(f"{rank + 1}q")
        tensors[name] = np.frombuffer(take(f"{size}s")[0], f"{'iuf'[code]}{bits // 8}").reshape(
            shape
        )
    assert position == len(data)
    return tensors


def test_tvm_dump_files(net, tmp_path):
    [y] = run_outputs(
        net, tmp_path, *input_flags(tmp_path, IMAGE), "--dump-root", tmp_path, "--tvm-dump"
    )
    folder = tmp_path / "_tvmdbg_device_CPU_0"
    nodes = json.loads((folder / "_tvmdbg_graph_dump.json").read_text())["nodes"]
    tensors = read_tvm_params((folder / "output_tensors.params").read_bytes())
    keys = [f"{n['name']}____topo-index:{i}____output-num:0" for i, n in enumerate(nodes)]
    assert list(tensors) == keys
    assert (nodes[0]["op"], nodes[0]["attrs"]["T"]) == ("param", "type: float32")
    assert "flatten" in nodes[-1]["inputs"]
    np.testing.assert_array_equal(tensors[keys[0]], IMAGE["x"])
    np.testing.assert_array_equal(tensors[keys[-1]], y)
    events = json.loads((folder / "_tvmdbg_execution_trace.json").read_text())["traceEvents"]
    assert [event["ph"] for event in events] == ["B", "E"] * len(nodes)
    assert events[-1]["ts"] > 0


@pytest.mark.filterwarnings("ignore:.*fused away")
def test_debug_get_output_finds_every_tensor_and_layer(net):
    module = package.GraphModule(package.build(net), package.cpu())
    module.set_input("x", IMAGE["x"])
    expected = oracle(net, IMAGE, every_tensor=True)
    for layer in onnx.load(net).graph.node:
        for name in (layer.name, layer.output[0]):
            assert_close(module.debug_get_output(name), expected[layer.output[0]])
    with pytest.warns(match="'c1' was fused away"):
        module.debug_get_output("c1")
    with pytest.raises(Exception, match="no tensor or layer called 'nope'"):
        module.debug_get_output("nope")


@pytest.mark.parametrize("mode", ["--executor=graph", "--executor=vm", "--memory-budget=2MiB"])
def test_tuned_kernels_agree_with_the_reference(net, mode):
    report = lamina_json("compare", net, mode, "--threads", 1)
    assert (report["passed"], report["first_departure"]) == (True, None)
    assert {"conv1", "conv2", "conv3", "pool", "classifier"} <= {
        row["name"] for row in report["rows"]
    }


def test_changed_layer_is_named_and_later_ones_only_inherit(net, tmp_path):
    changed = tmp_path / "changed.lam"
    lamina("compile", scale_weight(net, "w2", 1.1, tmp_path / "changed.onnx"), "-o", changed)
    assert "--against" in lamina_error("compare", changed)
    report = lamina_json("compare", changed, "--against", net, status=1)
    assert [row["name"] for row in report["rows"] if row["departs"]] == ["conv2"]
    last = report["rows"][-1]
    assert last["own_relative_error"] < 1e-5 < 1e-3 < last["inherited_relative_error"]
    lamina("compare", changed, "--against", net, "--tolerance", 0.5)

    lamina("run", net, "--dump-root", tmp_path / "dump")
    assert lamina_json("compare", net, "--against", tmp_path / "dump")["passed"]
    for _ in ("with its index", "as bare files"):
        result = lamina("compare", changed, "--against", tmp_path / "dump", status=1)
        assert "conv2 is the first layer to depart" in result.stderr
        (tmp_path / "dump/index.json").unlink(missing_ok=True)
    (tmp_path / "empty").mkdir()
    assert "no tensor" in lamina_error("compare", net, "--against", tmp_path / "empty")


@pytest.mark.parametrize(("x", "kind"), [(-1, "nan"), (0, "inf")])
def test_first_nonfinite_value_is_found(tmp_path, x, kind):
    nodes = [
        node("CumSum", "x axis", "a", "before"),
        node("Log", "a", "b", "culprit"),
        node("CumSum", "b axis", "y", "after"),
    ]
    model = save_model(
        tmp_path / "m.onnx", nodes, [value("x", [4])], [value("y", [4])], {"axis": 0}
    )
    report = lamina_json("compare", model, "--input", f"x={x}", status=1)
    assert report["first_departure"] is None
    assert report["first_nonfinite"] == {
        "name": "culprit",
        "tensor": "b",
        "value": kind,
        "frame": 0,
    }


@pytest.mark.parametrize("renames_to_relu", [False, True])
def test_bad_quantisation_scale_is_the_one_named(tmp_path, renames_to_relu):
    net = save_convnet(tmp_path / "float.onnx")
    images = random_array(3, 1, 3, 16, 16)
    int8 = save_quantized_twin(net, tmp_path / "int8.onnx", images, renames_to_relu)
    flags = input_flags(tmp_path, {"x": images}, "--input-sequence")

    def own_snr(model):
        report = lamina_json("compare", model, "--against", net, *flags)
        assert report["runs"] == 3
        snr = {row["name"]: row["own_snr_db"] or np.inf for row in report["rows"]}
        return report["noisiest"], snr

    _, healthy = own_snr(int8)
    assert {"conv1", "conv2", "add", "conv3", "classifier"} <= set(healthy)
    assert min(healthy.values()) > 25  # A layer blamed for its ReLU would be near 3 dB.
    for tensor, layer, factor in (("r1", "conv1", 40), ("c3", "conv3", 0.1)):
        noisiest, snr = own_snr(
            scale_weight(int8, f"{tensor}_scale", factor, tmp_path / "bad.onnx")
        )
        assert noisiest == layer
        assert snr.pop(layer) < 20 < min(snr.values())
    lamina("compare", int8, *flags)
