"""What `lamina run` writes: whole sets of files, from sequences that it does not keep in memory."""

import resource

import numpy as np
import pytest

from support import input_flags, lamina_error, lamina_json, node, random_array, save_model, value


def limit(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("option", ["--output-dir", "--dump-root"])
def test_a_failed_write_leaves_the_folder_as_it_was(tmp_path, option):
    nodes = [node("Neg", "x", "small"), node("Expand", "small size", "large")]
    outputs = [value("small", [1]), value("large", [50_000])]
    path = save_model(tmp_path / "m.onnx", nodes, [value("x", [1])], outputs, {"size": [50_000]})
    folder = tmp_path / "results"
    lamina_json("run", path, "--input", "x=1", option, folder)
    before = contents(folder)
    full_disk = limit(resource.RLIMIT_FSIZE, 100_000)
    assert "cannot write" in lamina_error(
        "run", path, "--input", "x=2", option, folder, **full_disk
    )
    assert contents(folder) == before


def cache_job(folder, rows):
    width = rows.shape[-1]
    inputs = [value("past", ["length", width]), value("row", [1, width])]
    path = save_model(
        folder / "cache.onnx",
        [node("Concat", "past row", "now", axis=0)],
        inputs,
        [value("now", None)],
    )
    flags = input_flags(folder, {"row": rows}, "--input-sequence")
    flags += input_flags(folder, {"past": rows[0, :0]})
    return ["run", path, *flags, "--carry", "now=past", "--threads", 1]


def test_a_growing_cache_is_not_kept(tmp_path):
    """Its 400 steps add up to 78 MiB, which is more than the process may allocate."""
    job = cache_job(tmp_path, random_array(400, 1, 256))
    report = lamina_json(*job, **limit(resource.RLIMIT_DATA, 48 << 20))
    assert [output["shape"] for output in report["outputs"]] == [[n + 1, 256] for n in range(400)]


def test_more_frames_than_descriptors(tmp_path):
    rows, folder = random_array(300, 1, 2), tmp_path / "results"
    few = limit(resource.RLIMIT_NOFILE, 200)
    report = lamina_json(*cache_job(tmp_path, rows), "--output-dir", folder, **few)
    assert len(contents(folder)) == 300
    for count, output in enumerate(report["outputs"], 1):
        np.testing.assert_array_equal(np.load(output["file"]), rows[:count, 0])


def test_figures_of_a_sequence_are_those_of_its_stack(tmp_path):
    frames = np.float32([[np.nan, np.inf], [1, 7], [7, -2], [np.nan, 4]])
    path = save_model(
        tmp_path / "m.onnx", [node("Identity", "x", "y")], [value("x", None)], [value("y", None)]
    )
    reports = [
        lamina_json(
            "run", path, *input_flags(tmp_path, {"x": frames}, flag), "--output-dir", tmp_path
        )
        for flag in ("--input", "--input-sequence")
    ]
    assert reports[1]["runs"] == 4 and reports[1]["outputs"] == reports[0]["outputs"]
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), frames)
