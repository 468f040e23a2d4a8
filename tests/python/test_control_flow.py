"""The VM against ONNX Runtime: If, Loop, Scan, functions and shapes that depend on data."""

import numpy as np
import onnxruntime
import pytest

from control_flow_models import IF_IN_LOOP, save_model
from support import input_flags, lamina, lamina_error, lamina_json, oracle, run_outputs
from support import random_array as floats


@pytest.fixture
def check(tmp_path):
    """Compares the model compiled for the given shapes, and a .lam compiled with open ones."""

    def compare(path, *feeds):
        lamina("compile", path, "--executor", "vm", "-o", tmp_path / "open.lam")
        for inputs in feeds:
            expected = oracle(path, inputs).values()
            for model in (path, tmp_path / "open.lam"):
                outputs = run_outputs(model, tmp_path, *input_flags(tmp_path, inputs))
                for actual, wanted in zip(outputs, expected, strict=True):
                    np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, strict=True)

    return compare


def counting_loop(trips, condition):
    """Doubles x until it passes 100, and stacks every value and trip number."""
    return f"""
    main (int64 trips, bool start, float[2] x) => (float[2] y, float[?, 2] all, int64[?] numbers) {{
      y, all, numbers = Loop({trips}, {condition}, x) <body = body (int64 i, bool go, float[2] v)
          => (bool again, float[2] next, float[2] each, int64 number) {{
        next = Add(v, v)
        limit = Constant<value = float {{100}}>()
        largest = ReduceMax<keepdims = 0>(next)
        again = Less(largest, limit)
        each = Identity(v)
        number = Identity(i)
      }}>
    }}"""


@pytest.mark.parametrize(
    "trips, condition", [("trips", "start"), ("trips", '""'), ('""', "start"), ('""', '""')]
)
def test_every_mode_of_loop(check, tmp_path, trips, condition):
    x = np.float32([1, -3])
    check(
        save_model(tmp_path, "loop", counting_loop(trips, condition)),
        *(
            {"trips": np.array(count), "start": np.array(start), "x": x}
            for count, start in [(3, True), (50, True), (0, True), (3, False)]
        ),
    )


GROWING = """
main (int64 trips, float[1, 3] x) => (float[?, 3] y) <int64[1] axis = {0}> {
  y = Loop(trips, "", x) <body = body (int64 i, bool go, float[?, 3] v)
                                       => (bool again, float[?, 3] next) {
    mean = ReduceMean(v, axis)
    row = Add(mean, x)
    next = Concat<axis = 0>(v, row)
    again = Identity(go)
  }>
}"""

SWAPPING = """
main (int64 trips, float[2] a, float[2] b) => (float[2] c, float[2] d) {
  c, d = Loop(trips, "", a, b) <body = outer (int64 i, bool go, float[2] p, float[2] q)
                                              => (bool again, float[2] r, float[2] s) {
    r = Identity(q)
    s = Loop(i, "", p) <body = inner (int64 j, bool on, float[2] u) => (bool more, float[2] w) {
      w = Sub(u, q)
      more = Identity(on)
    }>
    again = Identity(go)
  }>
}"""

VECTOR_COUNTERS = """
main (int64[1] trips, bool[1] start) => (int64[?, 2] pairs, bool[?, 1] flags) {
  pairs, flags = Loop(trips, start) <body = body (int64[1] i, bool[1] go)
                                              => (bool[1] again, int64[2] pair, bool[1] flag) {
    pair = Concat<axis = 0>(i, trips)
    flag = Not(go)
    again = Identity(go)
  }>
}"""

BRANCH_SHAPES = """
main (bool which, float[N, 4] x) => (float[?, ?] y, float[?, ?] z) {
  y, other = If(which) <
    then_branch = then () => (float[4, N] a, float[N, 4] b) {
      a = Transpose(x)
      b = Identity(x)
    },
    else_branch = else () => (float[1, 2] c, float[?, 4] d) {
      c = Constant<value = float[1, 2] {1, 2}>()
      d = Concat<axis = 0>(x, x)
    }>
  z = Relu(other)
}"""

FUNCTIONS = """
main (float[N, 4] x) => (float[N, 4] y) {
  a = local.Block<slope = 0.5>(x)
  y = local.Block<slope = 0.1>(a)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
Block <slope> (v) => (w) {
  u = local.Twice(v)
  w = LeakyRelu<alpha: float = @slope>(u)
}
<domain: "local", opset_import: ["": 18]>
Twice (v) => (w) { w = Add(v, v) }"""

DETECTIONS = """
main (float[1, N, 4] boxes, float[1, 1, N] scores) => (float[?, 4] kept, int64[3, ?] positive)
    <int64[1] most = {10}, float[1] overlap = {0.5}, float[1] least = {0}, int64 column = {2},
     int64[1] batch = {0}> {
  found = NonMaxSuppression(boxes, scores, most, overlap, least)
  rows = Gather<axis = 1>(found, column)
  flat = Squeeze(boxes, batch)
  chosen = Gather(flat, rows)
  kept = Sigmoid(chosen)
  clipped = Relu(scores)
  positive = NonZero(clipped)
}"""

CASES = {
    "branch in a loop": (IF_IN_LOOP, [{"trips": np.array(n), "x": floats(n, 8)} for n in (0, 9)]),
    "growing state": (GROWING, [{"trips": np.array(n), "x": floats(1, 3)} for n in (0, 300)]),
    "nested loops that swap their state": (
        SWAPPING,
        [{"trips": np.array(5), "a": np.float32([1, 2]), "b": np.float32([5, 7])}],
    ),
    "a trip number and a condition that are vectors": (
        VECTOR_COUNTERS,
        [{"trips": np.array([n]), "start": np.array([True])} for n in (0, 3)],
    ),
    "branches of different shapes": (
        BRANCH_SHAPES,
        [{"which": np.array(which), "x": floats(3, 4)} for which in (True, False)],
    ),
    "functions": (FUNCTIONS, [{"x": floats(3, 4)}]),
    "a detector that finds some, or nothing": (
        DETECTIONS,
        [
            {"boxes": floats(1, 20, 4), "scores": floats(1, 1, 20, seed=1)},
            {"boxes": floats(1, 5, 4), "scores": -abs(floats(1, 1, 5))},
        ],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(check, tmp_path, name):
    text, feeds = CASES[name]
    check(save_model(tmp_path, "model", text), *feeds)


@pytest.mark.parametrize("input_axis, output_axis", [(0, 0), (1, 2), (-1, 1), (2, -1)])
@pytest.mark.parametrize("reverse_input, reverse_output", [(0, 1), (1, 0)])
def test_scan_axes_and_directions(
    check, tmp_path, input_axis, output_axis, reverse_input, reverse_output
):
    text = f"""
    main (float[3, 4] first, float[?, ?, ?] xs, float[T] gains)
        => (float[3, 4] last, float[?, ?, ?] ys) {{
      last, ys = Scan(first, xs, gains) <
        num_scan_inputs = 2, scan_input_axes = [{input_axis}, 0],
        scan_input_directions = [{reverse_input}, 0], scan_output_axes = [{output_axis}],
        scan_output_directions = [{reverse_output}],
        body = body (float[3, 4] sum, float[3, 4] x, float gain)
            => (float[3, 4] next, float[3, 4] y) {{
          y = Mul(sum, gain)
          next = Add(y, x)
        }}>
    }}"""
    xs = np.ascontiguousarray(np.moveaxis(floats(5, 3, 4), 0, input_axis))
    check(save_model(tmp_path, "scan", text), {"first": floats(3, 4), "xs": xs, "gains": floats(5)})


def test_counts_are_exact_and_self_times_add_up(tmp_path):
    path = save_model(tmp_path, "model", IF_IN_LOOP)

    def profile(by):
        arguments = ["--by", by, "--runs", "5", "--input", "trips=100"]
        report = lamina_json("profile", path, *arguments, "--shape", "x=2x8")
        total = sum(row["time_us"] for row in report["rows"]) + report["overhead_us"]
        assert total == pytest.approx(report["total_us"], rel=1e-3)
        return report["rows"]

    calls = {layer: row["calls"] for row in profile("kernel") for layer in row["layers"]}
    wanted = {"loop": 1, "phase": 100, "choose": 100, "rare": 25, "usual": 75}
    assert {layer: calls[layer] for layer in wanted} == wanted

    main, body, usual, rare = sorted(profile("function"), key=lambda row: -row["inclusive_us"])[:4]
    assert (main["name"], main["calls"], body["calls"]) == ("__main__", 1, 100)
    assert sorted([usual["calls"], rare["calls"]]) == [25, 75]
    inside_body = body["time_us"] + usual["inclusive_us"] + rare["inclusive_us"]
    assert body["inclusive_us"] == pytest.approx(inside_body, rel=1e-3)
    assert main["inclusive_us"] == pytest.approx(main["time_us"] + inside_body, rel=1e-3)

    opcodes = {row["name"]: row["calls"] for row in profile("instruction")}
    assert (opcodes["call"], opcodes["return"], opcodes["branch"]) == (200, 201, 100)
    assert opcodes["shape"] == opcodes["allocate"] == opcodes["invoke"] == 300


def test_a_deadline_stops_an_endless_loop(tmp_path):
    path = save_model(tmp_path, "model", IF_IN_LOOP)
    inputs = {"trips": np.array(2**62), "x": floats(1, 8)}
    message = lamina_error("run", path, "--timeout=0.1", *input_flags(tmp_path, inputs), status=4)
    assert "timed out after 0.1 s" in message


def test_an_error_at_run_time_names_the_layer(tmp_path):
    text = GROWING.replace("(float[?, 3] y)", "(float[?, 3] y, float[?, ?, 3] all)")
    text = text.replace("y = Loop", "[stacker] y, all = Loop")
    text = text.replace("float[?, 3] next)", "float[?, 3] next, float[?, 3] each)")
    text = text.replace("again = ", "each = Neg(v)\n again = ")
    inputs = {"trips": np.array(2), "x": floats(1, 3)}
    message = lamina_error(
        "run", save_model(tmp_path, "model", text), *input_flags(tmp_path, inputs)
    )
    assert "'stacker'" in message and "from 1x3 to 2x3" in message


@pytest.mark.parametrize("rate, samples", [(16000, 576), (8000, 288)])
def test_silero_matches_frame_by_frame(test_data, tmp_path, rate, samples):
    path = test_data / "models/silero_vad.onnx"
    # A gliding buzz that comes and goes, a little like speech.
    time = np.arange(100 * samples) / rate
    pitch = np.cumsum(140 + 40 * np.sin(9 * time)) / rate
    buzz = sum(np.sin(2 * np.pi * k * pitch) / (1 + abs(k - 4)) for k in range(1, 20))
    sound = 0.2 * buzz * np.maximum(np.sin(8 * time), 0) + 0.003 * floats(time.size)
    frames = sound.astype(np.float32).reshape(100, 1, samples)

    reference, state, expected = (
        onnxruntime.InferenceSession(path),
        np.zeros((2, 1, 128), np.float32),
        [],
    )
    for frame in frames:
        speech, state = reference.run(None, {"input": frame, "state": state, "sr": np.array(rate)})
        expected.append(speech)
    assert np.ptp(expected) > 0.1  # Or any constant would pass.

    arguments = ["--input", f"sr={rate}", "--carry", "stateN=state"]
    arguments += input_flags(tmp_path, {"state": np.zeros_like(state)})
    arguments += input_flags(tmp_path, {"input": frames}, "--input-sequence")
    for executor in ([], ["--executor", "vm"]):
        speech, _ = run_outputs(path, tmp_path, *arguments, *executor)
        np.testing.assert_allclose(speech, expected, atol=1e-4)


def test_quantised_lstm_in_a_scan(check, test_data):
    path = test_data / "models/tract_qlstm_scan.onnx"
    (port,) = onnxruntime.InferenceSession(path).get_inputs()
    shapes = [[dim if isinstance(dim, int) else n for dim in port.shape] for n in (1, 6)]
    check(path, *({port.name: floats(*shape)} for shape in shapes))
