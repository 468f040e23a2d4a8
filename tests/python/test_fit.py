"""`lamina fit` and `lamina.fit`. No test depends on how fast the machine is."""

import json
import signal
import subprocess

import numpy as np
import onnx
import pytest

import lamina as api
from fit_models import (
    LAYER_BYTES,
    WIDTH,
    relative_error,
    save_encoder,
    save_mobile,
    save_planted,
    save_samples,
    save_stream,
)
from remote_support import wait_until
from support import LAMINA, lamina, lamina_error, lamina_json, oracle, random_array

pytestmark = pytest.mark.filterwarnings("ignore::lamina.Note")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def planted(tmp_path):
    return save_planted(tmp_path / "planted.onnx")


@pytest.fixture
def data(tmp_path):
    return save_samples(tmp_path / "samples.npy", 120, WIDTH)


def total_bytes(model, *arguments):
    return lamina_json("memory", model, "--threads", 1, *arguments)["total_bytes"]


def room_for_one_float_layer(model):
    return total_bytes(model) - int(2.1 * LAYER_BYTES)


def weight_types(report):
    return {layer["name"]: layer["weight_dtype"] for layer in report["layers"]}


def outputs_of(library, samples, name="x"):
    module = api.GraphModule(library, threads=1)
    results = []
    for sample in samples:
        module.run(**{name: sample})
        results.append(np.array(module.get_output(0)))
    return np.array(results)


def test_a_planted_sensitive_layer_stays_in_float(planted, data, tmp_path):
    limit = room_for_one_float_layer(planted)
    program = tmp_path / "fitted.lam"
    report = lamina_json(
        *("fit", planted, "--data", data, "--threads", 1, "-o", program),
        *("--total-memory", limit, "--max-error", "3%"),
    )
    assert report["fits"]
    types = weight_types(report)
    assert types["planted"] in ("float32", "bfloat16")
    assert "int8" in types.values()
    assert report["before"]["total_bytes"] > limit
    assert total_bytes(program) == report["after"]["total_bytes"] <= limit
    assert (report["calibration_samples"], report["held_out_samples"]) == (60, 60)
    assert 0.8 < report["agreement_bound"] < report["after"]["agreement"]

    fresh = random_array(200, 1, WIDTH, seed=7)
    expected = outputs_of(api.build(planted), fresh)
    error = relative_error(outputs_of(api.load_module(program), fresh), expected)
    assert error == pytest.approx(report["after"]["error"], rel=0.2)
    assert error < 0.03


def test_a_model_that_fits_is_left_in_float(planted, data):
    report = lamina_json(
        "fit", planted, "--data", data, "--total-memory", "64MiB", "--max-latency", "10s"
    )
    assert report["fits"]
    assert set(weight_types(report).values()) == {"float32"}
    assert report["after"]["error"] < 1e-5
    assert report["calibration_samples"] == 0


@pytest.mark.parametrize(
    ("limits", "obstacle"),
    [
        (["--total-memory", "10KiB"], "total_memory"),
        (["--max-latency", "0.001us"], "max_latency"),
        (["--total-memory", "ROOM", "--max-error", "0.0001%"], "max_error"),
    ],
)
def test_an_impossible_limit_gives_status_1_and_no_file(planted, data, tmp_path, limits, obstacle):
    limits = [room_for_one_float_layer(planted) if word == "ROOM" else word for word in limits]
    program, saved = tmp_path / "fitted.lam", tmp_path / "fitted.onnx"
    result = lamina(
        *("fit", planted, "--data", data, "--threads", 1, *limits, "--format", "json"),
        *("-o", program, "--save-onnx", saved),
        status=1,
    )
    report = json.loads(result.stdout)
    assert not report["fits"]
    assert not program.exists()
    assert not saved.exists()
    [found] = report["obstacles"]
    assert found["limit"] == obstacle
    assert found["excess"] > 0
    assert found["layers"]
    assert found["text"] in result.stderr


def test_the_smallest_total_that_is_named_fits(planted):
    arguments = ["fit", planted, "--threads", 1, "--total-memory"]
    smallest = lamina_json(*arguments, 1000, status=1)["after"]["total_bytes"]
    assert lamina_json(*arguments, smallest)["fits"]


def test_a_remote_fit(planted, data, tmp_path):
    program = tmp_path / "fitted.lam"
    limit = room_for_one_float_layer(planted)
    remote = ["--remote", f"exec:{LAMINA.with_name('lamina-agent')} --stdio", "--threads", 1]
    report = lamina_json(
        "fit", planted, "--data", data, "--total-memory", limit, *remote, "-o", program
    )
    assert report["fits"]
    assert report["after"]["latency_us"] > 0
    assert report["after"]["error"] < 0.03
    assert lamina_json("profile", program, "--runs", 2, *remote)["total_bytes"] <= limit


def test_without_data_error_is_said_to_be_unchecked(planted):
    limit = room_for_one_float_layer(planted)
    report = lamina_json("fit", planted, "--threads", 1, "--total-memory", limit)
    assert report["fits"]
    assert report["after"]["total_bytes"] <= limit
    assert (report["after"]["error"], report["after"]["agreement"]) == (None, None)
    assert "error was not checked" in report["warnings"][0]


def test_a_limit_on_error_alone_is_met(tmp_path):
    model = save_mobile(tmp_path / "mobile.onnx")
    data = save_samples(tmp_path / "images.npy", 40, 3, 16, 16)
    result = lamina(
        *("fit", model, "--data", data, "--threads", 1, "--format", "json"),
        *("--max-error", "1%", "--min-agreement", "99%"),
    )
    report = json.loads(result.stdout)
    assert report["after"]["error"] <= 0.01
    assert "too few samples" in report["warnings"][0]
    assert "598 samples" in result.stderr
    # Every form was tried, and they all work.
    errors = [point["error"] for point in report["frontier"]]
    assert 0.001 < max(errors) < 0.05


def smallest_fit(model, data, **options):
    smallest = api.fit(model, data, total_memory=1, threads=1, **options).report.data.after
    return api.fit(model, data, total_memory=smallest.total_bytes, threads=1, **options)


def test_the_saved_onnx_is_standard_and_agrees(tmp_path):
    model = save_mobile(tmp_path / "mobile.onnx")
    samples = random_array(24, 1, 3, 16, 16)
    result = smallest_fit(model, samples)
    saved = tmp_path / "fitted.onnx"
    result.save_onnx(saved)
    onnx.checker.check_model(saved, full_check=True)
    assert "DequantizeLinear" in {node.op_type for node in onnx.load(saved).graph.node}
    assert saved.stat().st_size < 0.4 * model.stat().st_size
    ours = outputs_of(result.library, samples[:4])
    assert relative_error([oracle(saved, {"x": x})["y"] for x in samples[:4]], ours) < 0.02
    assert relative_error(outputs_of(api.build(saved), samples[:4]), ours) < 0.02


def test_state_is_carried_through_the_samples(tmp_path):
    model = save_stream(tmp_path / "stream.onnx")
    frames = random_array(200, 1, WIDTH)
    limit = total_bytes(model, "--carry", "auto") - 2 * LAYER_BYTES
    result = api.fit(
        model, frames, inputs={"gain": 2.0}, carry="auto", total_memory=limit, threads=1
    )
    assert result.library.states == {"state": "state_out"}

    def stream(library):
        module = api.GraphModule(library, threads=1)
        outputs = []
        for frame in frames[100:]:
            module.run(x=frame, gain=2.0)
            outputs.append(np.array(module.get_output(0)))
        return outputs

    error = relative_error(stream(result.library), stream(api.build(model, carry="auto")))
    assert 0 < error < 0.03
    assert result.report.data.after.error == pytest.approx(error, rel=0.01)


def test_python_takes_a_generator_of_any_lengths_and_a_metric(tmp_path):
    model = save_encoder(tmp_path / "encoder.onnx")
    random = np.random.default_rng(0)
    sentences = ({"ids": random.integers(0, 300, 3 + index % 6)} for index in range(30))
    seen, phases = [], set()

    def largest_miss(expected, actual):
        seen.append(np.abs(expected[0] - actual[0]).max())
        return seen[-1]

    limit = total_bytes(model, "--dim", "length=3..8") - 60_000
    result = api.fit(
        model,
        sentences,
        total_memory=limit,
        max_error=0.2,
        metric=largest_miss,
        progress=lambda what, done, total: phases.add(what),
        threads=1,
    )
    data = result.report.data
    assert result.fits
    assert data.layers[0].weight_dtype == "int8"
    assert min(seen) <= data.after.error <= max(seen)
    assert "Calibrating" in phases
    assert outputs_of(result.library, [np.ones((1, 5), np.int64)], "ids").shape == (1, 1, 5, 128)


def test_python_passes_on_what_callbacks_raise(planted):
    samples = random_array(8, WIDTH)
    with pytest.raises(ZeroDivisionError):
        api.fit(planted, samples, max_error="1%", metric=lambda expected, actual: 1 / 0)
    with pytest.raises(api.InvalidError, match=r"sample \d: input 'x' has the shape 1x96"):
        api.fit(planted, samples[:, :5], max_error="1%")
    result = api.fit(planted, total_memory=1)
    with pytest.raises(api.BudgetError, match="nothing fits"):
        _ = result.library


def test_reports_are_shown_again_and_keep_names_as_text(tmp_path, data):
    model = onnx.load(save_planted(tmp_path / "planted.onnx"))
    model.graph.node[0].name = "<script>=1"
    onnx.save(model, path := tmp_path / "named.onnx")
    saved = tmp_path / "fit.json"
    limit = room_for_one_float_layer(path)
    table = lamina(
        "fit", path, "--data", data, "--threads", 1, "--total-memory", limit, "--report", saved
    ).stdout
    assert "60 held-out samples" in table
    assert lamina("show", saved).stdout == table
    assert lamina("show", saved, "--format", "json").stdout == saved.read_text()
    page = lamina("show", saved, "--format", "html").stdout
    assert "<script>" not in page
    assert "&#60;script&#62;" in page
    assert page.count("<circle") == 2 * (len(json.loads(saved.read_text())["frontier"]) + 1)


def test_ctrl_c_leaves_no_file(tmp_path):
    model = save_mobile(tmp_path / "mobile.onnx")
    data = save_samples(tmp_path / "images.npy", 40, 3, 16, 16)
    (folder := tmp_path / "results").mkdir()
    log = tmp_path / "log"
    command = [LAMINA, "fit", model, "--data", data, "--min-agreement", "99%"]
    command += ["-o", folder / "a.lam", "--report", folder / "a.html"]
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
        wait_until(lambda: "too few samples" in log.read_text())
        process.send_signal(signal.SIGINT)
    assert process.returncode in (-signal.SIGINT, 128 + signal.SIGINT)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to fit within"),
        (["--min-agreement", "97%"], "give them with --data"),
        (["--min-agreement", "0.97"], "such as 97%"),
        (["--min-agreement", "170%"], "from 0 to 100%"),
        (["--total-memory", "1MiB", "--exact"], "cannot be used with --exact"),
        (["--total-memory", "1MiB", "-o", "a", "--report", "./a"], "both name"),
        (["--total-memory", "1MiB", "--save-onnx", "planted.onnx"], "would overwrite the model"),
    ],
)
def test_wrong_usage(planted, arguments, message):
    assert message in lamina_error("fit", planted, *arguments, cwd=planted.parent)
