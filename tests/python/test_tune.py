"""--tune on real kernels. What it chooses for given times is tested in tests/cpp/api."""

import numpy as np
import pytest

import lamina
import support
from support import assert_close, input_flags, lamina_error, oracle, random_array, run_outputs


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def model(tmp_path):
    return support.save_convnet(tmp_path / "model.onnx")


@pytest.mark.parametrize("where", ["graph", "vm", "remote"])
def test_a_tuned_program_is_right_and_comes_again_from_the_cache(
    tmp_path, model, lamina_bin, where
):
    agent = f"exec:{lamina_bin}-agent --stdio --cache-dir {tmp_path}/agent"
    flags = ["--tune", "--threads", "1"]
    flags += ["--remote", agent] if where == "remote" else ["--executor", where]
    first = support.lamina("compile", model, *flags, "-o", tmp_path / "first.lam").stderr
    assert "note: tuning " in first and "cache" not in first.splitlines()[0]
    assert (tmp_path / "agent").exists() == (where == "remote")
    second = support.lamina("compile", model, *flags, "-o", tmp_path / "second.lam").stderr
    assert "(from the cache)" in second
    assert (tmp_path / "first.lam").read_bytes() == (tmp_path / "second.lam").read_bytes()
    assert "(from the cache)" in support.lamina("bench", model, *flags, "--repeat", "1").stderr

    inputs = {"x": random_array(1, 3, 16, 16)}
    outputs = run_outputs(tmp_path / "first.lam", tmp_path, *input_flags(tmp_path, inputs))
    assert_close(outputs[0], oracle(model, inputs)["y"])


def test_python_tunes_within_a_budget(tmp_path, model):
    budget = lamina.build(model, threads=1).memory().data.total_bytes
    lib = lamina.build(model, threads=1, tune=True, total_memory=budget)
    assert lib.memory().data.total_bytes <= budget
    assert any((tmp_path / "cache/lamina/tuning").iterdir())
    module = lamina.GraphModule(lib)
    inputs = {"x": np.ones((1, 3, 16, 16), np.float32)}
    module.run(**inputs)
    assert_close(module.get_output(0), oracle(model, inputs)["y"])


def test_what_cannot_be_tuned_is_said(tmp_path, model):
    program = tmp_path / "model.lam"
    assert "cannot be for --target generic" in lamina_error(
        "compile", model, "--tune", "--target", "generic", "-o", program
    )
    open_batch = support.save_convnet(tmp_path / "open.onnx", batch="n")
    notes = support.lamina("compile", open_batch, "--tune", "-o", program).stderr
    assert "whose sizes are known only at run time kept the usual kernel" in notes
    assert "for tuning, compile the ONNX model again" in lamina_error("bench", program, "--tune")
