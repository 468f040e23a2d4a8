"""An input that is also an initializer is a weight until it is fed."""

import shlex

import numpy as np
import onnx
import pytest

import lamina
import lamina.backend
import support
from support import input_flags, lamina_error, node, random_array, run_outputs, save_model, value

X, WEIGHT, BIAS, FED = (
    random_array(*s, seed=len(s) + s[0]) for s in [(2, 4), (4, 4), (4,), (1, 4)]
)
AGENT = "exec:" + shlex.join([str(support.LAMINA.with_name("lamina-agent")), "--stdio"])


def save(path, listed=True):
    weights = {"weight": WEIGHT, "bias": BIAS, "unused": BIAS}
    ports = [
        value("weight", [4, 4]),
        value("x", [2, 4]),
        value("bias", ["C"]),
        value("unused", [4]),
    ]
    nodes = [node("MatMul", "x weight", "p"), node("Add", "p bias", "y")]
    return save_model(path, nodes, ports if listed else ports[1:2], [value("y", [2, 4])], weights)


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "model.onnx")


def assert_result(actual, weight=WEIGHT, bias=BIAS):
    np.testing.assert_allclose(actual, X @ weight + bias, atol=1e-5)


def test_a_model_that_is_not_fed_compiles_as_with_plain_weights(model, tmp_path):
    (tmp_path / "plain").mkdir()
    lamina.build(model).export_library(tmp_path / "listed.lam")
    lamina.build(save(tmp_path / "plain/model.onnx", False)).export_library(tmp_path / "plain.lam")
    assert (tmp_path / "listed.lam").read_bytes() == (tmp_path / "plain.lam").read_bytes()
    assert_result(
        run_outputs(model, tmp_path, "--input", input_flags(tmp_path, {"x": X})[1][2:])[0]
    )


@pytest.mark.parametrize("flags", [[], ["--executor", "vm"], ["--remote", AGENT]])
def test_the_command_uses_a_fed_value(model, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    given = [*input_flags(tmp_path, {"x": X, "bias": FED[0]}), "--input", "weight=2", *flags]
    assert_result(run_outputs(model, tmp_path, *given)[0], np.full((4, 4), 2), FED[0])


@pytest.mark.parametrize("kind", [lamina.GraphModule, lamina.VirtualMachine])
def test_python_uses_a_fed_value(model, kind):
    lib = lamina.build(model)
    module, other = kind(lib, threads=1), kind(lib, threads=1)
    module.run(x=X)
    module.set_input(weight=WEIGHT.T, unused=BIAS)
    assert_result(module.get_output(0))  # Still the last run's.
    module.run()
    assert_result(module.get_output(0), WEIGHT.T)
    for bias in FED[0], [3]:
        module.run(bias=bias)
        assert_result(module.get_output(0), WEIGHT.T, bias)
    np.testing.assert_allclose(module.debug_get_output("p"), X @ WEIGHT.T, atol=1e-5)
    assert module.get_num_inputs() == 1
    other.run(x=X)
    assert_result(other.get_output(0))


def test_the_backend_takes_a_list_with_or_without_them(model):
    prepared = lamina.backend.prepare(onnx.load(model), threads=1)
    assert_result(prepared.run([X])[0])
    assert_result(prepared.run([WEIGHT.T, X, FED[0], BIAS])[0], WEIGHT.T, FED[0])


def test_a_stored_program_keeps_those_that_were_given_a_shape(model, tmp_path):
    kept, folded = tmp_path / "kept.lam", tmp_path / "folded.lam"
    support.lamina("compile", model, "--shape", "bias=4", "-o", kept)
    support.lamina("compile", model, "-o", folded)
    assert (folded.read_bytes()[8], kept.read_bytes()[8]) == (1, 2)  # The formats.
    assert_result(run_outputs(kept, tmp_path, *input_flags(tmp_path, {"x": X}))[0])
    given = input_flags(tmp_path, {"x": X, "bias": FED[0]})
    assert_result(run_outputs(kept, tmp_path, *given)[0], bias=FED[0])
    assert "compiled with its shape" in lamina_error("run", folded, *given)


def test_a_carried_input_starts_from_its_default(tmp_path):
    ports = [value("total", [4])], [value("next", [4])]
    path = save_model(
        tmp_path / "m.onnx", [node("Add", "total total", "next")], *ports, {"total": BIAS}
    )
    vm = lamina.VirtualMachine(lamina.build(path), threads=1)
    vm.carry("next", "total")
    vm.run()
    np.testing.assert_array_equal(vm.run()[0], 4 * BIAS)
