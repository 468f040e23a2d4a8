"""`lamina memory`, and TVM's graph and metadata formats."""

import csv
import io
import itertools
import json
import resource

import numpy as np
import pytest

from support import (
    input_flags,
    lamina,
    lamina_error,
    lamina_json,
    node,
    save_convnet,
    save_model,
    value,
)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return save_convnet(tmp_path_factory.mktemp("net") / "net.onnx", size=32)


@pytest.mark.parametrize("threads", [1, 3])
def test_figures_follow_from_the_buffers(net, threads):
    report = lamina_json("memory", net, "--threads", threads)
    buffers = report["buffers"]
    assert report["threads"] == threads
    assert report["io_bytes"] == 4 * (3 * 32 * 32 + 10)
    assert report["arena_bytes"] == max(b["offset_bytes"] + b["size_bytes"] for b in buffers)
    for a, b in itertools.combinations(buffers, 2):
        low, high = sorted((a, b), key=lambda buffer: buffer["offset_bytes"])
        together = a["lower"] < b["upper"] and b["lower"] < a["upper"]
        assert not together or low["offset_bytes"] + low["size_bytes"] <= high["offset_bytes"]

    def alive(step):
        return [b for b in buffers if b["lower"] <= step < b["upper"]]

    kernels = {f["name"]: f for f in report["functions"] if f["kernel"] != "alias"}
    for function in kernels.values():
        assert function["live_bytes"] == sum(b["size_bytes"] for b in alive(function["step"]))
    peak = report["peak"]
    assert peak["live_bytes"] == report["lower_bound_bytes"]
    assert peak["live_bytes"] == max(f["live_bytes"] for f in kernels.values())
    held = {name for b in alive(kernels[peak["layer"]]["step"]) for name in b["tensors"]}
    assert set() < set(peak["tensors"]) <= held


def test_program_is_planned_again_for_other_threads(net, tmp_path):
    lamina("compile", net, "--threads", 1, "-o", tmp_path / "net.lam")
    assert lamina_json("memory", tmp_path / "net.lam") == lamina_json("memory", net, "--threads", 1)
    assert lamina_json("memory", tmp_path / "net.lam", "--threads", 4)["threads"] == 4


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_pooling_past_4_gib_is_counted_without_allocating(tmp_path, op):
    pools = [
        node(op, source, result, result, kernel_shape=[2, 2], strides=[2, 2])
        for source, result in (("x", "half"), ("half", "y"))
    ]
    ports = [value("x", [1, 64, 16384, 16384])], [value("y", None)]
    model = save_model(tmp_path / "m.onnx", pools, *ports)

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    report = lamina_json("memory", model, preexec_fn=limit_memory)
    gib = 1 << 30
    io_bytes = {tuple(f["layers"]): f["io_bytes"] for f in report["functions"]}
    assert (io_bytes["half",], io_bytes["y",]) == ((64 + 16) * gib, (16 + 4) * gib)
    assert report["io_bytes"] == (64 + 4) * gib
    assert "68.0 GiB" in lamina("memory", model, preexec_fn=limit_memory).stdout


def test_every_format_shows_the_plan(net):
    report = lamina_json("memory", net)
    table = lamina("memory", net).stdout
    assert max(map(len, table.splitlines())) <= 120
    assert all(word in table for word in ("peak", "lower bound", "waste"))
    *rows, whole = csv.DictReader(io.StringIO(lamina("memory", net, "--format", "csv").stdout))
    assert [int(row["live_bytes"]) for row in rows] == [
        f["live_bytes"] for f in report["functions"]
    ]
    assert (whole["name"], int(whole["workspace_bytes"])) == ("__main__", report["arena_bytes"])
    assert "<html" in lamina("memory", net, "--format", "html").stdout


def test_unmet_budget_is_a_failed_check(net):
    assert "budget" in lamina_error("memory", net, "--memory-budget", "64", status=1)


def test_model_without_a_plan_is_measured(tmp_path):
    nodes = [node("NonZero", "x", "found", "find"), node("Neg", "found", "y", "negate")]
    model = save_model(
        tmp_path / "m.onnx", nodes, [value("x", ["n"])], [value("y", None, np.int64)]
    )
    flags = input_flags(tmp_path, {"x": (np.arange(1000) < 100).astype(np.float32)})
    report = lamina_json("memory", model, *flags, "--executor", "vm")
    assert report["measured"]
    assert report["io_bytes"] == 1000 * 4 + 100 * 8
    assert report["functions"][1]["io_bytes"] == 2 * 100 * 8
    assert 100 * 8 <= report["peak"]["live_bytes"] <= report["arena_bytes"]
    assert "found" in report["peak"]["tensors"]


def test_graph_json_and_metadata_follow_tvm(net):
    graph = json.loads(lamina("inspect", net, "--graph-json").stdout)
    nodes, starts = graph["nodes"], graph["node_row_ptr"]
    assert graph["arg_nodes"] == [i for i, n in enumerate(nodes) if n["op"] == "null"]
    assert len(starts) == len(nodes) + 1
    for index, call in enumerate(nodes):
        assert all(source < index for source, _, _ in call["inputs"])
        if call["op"] == "tvm_op":
            assert call["attrs"]["num_inputs"] == str(len(call["inputs"]))
            assert call["attrs"]["num_outputs"] == str(starts[index + 1] - starts[index])
    tags = {name: tag for name, (tag, _) in graph["attrs"].items()}
    entries = {name: items for name, (_, items) in graph["attrs"].items()}
    assert tags.items() >= {"shape": "list_shape", "dltype": "list_str"}.items()
    assert {len(items) for items in entries.values()} == {starts[-1]}
    [(head, output, _)] = graph["heads"]
    assert entries["shape"][starts[head] + output] == [1, 10]
    flatten = next(i for i, n in enumerate(nodes) if n["name"] == "flatten")
    assert nodes[flatten]["attrs"]["func_name"] == "__nop"
    storage = entries["storage_id"]
    assert storage[starts[flatten]] == storage[starts[nodes[flatten]["inputs"][0][0]]]

    metadata = json.loads(lamina("inspect", net, "--metadata").stdout)
    assert metadata["version"] == 7
    memory = metadata["modules"]["net"]["memory"]
    assert {sid["storage_id"] for sid in memory["sids"]} == set(storage)
    [main] = memory["functions"]["main"]
    report = lamina_json("memory", net)
    assert main["workspace_size_bytes"] == report["arena_bytes"]
    assert main["constants_size_bytes"] == report["constant_bytes"]
    assert main["inputs"] == {"x": {"dtype": "float32", "size": 4 * 3 * 32 * 32}}
