"""Sweeps on a real Dask scheduler and workers."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import lamina
from lamina._sweep import cluster
from remote_support import wait_until
from support import lamina_error
from sweep_support import PACED, Board, outcomes


def rows(report):
    """Without what differs from one measurement to the next."""
    results = report.to_dict()["results"]
    for result in results:
        result["layers"] = [(layer["name"], layer["kernel"]) for layer in result["layers"]]
        result["median_us"] = result["median_us"] is not None
        del result["measured_at"], result["warnings"]
    return results


def test_the_same_grid_gives_the_same_rows_and_a_killed_worker_costs_none(lab, monkeypatch):
    boards = [Board(lab, "a"), Board(lab, "b")]
    lab.add_models(4)
    (lab.folder / "broken.onnx").write_bytes(b"not a model")
    lab.write(["local", *boards], PACED)
    here = lab.sweep(store=lab.folder / "here.sqlite")
    lab.start_scheduler()
    doomed = lab.start_worker("local", boards[0], boards[1])
    with ThreadPoolExecutor() as background:
        sweep = background.submit(lab.sweep, scheduler=lab.scheduler)
        wait_until(lambda: len(boards[0].records("load")) >= 4 + 2, seconds=120)
        doomed.kill()
        monkeypatch.setattr(cluster, "_LONGEST_ABSENCE_SECONDS", 300)
        workers = [lab.start_worker("local", *boards), lab.start_worker(boards[0])]
    assert rows(sweep.result()) == rows(here)
    assert here.failure == "3 jobs failed"
    (lab.folder / "broken.onnx").unlink()
    lab.query("DELETE FROM measurements WHERE model = 'broken.onnx'")
    lab.assert_each_job_succeeded_once(12)

    # Two sweeps at once, and two workers that reach the first board.
    lab.write(boards, PACED)
    with ThreadPoolExecutor() as background:
        stores = [lab.folder / f"{name}.sqlite" for name in ("one", "two")]
        both = [background.submit(lab.sweep, scheduler=lab.scheduler, store=s) for s in stores]
    assert [sweep.result().failure for sweep in both] == [None, None]
    for board in boards:
        board.assert_no_overlap()
        assert sum(record["uploaded_bytes"] > 0 for record in board.records()) == 4

    workers[0].end()
    monkeypatch.setattr(cluster, "_LONGEST_ABSENCE_SECONDS", 0.5)
    lab.write(boards, models='["net0.onnx"]')
    report = lab.sweep(scheduler=lab.scheduler)
    assert list(outcomes(report).values()) == ["ok", "failed"]
    assert report.results[1].error == f'no worker has --resources "{boards[1].address}=1"'


def test_workers_without_resources_serve_and_a_lost_scheduler_ends_the_sweep(lab):
    board = Board(lab, "board")
    lab.add_models(6)
    lab.write([board], PACED)
    lab.start_scheduler()
    lab.start_worker()
    with ThreadPoolExecutor() as background:
        sweep = background.submit(lab.sweep, scheduler=lab.scheduler)
        wait_until(lambda: len(board.records("load")) >= 2, seconds=120)
        lab.scheduler_process.end()
    with pytest.raises(lamina.DeviceError, match="lost the scheduler"):
        sweep.result()
    assert lab.sweep().results[0].reused
    lab.assert_each_job_succeeded_once(6)


def test_a_scheduler_that_is_not_there_is_named(lab):
    lab.add_models(1)
    lab.write()
    impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.2s"}
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        said = lamina_error("sweep", lab.grid, "--scheduler", address, status=4, env=impatient)
    assert f"cannot reach the scheduler at {address}" in said and "Traceback" not in said
    said = lamina_error("sweep", lab.grid, "--scheduler", address.replace("tcp", "pct"))
    assert "not the address of a scheduler" in said and "Traceback" not in said
