"""--outputs and --constant, which cut a model down."""

import numpy as np
import pytest

import lamina
import support
from control_flow_models import save_model
from support import assert_close, input_flags, lamina_error, random_array, run_outputs

TEXT = """main (float[N] x, float[N] gain, float[M] other) => (float[N] y, float[M] z) {
  [scale] scaled = Mul(x, gain)
  [squash] y = Tanh(scaled)
  [aside] z = Neg(other)
}"""


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path, "m", TEXT)


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_the_command_cuts(model, tmp_path, executor):
    x = random_array(3)
    flags = [*input_flags(tmp_path, {"x": x}), "--executor", executor]
    y, scaled = run_outputs(
        model,
        tmp_path,
        *flags,
        "--outputs",
        "y,scaled",
        *input_flags(tmp_path, {"gain": x + 1}, "--constant"),
    )
    assert_close(scaled, x * (x + 1))
    assert_close(y, np.tanh(scaled))
    flags += ["--shape", "gain=3", "--constant", "gain=2"]
    (scaled,) = run_outputs(model, tmp_path, *flags, "--outputs", "scaled")
    assert_close(scaled, 2 * x)


def test_python_cuts_and_copies_its_constants(model):
    gain = np.float32([1, 2, 3])
    lib = lamina.build(model, outputs=["scaled"], constants={"gain": gain})
    gain[:] = 0
    assert [(port.name, port.shape) for port in lib.inputs] == [("x", (3,))]
    module = lamina.GraphModule(lib)
    module.set_input("x", np.float32([2, 2, 2]))
    module.run()
    assert module.get_output("scaled").tolist() == [2, 4, 6]


def test_what_cannot_be_cut_is_named(model, tmp_path):
    assert "no tensor called 'nope'" in lamina_error("inspect", model, "--outputs", "nope")
    assert "twice" in lamina_error("inspect", model, "--outputs", "y,y")
    assert "names such as" in lamina_error("inspect", model, "--outputs", "y,")
    assert "given twice" in lamina_error("run", model, "--input", "x=1", "--constant", "x=1")
    with pytest.raises(lamina.InvalidError, match="must be float32"):
        lamina.build(model, constants={"gain": [True]})
    with pytest.raises(lamina.InvalidError, match="no input named 'nope'"):
        lamina.build(model, constants={"nope": 1})
    support.lamina("compile", model, "-o", tmp_path / "m.lam")
    for option in (["--outputs", "y"], ["--constant", "gain=1"]):
        assert "compile the ONNX model again" in lamina_error("run", tmp_path / "m.lam", *option)
