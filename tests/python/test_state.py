"""State that a program carries from run to run."""

import shlex

import numpy as np
import onnxruntime
import pytest

import lamina
import support
from control_flow_models import save_model
from support import assert_close, input_flags, lamina_error, lamina_json, random_array, run_outputs

AGENT = support.LAMINA.with_name("lamina-agent")
SUM = """main (float[256] x, float[256] sum_in) => (float[256] y, float[256] sum_out) {
  sum_out = Add(x, sum_in)
  y = Neg(sum_out)
}"""
PORTS = "(float[4] x, float[4] a, float[4] b) => (float[4] y, float[4] new_a, float[4] new_b)"
BRANCHES = """zero = Constant<value = float {0}>()
  total = ReduceSum<keepdims = 0>(x)
  up = Greater(total, zero)
  y, new_b = If(up) <
    then_branch = t () => (float[4] p, float[4] q) { p = Identity(b) q = Identity(a) },
    else_branch = e () => (float[4] r, float[4] s) { r = Neg(a) s = Add(b, x) }>
  new_a = Add(a, x)"""
WINDOW = """one = Constant<value = int64[1] {1}>()
  two = Constant<value = int64[1] {2}>()
  four = Constant<value = int64[1] {4}>()
  tail = Slice(a, one, four)
  head = Slice(x, one, two)
  new_a = Concat<axis = 0>(tail, head)
  new_b = Add(a, b)
  y = Mul(new_b, x)"""
# Each has an old value that is still needed once a new one exists.
TANGLES = {
    "read later": "new_a = Add(a, x) y = Mul(a, new_a) new_b = Sub(b, y)",
    "swap": "new_a = Identity(b) new_b = Identity(a) y = Sub(a, x)",
    "delay line": "new_a = Identity(x) new_b = Identity(a) y = Identity(b)",
    "one value": "new_a = Add(a, b) new_b = Identity(new_a) y = Add(new_a, x)",
    "also a result": "new_a = Add(a, x) y = Identity(new_a) new_b = Identity(b)",
    "constant": "new_a = Constant<value = float[4] {1, 2, 3, 4}>() new_b = Add(a, b) y = Mul(x, b)",
    "window": WINDOW,
    "branches": BRANCHES,
}


@pytest.fixture(params=["here", "remote"])
def device(request):
    if request.param == "here":
        return lamina.cpu()
    return lamina.rpc.connect(f"exec:{shlex.quote(str(AGENT))} --stdio").cpu()


def tapped_agent(folder):
    """An address whose traffic is kept in two files."""
    script = folder / "agent.sh"
    sent, received, agent = (shlex.quote(str(p)) for p in (folder / "up", folder / "down", AGENT))
    script.write_text(f"tee {sent} | {agent} --stdio | tee {received}\n")
    return f"exec:sh {shlex.quote(str(script))}"


def traffic(folder):
    return np.array([(folder / name).stat().st_size for name in ("up", "down")])


def silero_by_onnx_runtime(path, frames):
    reference = onnxruntime.InferenceSession(path)
    state, expected = np.zeros((2, 1, 128), np.float32), []
    for frame in frames:
        speech, state = reference.run(None, {"input": frame, "state": state, "sr": np.array(16000)})
        expected.append(speech)
    return np.stack(expected), state


@pytest.fixture
def silero(test_data):
    return test_data / "models/silero_vad.onnx"


@pytest.fixture
def voice():
    time = np.arange(24 * 576) / 16000
    pitch = 2 * np.pi * 130 * time * (1 + time / 4)
    formants = ((700, 1), (1200, 0.5), (2600, 0.2))
    vowel = sum(
        np.sin(n * pitch) * gain / (1 + ((130 * n - hertz) / 100) ** 2)
        for n in range(1, 25)
        for hertz, gain in formants
    )
    return (0.2 * vowel * (time > 0.2)).astype(np.float32).reshape(24, 1, 576)


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("tangle", TANGLES)
def test_no_update_spoils_a_value_that_is_still_needed(tmp_path, tangle, executor):
    path = save_model(tmp_path, "m", f"main {PORTS} {{ {TANGLES[tangle]} }}")
    lib = lamina.build(path, carry="auto")
    assert lib.states == {"a": "new_a", "b": "new_b"}
    module = lamina.GraphModule(lib, executor="vm" if tangle == "branches" else executor)
    state = {"a": random_array(4, seed=1), "b": random_array(4, seed=2)}
    for name, value in state.items():
        module.set_state(name, value)
    reference = onnxruntime.InferenceSession(path)
    for x in random_array(6, 4) + np.float32([[2], [-2]] * 3):
        module.set_input("x", x)
        module.run()
        expected = reference.run(None, {"x": x, **state})
        state = {"a": expected[1], "b": expected[2]}
        for index, value in enumerate(expected):
            assert_close(module.get_output(index), value)


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("made", ["built", "saved", "carried later"])
def test_reset_read_and_write(tmp_path, device, executor, made):
    path = save_model(tmp_path, "sum", SUM)
    lib = lamina.build(path, carry=None if made == "carried later" else {"sum_out": "sum_in"})
    if made == "saved":
        lib.export_library(tmp_path / "sum.lam")
        lib = lamina.load_module(tmp_path / "sum.lam")
    module = lamina.GraphModule(lib, device, executor=executor)
    if made == "carried later":
        module.carry("sum_out", "sum_in")

    def add(number):
        module.set_input("x", np.full(256, number, np.float32))
        module.run()
        return -module.get_output("y")[0]

    assert not module.get_state("sum_in").any()
    assert [add(1), add(2)] == [1, 3]
    assert module.get_state("sum_in")[0] == 3
    module.benchmark(repeat=1, number=2, end_to_end=True)
    assert add(1) == 4
    module.set_state("sum_in", np.full(256, 10, np.float32))
    assert module.get_state("sum_in")[0] == 10
    assert module.get_output("sum_out")[0] == 4
    assert add(1) == 11
    module.reset_state()
    assert add(5) == 5
    with pytest.raises(lamina.InvalidError, match="no state called 'x'"):
        module.get_state("x")


def test_a_growing_state_is_saved_and_resets_to_its_first_shape(tmp_path):
    text = """main (float[1] x, float[N] past) => (float[M] present) {
      present = Concat<axis = 0>(past, x) }"""
    lamina.build(save_model(tmp_path, "m", text), carry="auto").export_library(tmp_path / "m.lam")
    module = lamina.GraphModule(lamina.load_module(tmp_path / "m.lam"), executor="vm")
    module.set_state("past", np.zeros(0, np.float32))
    for _ in range(2):
        for number in (1, 2):
            module.set_input("x", [number])
            module.run()
        assert module.get_state("past").tolist() == [1, 2]
        module.reset_state()


def test_state_is_counted_once_and_updated_in_place(tmp_path):
    path = save_model(tmp_path, "sum", SUM)
    report = lamina_json("memory", path, "--carry", "auto")
    assert (report["state_bytes"], report["io_bytes"], report["arena_bytes"]) == (1024, 2048, 0)
    parts = ("constant", "arena", "io", "state", "texture", "runtime")
    assert report["total_bytes"] == sum(report[f"{part}_bytes"] for part in parts)
    support.lamina("memory", path, "--carry", "auto", "--total-memory", report["total_bytes"])
    tight = ["--carry", "auto", "--total-memory", report["total_bytes"] - 1]
    assert "state 1" in lamina_error("memory", path, *tight, status=1)

    def stores(model, *options):
        profile = lamina_json("profile", model, "--carry", "auto", "--runs", 2, *options)
        assert profile["state_bytes"] > 0
        return [row["name"] for row in profile["rows"] if "state" in (row.get("cause") or "")]

    assert stores(path) == []
    assert stores(path, "--executor", "vm") == ["sum_in:store"]
    assert stores(save_model(tmp_path, "w", f"main {PORTS} {{ {WINDOW} }}")) == ["a:store"]


@pytest.mark.parametrize(
    ("output", "input", "pairs"),
    [
        ("present.0.key", "past_key_values.0.key", True),
        ("present_1", "past_1", True),
        ("next_h", "prev_h", True),
        ("h_out", "h_in", True),
        ("h_out", "h", True),
        ("new_h", "h", True),
        ("hN", "h", True),
        ("Nh", "h", False),
        ("present_1", "past_2", False),
    ],
)
def test_auto_goes_by_usual_marks(tmp_path, output, input, pairs):
    ports = [support.value(input, [2])], [support.value(output, [2])]
    path = support.save_model(tmp_path / "m.onnx", [support.node("Neg", input, output)], *ports)
    if pairs:
        assert f"paired {output}={input}" in support.lamina("run", path, "--carry", "auto").stderr
    else:
        assert "found no state" in lamina_error("run", path, "--carry", "auto")


def test_auto_needs_one_type_and_shape(tmp_path):
    text = """main (float[2] a, float[2] b, float[2] c) => (int64[2] aN, float[4] bN, float[2] cN) {
      aN = Cast<to = 7>(a) bN = Concat<axis = 0>(b, b) cN = Neg(c) }"""
    path = save_model(tmp_path, "m", text)
    assert lamina.build(path, carry="auto").states == {"c": "cN"}
    assert "cannot be carried" in lamina_error(
        "compile", path, "--carry", "aN=a", "-o", tmp_path / "m.lam"
    )


def test_a_saved_program_carries_with_or_without_its_own_state(tmp_path):
    path, frames = save_model(tmp_path, "sum", SUM), random_array(4, 256)
    flags = input_flags(tmp_path, {"x": frames}, "--input-sequence")
    pair = ["--carry", "sum_out=sum_in"]
    for compiled_with, run_with in (([], pair), (pair, pair), (pair, [])):
        support.lamina("compile", path, *compiled_with, "-o", tmp_path / "sum.lam")
        _, sums = run_outputs(tmp_path / "sum.lam", tmp_path, *flags, *run_with)
        assert_close(sums, frames.cumsum(0))
    assert "already carries" in lamina_error("run", tmp_path / "sum.lam", "--carry", "y=sum_in")
    support.lamina("compare", path, *flags, *pair)


@pytest.mark.parametrize("rate", ["--input", "--constant"])
def test_silero_matches_onnx_runtime(silero, voice, tmp_path, rate):
    expected, _ = silero_by_onnx_runtime(silero, voice)
    assert np.ptp(expected) > 0.1  # Or any constant would pass.
    flags = [*input_flags(tmp_path, {"input": voice}, "--input-sequence"), rate, "sr=16000"]
    (speech,) = run_outputs(silero, tmp_path, *flags, "--carry", "auto")
    np.testing.assert_allclose(speech, expected, atol=1e-4)
    assert lamina_json("memory", silero, *flags, "--carry", "auto")["state_bytes"] == 1024


def test_silero_sends_only_its_frame_and_its_result(silero, voice, tmp_path):
    device = lamina.rpc.connect(tapped_agent(tmp_path)).cpu()
    shapes = {"input": (1, 576), "state": (2, 1, 128)}
    lib = lamina.build(silero, shapes=shapes, carry="auto", constants={"sr": 16000}, device=device)
    module = lamina.GraphModule(lib, device)
    before, speech = traffic(tmp_path), []
    for frame in voice:
        module.set_input("input", frame)
        module.run()
        speech.append(module.get_output("output"))
    sent, received = (traffic(tmp_path) - before) / len(voice)
    messages = 512  # Half of the state's size.
    assert voice[0].nbytes / 2 < sent < voice[0].nbytes + messages
    assert received < messages
    expected, state = silero_by_onnx_runtime(silero, voice)
    np.testing.assert_allclose(speech, expected, atol=1e-4)
    assert_close(module.get_output("stateN"), state, 1e-3)


def test_the_command_leaves_found_state_on_the_device(tmp_path):
    text = """main (float[1] x, float[65536] h) => (float y, float[65536] hN) {
      hN = Add(h, x) y = ReduceMax<keepdims = 0>(hN) }"""
    flags = input_flags(tmp_path, {"x": np.ones((8, 1), np.float32)}, "--input-sequence")
    flags += ["--carry", "auto", "--remote", tapped_agent(tmp_path)]
    (y,) = run_outputs(save_model(tmp_path, "m", text), tmp_path, *flags)
    assert y.tolist() == list(range(1, 9))
    assert traffic(tmp_path).max() < 65536 * 4
