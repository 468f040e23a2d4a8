"""`lamina profile` and `lamina bench`: what adds up, what is counted, and the text formats."""

import csv
import io
import json

import numpy as np
import onnx
import pytest

from profiled_models import (
    HOSTILE_NAMES,
    branch,
    choice,
    profile_json,
    profile_text,
    save_if_in_loop,
    save_nested_net,
    save_products,
)
from support import lamina, node, random_array, save_model, value


@pytest.fixture(scope="module")
def convnet(tmp_path_factory):
    return save_nested_net(tmp_path_factory.mktemp("profile") / "convnet.onnx")


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    return save_if_in_loop(tmp_path_factory.mktemp("profile") / "loop.onnx")


def assert_adds_up(report):
    rows_us = sum(row["time_us"] for row in report["rows"])
    assert report["overhead_us"] > 0
    assert rows_us + report["overhead_us"] == pytest.approx(report["total_us"], rel=1e-9)


def row_named(report, name):
    (row,) = [row for row in report["rows"] if row["name"] == name]
    return row


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize(
    "view", ["--by=kernel", "--by=op", "--by=module", "--by=function", "--top=2"]
)
def test_every_layer_appears_once_and_rows_add_up(convnet, executor, view):
    report = profile_json(convnet, "--executor", executor, view)
    listed = [layer for row in report["rows"] for layer in row["layers"]]
    listed += [layer["name"] for layer in report["removed_layers"]]
    assert sorted(listed) == sorted(node.name for node in onnx.load(convnet).graph.node)
    assert (report["schema"], report["executor"], report["runs"]) == (1, executor, 5)
    assert_adds_up(report)


def test_rows_describe_the_users_layers(convnet):
    report = profile_json(convnet)
    row = row_named(report, "/net/body/Conv")
    assert (row["op"], row["output_shape"], row["calls"]) == ("Conv", [1, 64, 16, 16], 1)
    assert row["flops"] == pytest.approx(2 * 64 * 32 * 16 * 16, rel=0.02)
    assert row["io_bytes"] == 4 * (32 + 64) * 16 * 16
    assert row["min_us"] <= row["median_us"] <= row["p90_us"] <= row["max_us"]
    assert report["peak_bytes"] == max(row["live_bytes"] for row in report["rows"])
    modules = profile_json(convnet, "--by", "module")["rows"]
    assert [row["name"] for row in modules] == ["stem", "body", "head"]


@pytest.mark.parametrize(
    ("op", "attributes", "flops"),
    [
        # Windows of 5 on an axis of 2 have 2 + 2 taps inside it, and on one of 6 they have 24.
        ("Conv", {"group": 8}, 2 * 8 * 4 * 24),
        ("MaxPool", {}, 8 * 4 * 24),
        ("AveragePool", {}, 8 * 4 * 24),
        ("ConvTranspose", {"group": 8}, 2 * 8 * 4 * 6 * 5),
    ],
)
def test_padding_that_a_kernel_skips_is_not_counted(tmp_path, op, attributes, flops):
    weights = {"w": random_array(8, 1, 5, 5)} if "Conv" in op else {}
    inputs = " ".join(["x", *weights])
    layer = node(op, inputs, "y", "layer", kernel_shape=[5, 5], pads=[2] * 4, **attributes)
    ports = [value("x", [1, 8, 2, 6])], [value("y", None)]
    model = save_model(tmp_path / "m.onnx", [layer], *ports, weights)
    assert row_named(profile_json(model), "layer")["flops"] == flops


def test_strips_are_summed_into_their_rows(tmp_path):
    convnet = save_nested_net(tmp_path / "net.onnx", size=64)
    whole = profile_json(convnet)
    budget = 4 * 32 * 64 * 64  # The first convolution's output alone.
    strips = profile_json(convnet, "--memory-budget", budget)
    assert len(strips["timeline"]) > len(strips["rows"])
    assert [(r["name"], r["calls"], r["flops"]) for r in strips["rows"]] == [
        (r["name"], 1, r["flops"]) for r in whole["rows"]
    ]
    assert_adds_up(strips)


def test_counts_inside_a_loop_are_exact(loop):
    report = profile_json(loop)
    expected = {"loop": 1, "outer_if": 100, "early": 30, "inner_if": 70, "late": 70, "never": 0}
    assert {name: row_named(report, name)["calls"] for name in expected} == expected
    assert_adds_up(report)
    assert "never" not in profile_text(loop)


def test_a_function_is_timed_until_it_returns(loop):
    report = profile_json(loop, "--by", "function")
    assert sorted(row["calls"] for row in report["rows"]) == [0, 1, 30, 70, 70, 100]
    main, *others = report["rows"]
    (body,) = [row for row in others if row["calls"] == 100]
    assert body["inclusive_us"] == pytest.approx(sum(row["time_us"] for row in others), rel=1e-4)
    assert main["inclusive_us"] == pytest.approx(main["time_us"] + body["inclusive_us"], rel=1e-4)
    assert_adds_up(report)


def test_instructions_are_counted_and_add_up(loop, convnet):
    report = profile_json(loop, "--by", "instruction")
    expected = {"branch": 170, "call": 270, "return": 271, "loop_test": 101}
    assert {name: row_named(report, name)["calls"] for name in expected} == expected
    assert_adds_up(report)
    assert profile_json(convnet, "--by", "instruction")["executor"] == "vm"


def test_a_stream_advances_and_carries_its_state(tmp_path):
    nodes = [
        node("Add", "x state", "sum"),
        node("Greater", "sum limit", "over"),
        choice("y", "over", branch("Cos", "sum", "Cos"), branch("Sin", "sum", "Sin")),
    ]
    x, state, y, total = (value(name, [1]) for name in ("x", "state", "y", "sum"))
    limit = {"limit": np.float32([25])}
    model = save_model(tmp_path / "sum.onnx", nodes, [x, state], [y, total], limit)
    np.save(tmp_path / "x.npy", np.arange(10, dtype=np.float32)[:, None])
    options = ["--input-sequence", f"x={tmp_path / 'x.npy'}", "--carry", "sum=state"]
    report = profile_json(model, *options, "--input", "state=0", runs=20)
    assert row_named(report, "Cos")["calls"] == 0.3  # The sums 28, 36 and 45.


def test_isolated_rows_are_the_same_kernels(convnet, loop):
    for model in (convnet, loop):
        in_place, alone = (profile_json(model, *flag) for flag in ([], ["--isolated"]))
        assert alone["isolated"]
        assert [(r["name"], r["calls"], r["time_us"] > 0) for r in alone["rows"]] == [
            (r["name"], r["calls"], r["calls"] > 0) for r in in_place["rows"]
        ]


def test_a_missing_counter_is_not_zero(convnet):
    row = row_named(profile_json(convnet, "--counters"), "/net/body/Conv")
    for name in ("cycles", "instructions"):
        assert row["counters"][name] == "unavailable" or row["counters"][name] > 1000
    assert {"cache_misses", "page_faults", "context_switches"} < set(row["counters"])


def test_bench_statistics_are_those_of_its_samples(convnet):
    def bench(*options):
        command = ["bench", convnet, "--format", "json", "--repeat", 4, "--number", 3, *options]
        return json.loads(lamina(*command).stdout)

    report = bench("--end-to-end")
    assert (len(report["samples_us"]), report["number"]) == (4, 3)
    for name in ("median", "mean", "min", "max", "std"):
        assert report[f"{name}_us"] == pytest.approx(getattr(np, name)(report["samples_us"]))
    paced = bench("--period-ms", 0.0001)
    assert (len(paced["samples_us"]), paced["missed_deadlines"]) == (12, 12)
    assert paced["p99_us"] == pytest.approx(np.percentile(paced["samples_us"], 99))


def test_the_table_fits_and_marks_the_peak(convnet, tmp_path):
    lines = profile_text(convnet).splitlines()
    for title in ("Layer", "Time", "Share", "Output", "Kernel", "Workspace", "Live"):
        assert title in lines[2]
    assert lines[4].startswith("stem/conv/Conv +1 ")
    assert sum(line.endswith("◀") for line in lines) == 1
    end = lines.index("", 2)
    assert [line.split()[0] for line in lines[end - 2 : end]] == ["Overhead", "Total"]

    names = [f"{'long' * 60}{i}" for i in range(3)] + HOSTILE_NAMES
    text = profile_text(save_products(tmp_path / "names.onnx", names))
    assert "\x1b" not in text and "\\x1b[2J\\x0awipe" in text
    assert max(len(line) for line in text.splitlines() + lines) <= 120


def test_names_stay_text_in_csv_and_json(tmp_path):
    model = save_products(tmp_path / "names.onnx", [*HOSTILE_NAMES, "broken??"])
    model.write_bytes(model.read_bytes().replace(b"broken??", b"broken\xff\xc3"))
    rows = profile_json(model)["rows"]
    assert [row["name"] for row in rows] == [*HOSTILE_NAMES, "broken\ufffd\ufffd"]
    rows = list(csv.DictReader(io.StringIO(profile_text(model, "--format", "csv"))))
    assert rows[1]["name"] == rows[1]["layers"] == "'" + HOSTILE_NAMES[1]
    assert [row["output_shape"] for row in rows] == ["8x8"] * 5


def test_the_trace_nests_calls_and_counts_live_bytes(loop):
    events = json.loads(profile_text(loop, "--format", "trace"))["traceEvents"]
    open_until, depths = [], {}
    for event in (event for event in events if event["ph"] == "X"):
        start, end = round(event["ts"] * 1e3), round((event["ts"] + event["dur"]) * 1e3)
        open_until = [until for until in open_until if until > start]
        assert all(end <= until for until in open_until)
        depths.setdefault(event["name"], []).append(len(open_until))
        open_until.append(end)
    assert depths["early"] == [3] * 30
    assert depths["late"] == [4] * 70
    live = [event["args"]["bytes"] for event in events if event["ph"] == "C"]
    # The carried tensor lies among the outputs, so one trip's result is the largest in the arena.
    assert 64 * 4 <= max(live) < 2 * 64 * 4 and live[-1] == 0
