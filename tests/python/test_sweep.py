"""Sweeps on one host: what is measured, what is reused, and the gate."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import lamina
from control_flow_models import IF_IN_LOOP
from control_flow_models import save_model as save_text_model
from profiled_models import save_nested_net, save_products
from support import LAMINA, ROOT, lamina_error, lamina_json, node, random_array, save_model, value
from support import lamina as command
from sweep_support import QUICK, outcomes


def reused(report):
    return [result.reused for result in report.results]


def test_the_command_measures_every_combination_and_stores_it(lab):
    lab.add_models(2)
    lab.write(options='runs = 2\nthreads = [1, 2]\nexecutor = ["graph", "vm"]')
    results = lamina_json("sweep", lab.grid, cwd="/")["results"]
    assert [(r["model"], r["options"]["threads"], r["options"]["executor"]) for r in results] == [
        (model, threads, executor)
        for model in ("net0.onnx", "net1.onnx")
        for threads in (1, 2)
        for executor in ("graph", "vm")
    ]
    rows = lab.query("SELECT report, model_sha256, lamina_version FROM results ORDER BY id")
    for result, (text, sha256, version) in zip(results, rows, strict=True):
        assert (result["status"], result["error"], result["reused"]) == ("ok", None, False)
        profile = json.loads(text)
        assert all(profile[name] == result["options"][name] for name in result["options"])
        assert result["median_us"] == profile["unprofiled_median_us"] > 0
        assert result["total_bytes"] == profile["total_bytes"] > 0
        assert sha256 == hashlib.sha256((lab.folder / result["model"]).read_bytes()).hexdigest()
        assert version == lamina.__version__


def test_only_results_that_still_hold_are_reused(lab):
    lab.add_models(2)
    lab.write()
    first = lab.sweep()
    lab.write(options=QUICK + "timeout = 77")
    second = lab.sweep()
    assert (reused(first), reused(second)) == ([False, False], [True, True])
    assert [r.median_us for r in first.results] == [r.median_us for r in second.results]

    original = (lab.folder / "net1.onnx").read_bytes()
    save_products(lab.folder / "net1.onnx", ["other"])
    assert reused(lab.sweep()) == [True, False]
    (lab.folder / "net1.onnx").write_bytes(original)
    assert reused(lab.sweep()) == [True, True]
    current = lab.query("SELECT median_us FROM results ORDER BY model")
    assert current == [(result.median_us,) for result in first.results]

    lab.query("UPDATE measurements SET lamina_version = '0.0.1' WHERE model = 'net0.onnx'")
    lab.query("UPDATE measurements SET machine_description = 'Z80' WHERE model = 'net1.onnx'")
    assert reused(lab.sweep()) == [False, False]
    assert reused(lab.sweep(fresh=True)) == [False, False]
    assert lab.query("SELECT count(*), sum(is_current) FROM measurements") == [(7, 2)]


def test_external_data_and_input_files_count_as_part_of_the_job(lab):
    model = onnx.load(save_products(lab.folder / "net.onnx", ["a"]))
    outside = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, lab.folder / "net.onnx", **outside)
    np.save(lab.folder / "x.npy", random_array(8, 8))
    lab.write(options=QUICK + 'inputs = { t0 = "x.npy" }')
    assert lab.sweep().failure is None
    assert reused(lab.sweep()) == [True]
    (lab.folder / "weights").write_bytes(random_array(8, 8, seed=1).tobytes())
    assert reused(lab.sweep()) == [False]
    np.save(lab.folder / "x.npy", random_array(8, 8, seed=2))
    assert reused(lab.sweep()) == [False]


def test_an_image_is_read_with_the_options_of_the_job(lab):
    ports = [value("x", [1, 3, 4, 4])]
    save_model(
        lab.folder / "net.onnx", [node("NonZero", "x", "y")], ports, [value("y", None, np.int64)]
    )
    Image.new("RGB", (8, 8), (255, 0, 0)).save(lab.folder / "red.png")
    lab.write(options=QUICK + 'inputs = { x = "red.png" }\nimage_mean = ["0", "0.5"]')
    assert lab.sweep().failure is None
    profiles = [json.loads(text) for (text,) in lab.query("SELECT report FROM results ORDER BY id")]
    assert [profile["rows"][0]["output_shape"] for profile in profiles] == [[4, 16], [4, 48]]


def test_models_get_their_shapes_inputs_and_state(lab):
    ports = [value("x", ["n", 4]), value("state", [1, 4]), value("rate", [], np.int32)]
    nodes = [node("Add", "x state", "y"), node("Relu", "state", "next")]
    save_model(lab.folder / "open.onnx", nodes, ports, [value("y", None), value("next", [1, 4])])
    shutil.copy(lab.folder / "open.onnx", lab.folder / "unshaped.onnx")
    np.save(lab.folder / "frames.npy", random_array(3, 5, 4))
    lab.write(
        models="""["*.onnx",
          { path = "open.onnx", shapes = [{ x = [2, 4] }, { x = [64, 4] }], inputs = { rate = 8 } },
          { path = "open.onnx", name = "stream", """
        """input_sequences = { x = "frames.npy" }, carry = { next = "state" } }]"""
    )
    small, large, unshaped, stream = lab.sweep().results
    assert [small.error, large.error, unshaped.error, stream.error] == [None] * 4
    profiles = lab.query("SELECT report FROM results WHERE status = 'ok' ORDER BY id")
    profiles = [json.loads(text) for (text,) in profiles]
    shapes = [{tuple(row["output_shape"]) for row in p["rows"]} - {(1, 4)} for p in profiles]
    assert shapes == [{(2, 4)}, {(64, 4)}, set(), {(5, 4)}]
    assert profiles[2]["assumed_shapes"] == ["x=1x4"]
    assert ["'rate'" in " ".join(p["notes"]) for p in profiles] == [False, False, True, True]
    assert ["'state'" in " ".join(p["notes"]) for p in profiles] == [True, True, True, False]


def test_a_bad_model_and_a_timeout_fail_only_their_own_jobs_and_are_retried(lab):
    lab.add_models(1)
    (lab.folder / "broken.onnx").write_bytes(b"not a model")
    save_text_model(lab.folder, "endless", IF_IN_LOOP)
    endless = f"shapes = {{ x = [1, 8] }}, inputs = {{ trips = {2**62} }}, timeout = 0.1"
    lab.write(models=f'["*.onnx", {{ path = "endless.onnx", {endless} }}]')
    finished = command("sweep", lab.grid, "--format", "json", status=1)
    broken, endless, good = json.loads(finished.stdout)["results"]
    assert (broken["status"], broken["median_us"], good["status"]) == ("failed", None, "ok")
    assert "broken.onnx" in broken["error"] and "timed out after 0.1 s" in endless["error"]
    assert "[3/3] net0.onnx on local" in finished.stderr and "2 jobs failed" in finished.stderr

    save_products(lab.folder / "broken.onnx", ["mended"])
    lab.write(models='["broken.onnx", "net0.onnx"]')
    again = lab.sweep()
    assert (again.failure, reused(again)) == (None, [False, True])


def test_a_planted_regression_fails_the_gate_and_an_unchanged_grid_passes(lab):
    baseline = lab.folder / "release.sqlite"
    save_nested_net(lab.folder / "net.onnx")
    lab.write(options="threads = 1\nruns = 40")
    lab.sweep(store=baseline)
    stored = baseline.read_bytes()
    lab.add_models(1)
    gate = ["sweep", lab.grid, "--baseline", baseline, "--fail-above", "200%"]
    assert "the baseline has no result for 1 job" in command(*gate).stdout

    save_nested_net(lab.folder / "net.onnx", second_kernel=9)
    table = command(*gate, status=1).stdout
    assert re.search(r"Regressed  net.onnx on local\n.*time grew.*\n +/net/body/Conv: ", table)
    history = "SELECT count(*) FROM measurements WHERE model = 'net.onnx' GROUP BY model_sha256"
    assert max(lab.query(history)) == (2,), "it was measured again before failing"
    assert lab.sweep(baseline=baseline, fail_above=2).failure == "1 job regressed"
    assert baseline.read_bytes() == stored


def test_a_regression_that_does_not_show_again_passes(lab):
    baseline = lab.folder / "release.sqlite"
    save_nested_net(lab.folder / "net.onnx", second_kernel=9)
    lab.write(options="threads = 1\nruns = 40")
    lab.sweep()
    save_nested_net(lab.folder / "net.onnx")
    (quick,) = lab.sweep(store=baseline).results
    lab.query(f"UPDATE measurements SET model_sha256 = '{quick.model_sha256}'")  # A bad moment.
    assert reused(lab.sweep()) == [True]
    report = lab.sweep(baseline=baseline, fail_above=2)
    assert (report.failure, reused(report)) == (None, [False])


def test_a_gate_that_could_not_fail_is_refused(lab):
    lab.add_models(1)
    lab.write()
    lab.sweep()
    other = shutil.copy(lab.store, lab.folder / "other.sqlite")
    lab.write(options="runs = 3")
    for baseline, message in [
        (lab.store, "own store"),
        (other, "no result for any job"),
        (lab.folder / "missing.sqlite", "there is no store"),
        (None, "needs a baseline"),
    ]:
        with pytest.raises(lamina.InvalidError, match=message):
            lab.sweep(baseline=baseline, fail_above=0.05)
    assert "--baseline is empty" in lamina_error("sweep", lab.grid, "--baseline", "")


def test_other_files_are_not_taken_for_a_store_or_overwritten(lab):
    lab.add_models(1)
    lab.write()
    with pytest.raises(lamina.InvalidError, match="not a database"):
        lab.sweep(store=lab.grid)
    lab.query("CREATE TABLE recipes (name)")
    with pytest.raises(lamina.InvalidError, match="not the store of a sweep"):
        lab.sweep()
    assert "would overwrite" in lamina_error("sweep", lab.grid, "-o", lab.store)
    assert lab.query("SELECT name FROM sqlite_master") == [("recipes",)]


def test_stored_sweeps_still_serve(lab):
    folders = sorted(ROOT.glob("tests/fixtures/sweep-*"))
    assert folders
    for folder in folders:
        shutil.copytree(folder, lab.folder, dirs_exist_ok=True)
        baseline = shutil.copy(lab.store, lab.folder / "release.sqlite")
        history = "SELECT id, model, options, status, median_us, report FROM measurements"
        before = lab.query(history)
        report = lab.sweep(baseline=baseline, fresh=True)
        saved = json.loads((folder / "lab.json").read_text())["results"]
        compared = [result.baseline and result.baseline.median_us for result in report.results]
        assert compared == [result["median_us"] for result in saved]
        assert lab.query(history)[: len(before)] == before
    lab.query("PRAGMA user_version = 1000")
    with pytest.raises(lamina.UnsupportedError, match="later Lamina"):
        lab.sweep()


def test_the_manual_names_every_column_and_its_queries_run(lab):
    (lab.folder / "models").mkdir()
    save_products(lab.folder / "models/net.onnx", ["only"])
    lab.write(models='["models/*.onnx"]')
    (result,) = lab.sweep().to_dict()["results"]
    manual = (ROOT / "docs/sweep-results.md").read_text()
    columns = [name for (name,) in lab.query("SELECT name FROM pragma_table_info('results')")]
    assert [name for name in [*columns, *result] if not re.search(f"`{name}[`[]", manual)] == []
    trend, slowest = re.search("```sql\n(.*?)```", manual, re.DOTALL)[1].split("\n\n")
    assert lab.query(trend) == [(result["measured_at"], "local", result["median_us"])]
    assert lab.query(slowest)[0][2] == "only"


def test_a_script_needs_no_main_guard_and_the_package_has_the_command(lab):
    lab.add_models(1)
    lab.write()
    (lab.folder / "night.py").write_text("import lamina\nprint(lamina.sweep('lab.toml'))\n")
    package = os.path.dirname(os.path.dirname(lamina.__file__))
    place = {"cwd": lab.folder, "env": os.environ | {"PYTHONPATH": package}, "text": True}
    assert subprocess.check_output([sys.executable, "night.py"], **place).count("1 measured") == 1
    again = subprocess.check_output([sys.executable, "-m", "lamina", "sweep", "lab.toml"], **place)
    assert "1 reused" in again


def test_without_python_the_command_says_how_to_get_it(lab):
    lab.add_models(1)
    lab.write()
    alone = shutil.copy(LAMINA, lab.folder / "lamina")
    for environment in ({"PATH": str(lab.folder)}, {"LAMINA_PYTHON": sys.executable}):
        ran = subprocess.run([alone, "sweep", lab.grid], env=environment, capture_output=True)
        assert ran.returncode == 3 and b"pip install lamina" in ran.stderr, ran.stderr


def test_a_scheduler_needs_the_extra(lab, monkeypatch):
    lab.add_models(1)
    lab.write()
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(lamina.UnsupportedError, match=r"lamina\[cluster\]"):
        lab.sweep(scheduler="tcp://127.0.0.1:1")
    assert outcomes(lab.sweep()) == {("net0.onnx", "local"): "ok"}
