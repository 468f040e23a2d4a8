"""A sweep's TOML file: its mistakes are named before anything runs."""

import re

import pytest

import lamina
from lamina import _options
from lamina._sweep import options
from lamina._sweep.grid_file import read_grid
from support import ROOT

MODELS = 'models = ["*.onnx"]\n'
OPTIONS = MODELS + "[options]\n"

MISTAKES = {
    "": "it lists no models",
    'models = ["a.onnx"\nmachines = []': r"not valid TOML.*line 2",
    'models =\u00a0["*.onnx"]': "line 1 has a no-break space",
    'model = ["*.onnx"]': "did you mean 'models'",
    'models = ["*.onxx"]': r"model 1: no file matches '\*.onxx'",
    'models = ["."]': "is a folder",
    "models = ['sub\\net.onnx']": "separate folders with /",
    "models = [3]": "a string or a table",
    'models = [{ name = "a" }]': "it needs path",
    'models = [{ path = "*.onnx", name = "a" }]': "matches 2 files",
    'models = [{ path = "net0.onnx" }, { path = "./net0.onnx" }]': "model 2: .* has a table",
    MODELS + "threads = 2": r"belongs under \[options\]",
    MODELS + 'machines = ["board"]': "machine 1: an address is local, ssh",
    MODELS + 'machines = ["local", "local"]': "machine 2: 'local' is listed twice",
    MODELS + 'machines = [{ address = "local", key_file = "k" }]': "only with tcp",
    MODELS + 'machines = ["ssh://pi:hunter2@board"]': "cannot hold a password",
    MODELS + 'machines = ["http://pi:hunter2@board"]': "an address is",
    MODELS + 'machines = [{ address = "tcp://b:1", key = "hunter2" }]': "give a machine a key_file",
    OPTIONS + 'machines = ["local"]': r"must come before the line \[options\]",
    OPTIONS + "thread = 1": "did you mean 'threads'",
    OPTIONS + "threads = []": "no values to try",
    OPTIONS + 'threads = [1, "two"]': "must be a whole number",
    OPTIONS + "threads = -1": "must be at least 1",
    OPTIONS + "threads = true": "cannot be true or false",
    OPTIONS + 'isolated = "false"': "must be true or false",
    OPTIONS + 'executor = "grpah"': r"one of graph\|vm",
    OPTIONS + 'target = "arm65"': "arm65",
    OPTIONS + 'memory_budget = "lots"': "must be a size",
    OPTIONS + "cores = [0, 1]": r"as in \[\[0, 1\]\]",
    OPTIONS + 'shapes = { x = "1x3" }': "whole numbers",
    OPTIONS + "timeout = [1, 2]": "one number of seconds",
    OPTIONS + 'inputs = "x.npy"': "must be a table",
    OPTIONS + 'inputs = { x = "x.npy" }': "there is no file 'x.npy'",
    OPTIONS + "inputs = { x = nan }": "cannot hold",
}


@pytest.mark.parametrize("text", MISTAKES, ids=MISTAKES.values())
def test_mistakes_are_named(lab, text):
    lab.add_models(2)
    lab.grid.write_text(text, encoding="utf-8")
    with pytest.raises(lamina.InvalidError, match=f"lab.toml: .*{MISTAKES[text]}") as raised:
        lab.sweep()
    assert "hunter2" not in str(raised.value) and not lab.store.exists()


def test_limits(lab):
    lab.add_models(1)
    many = list(range(1, 201))
    for text in (
        MODELS + "#" * 2**20,
        MODELS + f"machines = {[f'tcp://b{n}' for n in range(501)]}",
        OPTIONS + f"threads = {many}\nruns = {many}\nperiod_ms = {many}",
    ):
        lab.grid.write_text(text)
        with pytest.raises(lamina.LimitError, match="at most"):
            lab.sweep()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows(lab, encoding):
    (lab.folder / "größe [1].onnx").touch()
    text = 'models = "größe [1].onnx"\r\n[options]\r\nthreads = [1, 2, 1,]'
    lab.grid.write_bytes(text.encode(encoding))
    grid = read_grid(str(lab.grid))
    assert [job.cell for job in grid.jobs(grid.machines[0])] == [
        ("größe [1].onnx", "local", f'{{"threads": {threads}}}') for threads in (1, 2)
    ]
    lab.grid.write_bytes(text.encode("cp1252"))
    with pytest.raises(lamina.InvalidError, match="line 1 is not UTF-8"):
        read_grid(str(lab.grid))


def test_every_option_of_the_table_is_an_option_of_a_sweep():
    assert {o.name for o in _options.OPTIONS if o.kind != "bench"} < set(options.NAMES)


def test_the_files_in_the_manual(lab):
    (lab.folder / "models").mkdir()
    for name in ("models/net.onnx", "models/bert.onnx", "vad.onnx", "frames.npy"):
        (lab.folder / name).touch()
    counts = []
    for text in re.findall("```toml\n(.*?)```", (ROOT / "docs/sweep.md").read_text(), re.DOTALL):
        lab.grid.write_text(text)
        grid = read_grid(str(lab.grid))
        counts.append([len(list(grid.jobs(machine))) for machine in grid.machines])
    assert counts == [[4, 4], [4, 4]]
