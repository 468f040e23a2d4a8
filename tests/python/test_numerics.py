"""The rules of docs/numerics.md: right values at the edges, and fast kernels everywhere else."""

import json

import numpy as np
import pytest

import lamina
from differential.judge import run
from differential.sample import INF, NAN, Sample
from support import graph, lamina_error, lamina_json, node, run_outputs, value
from support import lamina as command

SAME = {"pads": [1] * 4}


@pytest.fixture(params=["graph", "vm"])
def s(request):
    sample = Sample(0)
    sample.executor = request.param
    return sample


def options(s):
    shapes = {name: x.shape for name, x in s.inputs.items() if s.executor == "graph"}
    return {"shapes": shapes, "executor": s.executor}


def result(s, y, threads=1, **more):
    s.outputs = [y]
    return run(lamina.build(s.model(), **options(s), **more), s.inputs, threads)[0]


def inspection(s, y, **more):
    s.outputs = [y]
    return json.loads(lamina.inspect(s.model(), **options(s), **more).json())


def uses(report, kernel):
    return any(row["kernel"].startswith(kernel) for row in report["kernels"])


def reasons(report):
    return {entry["rewrite"]: entry["reason"] for entry in report["declined"]}


def format_of(s, y, folder, **more):
    s.outputs = [y]
    lamina.build(s.model(), **options(s), **more).export_library(folder / "m.lam")
    return (folder / "m.lam").read_bytes()[8]


def trained_conv(s, x):
    return s.add("Conv", x, s.noise(32, 32, 3, 3, scale=0.1), s.noise(32), **SAME)


def test_a_partial_convolution_finds_its_holes(s):
    mask = np.ones((1, 32, 16, 16), np.float32)
    mask[..., 3:10, 5:11] = 0
    y = s.add("Equal", s.add("Conv", s.input(mask), np.ones((32, 32, 3, 3)), **SAME), 0)
    holes = np.zeros(mask.shape, bool)
    holes[..., 4:9, 6:10] = True
    np.testing.assert_array_equal(result(s, y), holes)
    [(rewrite, reason)] = reasons(inspection(s, y)).items()
    assert rewrite.startswith("use conv.winograd") and reason.startswith("Equal 'Equal:t1' reads")


@pytest.mark.parametrize("magnifier", ["quotient", "ratio", "unit length", "layer norm", "gain"])
def test_a_sum_of_zeros_stays_zero_where_it_is_magnified(s, magnifier):
    mask = np.ones((1, 32, 16, 16), np.float32)
    mask[..., 3:10, 5:11] = 0
    x = s.input(s.noise(*mask.shape) * mask)
    sums = s.add("Conv", x, s.noise(32, 32, 3, 3, scale=0.1), **SAME)

    def count():
        return s.add("Add", s.add("Conv", s.input(mask), np.ones((32, 32, 3, 3)), **SAME), 1e-8)

    def length():
        return s.add("Max", s.add("ReduceL2", sums, s.ints(1)), 1e-12)

    def layer_norm():
        pixels = s.add("Transpose", sums, perm=[0, 2, 3, 1])
        normal = s.add("LayerNormalization", pixels, s.noise(32), epsilon=1e-12)
        return s.add("Transpose", normal, perm=[0, 3, 1, 2])

    y = {
        "quotient": lambda: s.add("Div", sums, count()),
        "ratio": lambda: s.add("Mul", sums, s.add("Div", 288.0, count())),
        "unit length": lambda: s.add("Div", sums, length()),
        "layer norm": layer_norm,
        "gain": lambda: s.add("Clip", s.add("Mul", sums, 1e8), 0.0, 1.0),
    }[magnifier]()
    actual = result(s, y)
    assert not actual[..., 4:9, 6:10].any() and actual[..., 0, 0].any()


def test_results_as_small_as_denormal_weights_are_kept(s):
    x, weights = s.noise(4, 16), s.noise(16, 8, scale=1e-40)
    expected = x.astype(np.float64) @ weights.astype(np.float64)
    actual = result(s, s.add("MatMul", s.input(x), weights))
    np.testing.assert_allclose(actual, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("special", [INF, NAN, 3e38])
def test_winograd_keeps_a_special_value_in_its_window(s, special):
    x = np.zeros((1, 32, 16, 16), np.float32)
    x[0, 3, 6, 9] = special
    weights = s.integers(-1, 1, 32, 32, 3, 3) / 2
    y = s.add("Conv", s.input(x), weights, **SAME)
    expected = np.zeros_like(x)
    with np.errstate(invalid="ignore"):
        expected[0, :, 5:8, 8:11] = weights[:, 3, ::-1, ::-1] * np.float32(special)
    assert uses(inspection(s, y), "conv.winograd")
    np.testing.assert_allclose(result(s, y, threads=2), expected, rtol=1e-5)


@pytest.mark.parametrize("fill", [-1e9, 3e5])
def test_a_large_fill_does_not_blur_its_neighbours(s, fill):
    x, weights = s.noise(1, 32, 16, 16), s.noise(32, 32, 3, 3, scale=0.1)
    x[0, 3, 9, 9] = fill
    y = s.add("Conv", s.input(x), weights, s.constant(bias := s.noise(32)))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, weights) + bias[:, None, None]
    expected[..., 7:10, 7:10] = NAN  # These hold the fill.
    assert uses(inspection(s, y), "conv.winograd")
    actual = np.where(np.isnan(expected), NAN, result(s, y))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("reader", ["ArgMax", "factor", "infinity"])
def test_a_denormal_is_kept_for_a_ranking_and_for_a_factor_that_is_an_input(s, reader):
    x, weights = s.integers(1, 9, 4, 16) * np.float32(2.0**-140), s.integers(1, 9, 16, 8)
    exact = x.astype(np.float64) @ weights
    if reader == "infinity":
        y, expected = s.add("MatMul", s.input(x), s.input(weights * INF)), exact * INF
    elif reader == "factor":
        y = s.add("Mul", s.add("MatMul", s.input(x), weights), s.input(np.float32([2.0**120])))
        expected = exact * 2.0**120
    else:
        y = s.add("ArgMax", s.add("MatMul", s.input(x), weights), axis=1, keepdims=0)
        expected = exact.argmax(axis=1)
    np.testing.assert_array_equal(result(s, y), expected)


@pytest.mark.parametrize("head", ["ArgMax", "log of softmax", "unit length", "threshold"])
def test_trained_layers_keep_winograd_whatever_reads_the_network(s, head):
    x = s.add("Relu", trained_conv(s, s.input(s.noise(1, 32, 16, 16))))
    pooled = s.add("Flatten", s.add("GlobalAveragePool", s.add("Relu", trained_conv(s, x))))
    y = s.add("Gemm", pooled, s.noise(32, 10), s.noise(10))
    y = {
        "ArgMax": lambda: s.add("ArgMax", y, axis=1),
        "log of softmax": lambda: s.add("Log", s.add("Softmax", y)),
        "unit length": lambda: s.add("Div", y, s.add("ReduceL2", y)),
        "threshold": lambda: s.add("Greater", s.add("Sigmoid", y), 0.5),
    }[head]()
    report = inspection(s, y)
    assert sum(row["kernel"].startswith("conv.winograd") for row in report["kernels"]) == 2
    assert report["declined"] == []


@pytest.mark.parametrize(("guard", "floor"), [("Max", 1e-40), ("Add", 1e-45), ("Clip", 1e-42)])
def test_a_denormal_guard_holds_on_every_thread(s, guard, floor):
    x = s.add("Conv", s.input(np.zeros((1, 16, 64, 64), np.float32)), s.noise(32, 16, 1, 1))
    y = result(s, s.add("Log", s.add(guard, x, floor)), threads=2)
    np.testing.assert_allclose(y, np.log(np.float64(np.float32(floor))), rtol=1e-6)


@pytest.mark.parametrize("op", ["Softmax", "Sigmoid", "Exp"])
def test_the_logarithm_of_a_denormal_probability_is_finite(s, op):
    logits = np.float32([[0, -88, -91, -95]])
    y = result(s, s.add("Log", s.add(op, s.input(logits))))
    np.testing.assert_allclose(y[0, 1:], logits[0, 1:], atol=1e-3)


def test_a_denormal_that_a_loop_carries_is_kept():
    s = Sample(0)
    s.executor = "vm"
    steps = [
        node("Log", "v", "log"),
        node("MatMul", ["v", s.constant([[1e-20]])], "next"),
        node("Identity", "go", "on"),
    ]
    ports = [value("i", [], np.int64), value("go", [], bool), value("v", [1, 1])]
    body = graph(steps, ports, [value("on", [], bool), value("next", [1, 1]), value("log", [1, 1])])
    start = s.input(np.ones((1, 1), np.float32))
    s.nodes.append(node("Loop", [s.constant(3, np.int64), "", start], "last logs", body=body))
    np.testing.assert_allclose(result(s, "logs").ravel(), np.log([1, 1e-20, 1e-40]), atol=1e-3)


def test_denormal_weights_keep_the_fast_kernel_and_their_values(s, tmp_path):
    x, weights = s.noise(1, 32, 12, 12, scale=1e30), s.noise(32, 32, 3, 3, scale=1e-40)
    y = s.add("Relu", s.add("Conv", s.input(x), weights))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (3, 3), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, weights.astype(np.float64)).clip(0)
    np.testing.assert_allclose(result(s, y), expected, atol=1e-5 * expected.max())
    assert uses(inspection(s, y), "conv.winograd")
    assert format_of(s, y, tmp_path) == 1


def test_only_a_program_that_needs_denormals_leaves_the_first_format(s, tmp_path):
    p = s.add("Softmax", s.input(np.float32([[0, -95]])))
    assert format_of(s, s.add("Log", s.add("Add", p, 1e-9)), tmp_path) == 1
    assert format_of(s, s.add("Log", p), tmp_path) == 2
    np.testing.assert_allclose(
        run(lamina.load_module(tmp_path / "m.lam"), s.inputs)[0], [[0, -95]], atol=1e-3
    )


@pytest.mark.parametrize(
    ("x", "w", "factors"), [(1e-20, 1, [1e20, 1e20]), (1e-20, 1e10, [1e30]), (1e30, 1e-20, [1e-25])]
)
@pytest.mark.parametrize("op", ["Conv", "MatMul"])
def test_scales_that_would_leave_the_range_are_not_folded(s, op, x, w, factors):
    y = s.add(op, s.input(np.full((1, 1, 1, 1), x, np.float32)), np.full((1, 1, 1, 1), w))
    for factor in factors:
        y = s.add("Mul", y, factor)
    np.testing.assert_allclose(result(s, y), x * w * np.prod(factors), rtol=1e-5)
    assert reasons(inspection(s, y)) == {"fold a scale": "the factor is extreme"}


def test_an_exact_quotient_survives_until_it_is_rounded(s):
    counts = np.arange(1, 17, dtype=np.float32)[:, None]
    quotient = s.add("Div", s.add("MatMul", s.input(41 * counts), [[1, 2]]), 41)
    assert len(inspection(s, quotient)["kernels"]) == 1
    np.testing.assert_array_equal(result(s, s.add("Floor", quotient)), counts * [1, 2])


def test_a_power_of_a_half_is_not_a_square_root(s):
    y = s.add("Pow", s.input(np.float32([-INF, -1, -0.0, 49, INF])), 0.5)
    np.testing.assert_array_equal(result(s, y), [INF, NAN, 0, 7, INF])
    np.testing.assert_array_equal(result(s, s.add("Reciprocal", y))[2], INF)


def test_a_bound_of_nan_clips_nothing(s):
    y = s.add(
        "Clip", s.input(np.float32([-2, NAN, 2])), s.input(np.float32(NAN)), s.input(np.float32(1))
    )
    np.testing.assert_array_equal(result(s, y), [-2, NAN, 1])


@pytest.mark.parametrize("mask_type", [bool, np.float32])
def test_a_query_that_sees_no_key_gives_zeros(s, mask_type):
    seen = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1]], bool)
    v = s.noise(1, 1, 3, 4)
    mask = seen if mask_type is bool else np.where(seen, 0, -INF).astype(np.float32)
    y = s.add("Attention", *map(s.input, [s.noise(1, 1, 3, 4), s.noise(1, 1, 3, 4), v, mask]))
    np.testing.assert_allclose(result(s, y), seen @ v, rtol=1e-6)


def spelled_attention(s, q, mask, guarded):
    """All keys are alike, so the result is the mean of the values: 2."""
    keys, values = np.ones((1, 1, 4, 3), np.float32), np.float32([1, 2, 3]).reshape(1, 1, 3, 1)
    p = s.add("Softmax", s.add("Add", s.add("MatMul", s.input(q), s.input(keys)), s.input(mask)))
    if guarded:
        p = s.add("Where", s.add("IsNaN", p), 0, p)
    return s.add("MatMul", p, s.input(values))


@pytest.mark.parametrize("queries", [2, 5])
def test_fused_attention_keeps_its_guard_against_nan(s, queries):
    q = np.ones((1, 1, queries, 4), np.float32)
    q[0, 0, 0, 2] = NAN
    y = spelled_attention(s, q, np.zeros((1, 3), np.float32), guarded=True)
    assert uses(inspection(s, y), "attention")
    np.testing.assert_allclose(result(s, y).ravel(), [0] + [2] * (queries - 1), rtol=1e-6)


def test_scores_broadcast_to_a_wider_mask(s):
    y = spelled_attention(
        s, np.ones((1, 1, 1, 4), np.float32), np.zeros((2, 4, 5, 3), np.float32), guarded=False
    )
    np.testing.assert_allclose(
        result(s, y), np.full((2, 4, 5, 1), 2, np.float32), rtol=1e-6, strict=True
    )


def test_a_norm_whose_centred_value_is_its_scale_is_left_apart(s):
    x, last = s.input(np.float32([1, 5, 1, 5])), s.ints(-1)
    centred = s.add("Sub", x, s.add("ReduceMean", x, last))
    variance = s.add("ReduceMean", s.add("Mul", centred, centred), last)
    y = s.add("Mul", s.add("Div", centred, s.add("Sqrt", s.add("Add", variance, 1e-12))), centred)
    np.testing.assert_array_equal(result(s, y), [2, 2, 2, 2])
    assert "needed elsewhere" in reasons(inspection(s, y))["fuse a norm"]


def test_an_exact_build_rounds_float16_after_every_step(s):
    x = s.input(np.float16([300]))
    y = s.add("Div", s.add("Mul", x, x), x)
    assert (result(s, y), result(s, y, exact=True)) == (300, INF)


def saved_network(folder):
    s = Sample(0)
    s.executor = "graph"
    y = s.add("Mul", trained_conv(s, s.input(s.noise(1, 32, 16, 16))), 0.3)
    s.outputs = [y, s.add("MatMul", s.input(np.float32([[1e-20]])), [[1e-20]])]
    (folder / "m.onnx").write_bytes(s.model().SerializeToString())
    np.save(folder / "tiny.npy", s.inputs["x1"])
    return folder / "m.onnx"


@pytest.mark.parametrize("where", ["graph", "vm", "remote", "saved"])
def test_the_exact_switch_holds_wherever_a_model_runs(tmp_path, lamina_bin, where):
    model, flags = saved_network(tmp_path), ["--input", f"x1={tmp_path / 'tiny.npy'}"]
    assert run_outputs(model, tmp_path, *flags)[1] == 0
    if where == "saved":
        command("compile", model, "--exact", "-o", model := tmp_path / "m.lam")
    elif where == "remote":
        flags += ["--exact", "--remote", f"exec:{lamina_bin.with_name('lamina-agent')} --stdio"]
    else:
        flags += ["--exact", "--executor", where]
    assert run_outputs(model, tmp_path, *flags)[1] == np.float32(1e-20) * np.float32(1e-20)


def test_inspect_shows_what_was_declined_even_of_a_saved_program(tmp_path):
    model = saved_network(tmp_path)
    assert "Declined" not in command("inspect", model).stdout
    command("compile", model, "--exact", "-o", tmp_path / "exact.lam")
    report = lamina_json("inspect", tmp_path / "exact.lam")
    assert not uses(report, "conv.winograd")
    assert {"layer": "Mul:t1", "rewrite": "fold a scale", "reason": "the build is exact"} in report[
        "declined"
    ]
    table = command("inspect", tmp_path / "exact.lam").stdout
    assert "  - fold a scale: the build is exact: Mul:t1\n" in table
    (tmp_path / "saved.json").write_text(json.dumps(report))
    assert command("show", tmp_path / "saved.json").stdout == table


def test_a_program_compiled_for_speed_cannot_be_made_exact(tmp_path):
    command("compile", saved_network(tmp_path), "-o", tmp_path / "m.lam")
    assert "compile the ONNX model again" in lamina_error("run", tmp_path / "m.lam", "--exact")
