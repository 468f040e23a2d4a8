"""Ranges of shapes, and plans for the VM."""

import json
import shlex
import struct

import numpy as np
import pytest

import lamina as lm
from support import (
    LAMINA,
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
    save_model,
    value,
)

# Under any budget, a run that needs memory outside its plan fails.
ANY_BUDGET = "1GiB"


def ints(*values):
    return np.array(values, np.int64)


def format_version(path):
    return struct.unpack_from("<Q", path.read_bytes(), 8)[0]


def check_planned(model, samples, **options):
    """Each sample runs inside the plan, and agrees with ONNX Runtime."""
    lib = lm.build(model, memory_budget=ANY_BUDGET, threads=1, **options)
    vm = lm.VirtualMachine(lib, lm.cpu())
    for inputs in samples:
        for actual, expected in zip(vm.run(**inputs), oracle(model, inputs).values(), strict=True):
            assert_close(np.asarray(actual), expected)
    report = json.loads(vm.memory().json())
    assert (report["measured"], report["executor"]) == (False, "vm")
    return report


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """Positions come from a table of 48, by way of the input's shape."""
    nodes = [
        node("Shape", "x", "length", start=1, end=2),
        node("Slice", "positions zero length one", "used"),
        node("Add", "x used", "placed"),
        node("MatMul", "placed w", "wide"),
        node("Mul", "wide mask", "masked"),
        node("Softmax", "masked", "y", axis=1),
    ]
    weights = {
        "positions": random_array(1, 48, 8),
        "w": random_array(8, 16),
        "zero": ints(0),
        "one": ints(1),
    }
    inputs = [value("x", ["batch", "length", 8]), value("mask", ["batch", "length", 1])]
    path = tmp_path_factory.mktemp("ranges") / "tagger.onnx"
    return save_model(path, nodes, inputs, [value("y", None)], weights)


def tokens(length, batch=1):
    return {"x": random_array(batch, length, 8), "mask": random_array(batch, length, 1, seed=1)}


@pytest.mark.parametrize(
    "options",
    [
        {"shapes": {"x": ((1, 2), (1, 48), 8)}},
        {"shapes": {"x": (range(1, 3), "1..48", 8)}},
        {"dims": {"batch": (1, 2), "length": (1, 48)}},
    ],
)
def test_one_program_serves_the_range(tagger, options):
    report = check_planned(tagger, [tokens(1), tokens(48, 2), tokens(17)], **options)
    assert report["io_bytes"] == 2 * 48 * (8 + 1 + 16) * 4
    assert report["arena_bytes"] >= 2 * 48 * 8 * 4
    assert [f["name"] for f in report["vm_functions"]] == ["__main__"]


def test_shape_and_dim_mean_the_same(tagger):
    by_shape = lamina_json("memory", tagger, "--shape", "x=1x1..48x8")
    assert by_shape == lamina_json("memory", tagger, "--dim", "batch=1", "--dim", "length=1..48")
    assert not by_shape["measured"]
    fixed = lamina_json("memory", tagger, "--dim", "batch=1", "--dim", "length=48")
    assert fixed == lamina_json("memory", tagger, "--shape", "x=1x48x8")
    assert fixed["executor"] == "graph"
    assert lm.build(tagger, dims={"batch": 1, "length": 48}).executor == "graph"


@pytest.mark.parametrize("remote", [False, True])
def test_saved_program_keeps_its_range(tagger, tmp_path, remote):
    program = tmp_path / "tagger.lam"
    lamina("compile", tagger, "--shape", "x=1x4..32x8", "--total-memory", "1MiB", "-o", program)
    assert format_version(program) == 2
    agent = f"exec:{shlex.quote(f'{LAMINA}-agent')} --stdio --cache-dir {tmp_path}/cache"
    where = ["--remote", agent] if remote else []
    (y,) = run_outputs(program, tmp_path, *input_flags(tmp_path, tokens(9)), *where)
    assert_close(y, oracle(tagger, tokens(9))["y"])
    for length in (3, 33):
        flags = input_flags(tmp_path, tokens(length))
        assert "1x4..32x8" in lamina_error("run", program, *flags, *where)
    profile = lamina_json("profile", program, "--runs", 1, *where)
    assert profile["rows"][-1]["output_shape"] == [1, 32, 16]
    assert profile["total_bytes"] == lamina_json("memory", program, *where)["total_bytes"]


def test_python_refuses_outside_the_range(tagger):
    lib = lm.build(tagger, shapes={"x": (1, (1, 16), 8)})
    with pytest.raises(lm.InvalidError, match=r"'x' has the shape 1x17x8, outside .* 1x1\.\.16x8"):
        lm.VirtualMachine(lib, lm.cpu()).run(**tokens(17))


def test_data_fixes_only_what_has_no_range(tagger, tmp_path):
    flags = ["--dim", "length=1..48", *input_flags(tmp_path, tokens(5, 2))]
    assert lamina_json("memory", tagger, *flags)["io_bytes"] == 2 * 48 * (8 + 1 + 16) * 4
    assert run_outputs(tagger, tmp_path, *flags)[0].shape == (2, 5, 16)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dim", "tokens=1..8"], "'batch', 'length'"),
        (["--dim", "length"], "NAME=LO..HI"),
        (["--dim", "length=9..2"], "smallest first"),
        (["--shape", "x=1x1..x8"], "not a shape"),
        (["--shape", "x=1x4x1..8"], "batch x length x 8"),
        (["--shape", "x=1x1..49x8"], "top of its range"),
        (["--dim", "length=1..8", "--memory-budget", "1MiB"], "?x1..8x8"),
        (["--shape", "x=1x1..8x8", "--executor", "graph"], "static model"),
    ],
)
def test_bad_ranges(tagger, tmp_path, flags, message):
    assert message in lamina_error("compile", tagger, *flags, "-o", tmp_path / "m.lam")


def test_a_size_that_falls_as_the_input_grows(tmp_path):
    nodes = [
        node("Shape", "x", "n"),
        node("Sub", "limit n", "missing"),
        node("ConstantOfShape", "missing", "padding"),
        node("Concat", "x padding", "y", axis=0),
    ]
    ports = [value("x", ["n"])], [value("y", None)]
    model = save_model(tmp_path / "m.onnx", nodes, *ports, {"limit": ints(20000)})
    samples = [{"x": random_array(n)} for n in (1, 777, 20000)]
    assert check_planned(model, samples, dims={"n": (1, 20000)})["arena_bytes"] >= 19999 * 4


def test_dimensions_with_one_name_may_differ(tmp_path):
    nodes = [node("Neg", "a", "p"), node("Abs", "b", "q"), node("Div", "p q", "y")]
    inputs = [value("a", ["n", 1]), value("b", [1, "n"])]
    model = save_model(tmp_path / "m.onnx", nodes, inputs, [value("y", None)])
    sizes = [(1, 9), (9, 1), (9, 9)]
    samples = [{"a": random_array(a, 1), "b": random_array(1, b)} for a, b in sizes]
    check_planned(model, samples, dims={"n": (1, 9)})


def save_detector(path):
    nodes = [
        node("Conv", "image w1", "c1", pads=[1] * 4),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 w2", "c2", pads=[1] * 4, strides=[4, 4]),
        node("Reshape", "c2 by_anchor", "raw"),
        node("Split", "raw parts", "corners logits", axis=1),
        node("Transpose", "corners", "boxes", perm=[0, 2, 1]),
        node("Sigmoid", "logits", "scores"),
        node("NonMaxSuppression", "boxes scores most overlap least", "kept"),
        node("Gather", "kept two", "anchors", axis=1),
        node("Gather", "boxes anchors", "found", axis=1),
    ]
    weights = {
        "w1": random_array(16, 3, 3, 3) / 4,
        "w2": random_array(6, 16, 3, 3) / 8,
        "by_anchor": ints(1, 6, -1),
        "parts": ints(4, 2),
        "most": ints(20),
        "overlap": np.float32([0.5]),
        "least": np.float32([0.6]),
        "two": np.int64(2),
    }
    inputs = [value("image", [1, 3, 48, 48])]
    return save_model(path, nodes, inputs, [value("found", None)], weights)


def test_detector_has_a_plan_and_meets_a_budget(tmp_path):
    model = save_detector(tmp_path / "detector.onnx")
    images = [{"image": random_array(1, 3, 48, 48) * scale} for scale in (0, 0.2, 3)]
    report = check_planned(model, images)
    assert report["io_bytes"] == (3 * 48 * 48 + 2 * 20 * 4) * 4

    refusal = lamina_error("memory", model, "--threads", 1, "--memory-budget", 64, status=1)
    smallest = int(refusal.split("smallest arena found")[1].split("(")[1].split()[0])
    flags = ["--threads", 1, "--memory-budget", smallest]
    plain, small = tmp_path / "plain.lam", tmp_path / "small.lam"
    lamina("compile", model, "-o", plain)
    lamina("compile", model, *flags, "-o", small)
    assert [format_version(plain), format_version(small)] == [1, 2]
    # No kernel's choice could do that: the first layer's output alone is larger.
    assert lamina_json("memory", small)["arena_bytes"] <= smallest < 16 * 48 * 48 * 4 / 2

    data = input_flags(tmp_path, images[2])
    (found,) = run_outputs(small, tmp_path, *data, "--dump-root", tmp_path / "dump")
    assert_close(found, oracle(model, images[2])["found"])
    lamina("compare", model, *flags, *data, "--tolerance", 1e-4)
    profile = lamina_json("profile", small, *data, "--runs", 2)
    assert profile["arena_bytes"] <= smallest
    assert max(row["calls"] for row in profile["rows"]) == 1
    assert "--threads 1" in lamina_error("run", small, "--threads", 4, status=1)


@pytest.mark.parametrize(
    "nodes",
    [
        [node("NonZero", "positive", "at"), node("Gather", "x at", "some")],
        [node("Compress", "x positive", "some")],
        [node("Round", "x", "whole"), node("Unique", "whole", "some")],
        [node("TopK", "x count", "some places")],
        [node("Slice", "x zero count", "some")],
    ],
    ids=lambda nodes: nodes[-1].op_type,
)
def test_sizes_from_data_take_their_bounds(tmp_path, nodes):
    counting = [
        node("Greater", "x nothing", "positive"),
        node("Cast", "positive", "ones", to=7),
        node("ReduceSum", "ones", "count"),
    ]
    nodes = [*counting, *nodes, node("Concat", "some some", "y", axis=0)]
    weights = {"nothing": np.float32(0), "zero": ints(0)}
    model = save_model(tmp_path / "m.onnx", nodes, [value("x", [96])], [value("y", None)], weights)
    samples = [np.arange(96, dtype=np.float32) + shift for shift in (1, -40, -100)]
    assert check_planned(model, [{"x": x} for x in samples])["io_bytes"] == 3 * 96 * 4


def loop_body(nodes, carried, results):
    inputs = [value("i", [], np.int64), value("go", [], np.bool_), *carried]
    return graph(nodes, inputs, [value("again", [], np.bool_), *results], name="body")


def test_branches_and_swapped_state_run_in_the_arena(tmp_path):
    add = graph([node("Add", "a b", "sum")], [], [value("sum", None)], name="add")
    keep = graph([node("Identity", "a", "same")], [], [value("same", None)], name="keep")
    nodes = [
        node("Identity", "go", "again"),
        node("Less", "i few", "early"),
        node("If", "early", "next", then_branch=add, else_branch=keep),
        node("Identity", "b", "last"),
    ]
    state = [value("a", ["n"]), value("b", ["n"])]
    body = loop_body(nodes, state, [value("last", None), value("next", None)])
    nodes = [node("Neg", "x", "start"), node("Loop", ["trips", "", "start", "x"], "p q", body=body)]
    inputs = [value("x", ["n"]), value("trips", [], np.int64)]
    outputs = [value("p", None), value("q", None)]
    model = save_model(tmp_path / "m.onnx", nodes, inputs, outputs, {"few": np.int64(5)})
    samples = [{"x": random_array(n), "trips": np.array(t)} for n, t in [(9, 0), (1, 3), (40, 8)]]
    report = check_planned(model, samples, dims={"n": (1, 40)})
    assert len(report["vm_functions"]) == 4


def save_growing_loop(path, trips):
    """Each trip appends x to its state, and stacks the sum so far."""
    nodes = [
        node("Identity", "go", "again"),
        node("Concat", "so_far x", "longer", axis=0),
        node("ReduceSum", "longer", "sum"),
    ]
    body = loop_body(nodes, [value("so_far", [None])], [value("longer", None), value("sum", None)])
    nodes = [
        node("Size", "x", "size"),
        node("Loop", [trips, "", "x"], "all sums", "grow", body=body),
    ]
    inputs = [value("x", ["n"]), value("asked", [], np.int64)]
    return save_model(path, nodes, inputs, [value("all", None), value("sums", None)])


def test_a_loop_that_grows_is_planned_if_its_trips_are_counted(tmp_path):
    model = save_growing_loop(tmp_path / "m.onnx", "size")
    samples = [{"x": random_array(n), "asked": np.array(0)} for n in (1, 12, 5)]
    check_planned(model, samples, dims={"n": (1, 12)})


def test_only_what_has_no_bound_is_measured(tmp_path):
    model = save_growing_loop(tmp_path / "m.onnx", "asked")
    flags = ["--dim", "n=1..12", "--input", "asked=3"]
    assert lamina_json("memory", model, *flags)["measured"]
    message = lamina_error("memory", model, *flags, "--memory-budget", "1MiB")
    assert "'grow'" in message and "no limit" in message
