"""A model, its external data or a program is overwritten or cut short while it is loaded."""

import os
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest

import lamina
from support import ROOT, node, random_array, save_model, value

LARGE, SMALL = 8192, 16  # Rows of a table. Only files of over a megabyte are mapped.
ROWS = np.array([1, -1])


def save_lookup(folder, rows, form):
    """Returns the file to load, the one that holds the table, and the right answer."""
    table = random_array(rows, 64)
    nodes = [
        node("Gather", "table rows", "found"),
        node("Abs", "found", "size"),
        node("Neg", "size", "y"),
    ]
    ports = [value("rows", [2], np.int64)], [value("y", [2, 64])]
    path = holder = save_model(folder / "model.onnx", nodes, *ports, {"table": table})
    if form == "external":
        holder = folder / "model.data"
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=holder.name)
    elif form == "program":
        holder = folder / "model.lam"
        lamina.build(path).export_library(holder)
        path = holder
    return path, holder, -abs(table[ROWS])


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(bytes(path.stat().st_size))


def truncate(path):
    os.truncate(path, 0)


def answer(module):
    module.run(rows=ROWS)
    return module.get_output(0)


@pytest.mark.filterwarnings("ignore::lamina.Note")
@pytest.mark.parametrize("change", [overwrite, truncate])
@pytest.mark.parametrize("form", ["inline", "external"])
@pytest.mark.parametrize("rows", [SMALL, LARGE])
def test_a_built_model_keeps_its_answer(tmp_path, rows, form, change):
    path, holder, expected = save_lookup(tmp_path, rows, form)
    lib = lamina.build(path)
    module = lamina.GraphModule(lib)
    change(holder)
    np.testing.assert_array_equal(answer(module), expected)
    np.testing.assert_array_equal(answer(lamina.VirtualMachine(lib)), expected)
    # A tensor that was fused away takes another compilation of the source.
    if rows == SMALL:
        np.testing.assert_array_equal(module.debug_get_output("size"), -expected)
    else:
        with pytest.raises(lamina.InvalidError, match=f"{holder.name} was changed"):
            module.debug_get_output("size")


@pytest.mark.parametrize("change", [overwrite, truncate])
@pytest.mark.parametrize("load", [lamina.load_module, lamina.build])
def test_a_mapped_program_refuses_all_use(tmp_path, load, change):
    path, _, expected = save_lookup(tmp_path, LARGE, "program")
    lib = load(path)
    module = lamina.GraphModule(lib)
    np.testing.assert_array_equal(answer(module), expected)
    change(path)
    for use in [
        module.run,
        module.benchmark,
        module.profile,
        lambda: module.debug_get_output("table"),
        lambda: lamina.VirtualMachine(lib),
        lambda: lib.export_library(tmp_path / "copy.lam"),
    ]:
        with pytest.raises(lamina.InvalidError, match=r"model\.lam was changed"):
            use()
    assert not (tmp_path / "copy.lam").exists()


@pytest.mark.parametrize("change", [overwrite, truncate])
@pytest.mark.parametrize(("rows", "copy"), [(SMALL, False), (LARGE, True)])
def test_a_copied_program_keeps_its_answer(tmp_path, rows, copy, change):
    path, _, expected = save_lookup(tmp_path, rows, "program")
    module = lamina.GraphModule(lamina.load_module(path, copy=copy))
    change(path)
    np.testing.assert_array_equal(answer(module), expected)


def test_a_mapped_program_may_be_replaced_moved_or_removed(tmp_path):
    path, _, expected = save_lookup(tmp_path, LARGE, "program")
    module = lamina.GraphModule(lamina.load_module(path))
    os.link(path, tmp_path / "old.lam")
    save_lookup(tmp_path, SMALL, "program")
    (tmp_path / "old.lam").rename(tmp_path / "older.lam").unlink()
    np.testing.assert_array_equal(answer(module), expected)


def test_other_bus_errors_still_end_the_process(tmp_path):
    path, _, _ = save_lookup(tmp_path, LARGE, "program")
    script = """if True:
        import lamina, mmap, resource, sys
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        lib = lamina.load_module(sys.argv[1])
        with open(sys.argv[2], "r+b") as file:
            mapped = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
        mapped[-1]
    """
    command = [sys.executable, "-c", script, path, tmp_path / "model.onnx"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
    assert subprocess.run(command, env=environment, timeout=60).returncode == -signal.SIGBUS
