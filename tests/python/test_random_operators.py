"""The random operators: their distributions, and when their draws repeat."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx import parser

import lamina
from single_node import case
from support import lamina_json

COUNT = 40_000
MARGIN = 5 / COUNT**0.5  # Five standard errors of a mean of unit variance.


def draw(op, *inputs, **attributes):
    """The outputs, which must not depend on how much of the node is known when it is compiled."""
    forms = case(op, 22, *inputs, **attributes).forms()
    first, *others = [lamina.backend.run_model(model, feed, threads=1) for model, feed in forms]
    for other in others:
        np.testing.assert_array_equal(other[0], first[0], strict=True)
    return first if len(first) > 1 else first[0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_normal_and_uniform(dtype):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for suffix, inputs, form in [
        ("", [], {"shape": [COUNT], "dtype": code}),
        ("Like", [np.zeros(COUNT, dtype)], {}),
        ("Like", [np.zeros(COUNT, np.int8)], {"dtype": code}),
    ]:
        y = draw(f"RandomNormal{suffix}", *inputs, mean=3.0, scale=2.0, **form)
        assert (y.dtype, y.shape) == (dtype, (COUNT,))
        z = (y.astype(float) - 3) / 2
        moments = [z.mean(), z.std(), (abs(z) < 1).mean(), (z[1:] * z[:-1]).mean()]
        assert moments == pytest.approx([0, 1, 0.6827, 0], abs=MARGIN)

        y = draw(f"RandomUniform{suffix}", *inputs, low=-1.0, high=3.0, **form)
        assert y.dtype == dtype and y.min() >= -1 and y.max() < 3
        shares = np.histogram(y, 4, (-1, 3))[0] / COUNT
        assert shares == pytest.approx([0.25] * 4, abs=MARGIN / 2)


def test_bernoulli():
    chances = np.repeat(np.float32([[0], [0.2], [1]]), COUNT, 1)
    assert draw("Bernoulli", chances).dtype == np.float32
    y = draw("Bernoulli", chances, dtype=onnx.TensorProto.BOOL)
    assert not y[0].any() and y[2].all() and y[1].mean() == pytest.approx(0.2, abs=MARGIN / 2)


def test_multinomial():
    chances = np.array([[0.1, 0.6, 0, 0.3], [0, 0, 1, 0]])
    with np.errstate(divide="ignore"):
        logarithms = np.log(chances).astype(np.float32) + 1000
    y = draw("Multinomial", logarithms, sample_size=COUNT)
    assert (y.dtype, y.shape) == (np.int32, (2, COUNT))
    shares = np.array([np.bincount(row, minlength=4) for row in y]) / COUNT
    assert shares == pytest.approx(chances, abs=MARGIN / 2) and not shares[chances == 0].any()
    assert draw("Multinomial", logarithms, dtype=onnx.TensorProto.INT64).dtype == np.int64
    with pytest.raises(lamina.InvalidError, match="row 0 has no class"):
        draw("Multinomial", np.full((1, 3), -np.inf, np.float32))


def test_dropout_in_training_mode():
    x, ratio = np.arange(1, COUNT + 1, dtype=np.float32), np.array(0.75, np.float32)
    y, mask = draw("Dropout", x, ratio, np.array(True), seed=3, outputs=2)
    assert mask.mean() == pytest.approx(0.25, abs=MARGIN / 2)
    np.testing.assert_array_equal(y, x * mask * 4)
    np.testing.assert_array_equal(draw("Dropout", x, ratio, np.array(False)), x)
    with pytest.raises(lamina.InvalidError, match="ratio is 1"):
        draw("Dropout", x, ratio + np.float32([0.25]), np.array(True))


def test_a_seed_decides_the_draws():
    def seeded(seed, op="RandomUniform", *inputs, **form):
        return draw(op, *inputs, seed=seed, **form).tolist()

    assert seeded(1.0, shape=[4]) == seeded(1.0, "RandomUniformLike", np.zeros(4, np.float32))
    assert seeded(1.0, shape=[4]) != seeded(2.0, shape=[4])


NOISY = parser.parse_model(
    """<ir_version: 9, opset_import: ["": 18]>
    noisy (float[1, 2, 4, 4] x) => (y, a, b) <float[2, 2, 1, 1] w = {1, 2, 3, 4}> {
        a = RandomNormalLike(w)
        b = RandomNormalLike(w)
        noise = RandomUniform<shape = [1, 2, 4, 4]>()
        sum = Add(x, noise)
        mixed = Conv(sum, w)
        more = RandomNormalLike(mixed)
        squared = Mul(more, more)
        y = Add(mixed, squared)
    }"""
)
LOOPING = parser.parse_model(
    """<ir_version: 9, opset_import: ["": 18]>
    looping (float[1, 2, 4, 4] x) => (y) <int64 trips = {3}> {
        y = Loop(trips, "") <body = body (int64 trip, bool go) => (go, noise) {
            noise = RandomNormalLike<seed = 5.0>(x)
        }>
    }"""
)
X = np.ones((1, 2, 4, 4), np.float32)


def next_draws(module):
    module.run(x=X)
    return [module.get_output(index).tolist() for index in range(module.get_num_outputs())]


def test_draws_differ_between_nodes_runs_and_trips():
    module = lamina.GraphModule(lamina.build(NOISY))
    first, second = next_draws(module), next_draws(module)
    assert len(np.unique([first[1:], second[1:]])) == 4 * 4
    module = lamina.VirtualMachine(lamina.build(LOOPING))
    assert len(np.unique([next_draws(module), next_draws(module)])) == 2 * 3 * X.size


def test_every_fresh_module_draws_the_same(tmp_path, lamina_bin):
    lib = lamina.build(NOISY)
    lib.export_library(tmp_path / "noisy.lam")
    agent = shlex.join([str(lamina_bin.with_name("lamina-agent")), "--stdio"])
    remote = lamina.rpc.connect(f"exec:{agent}")
    first = lamina.GraphModule(lib)
    expected = [next_draws(first) for _ in range(3)]
    for module in [
        lamina.GraphModule(lib, threads=2),
        lamina.VirtualMachine(lib),
        lamina.GraphModule(lamina.load_module(tmp_path / "noisy.lam")),
        lamina.GraphModule(lib, remote.cpu()),
    ]:
        actual = [next_draws(module), next_draws(module)]
        module.benchmark(repeat=1, number=2)  # Measuring does not use draws up.
        assert [*actual, next_draws(module)] == expected


@pytest.mark.filterwarnings("ignore::lamina.Note")
def test_debugging_sees_the_draws_of_the_next_run():
    module = lamina.GraphModule(lamina.build(NOISY))
    next_draws(module)
    mixed, squared = module.debug_get_output("mixed"), module.debug_get_output("squared")
    np.testing.assert_allclose(next_draws(module)[0], mixed + squared, rtol=1e-6)
    assert module.compare().failure is None


@pytest.mark.parametrize("model", [NOISY, LOOPING], ids=["static", "looping"])
def test_comparisons_find_no_error(tmp_path, model):
    path, dump = tmp_path / "model.onnx", tmp_path / "dump"
    onnx.save(model, path)
    np.save(tmp_path / "x.npy", np.stack([X, X]))
    job = [path, "--input-sequence", f"x={tmp_path / 'x.npy'}"]
    lamina_json("run", *job, "--dump-root", dump)
    for against in [[], ["--against", path], ["--against", dump]]:
        report = lamina_json("compare", *job, *against, "--tolerance", "1e-5")
        assert "noise" in json.dumps(report["rows"])
