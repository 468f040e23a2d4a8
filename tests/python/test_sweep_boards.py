"""Sweeps over agents on loopback: taking turns, kills, and secrets."""

import fcntl
import os
import re
import shlex
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import lamina
from lamina._sweep import locks
from remote_support import wait_until
from support import LAMINA
from support import lamina as command
from sweep_support import PACED, QUICK, Board, outcomes


def descendants(pid):
    parents = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{entry}/stat") as stat:
                parents[int(entry)] = int(stat.read().rpartition(")")[2].split()[1])
        except OSError:
            continue
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


def has_ended(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_two_sweeps_and_two_addresses_share_a_board_and_programs_are_sent_once(lab, monkeypatch):
    board = Board(lab, "board")
    agent = LAMINA.with_name("lamina-agent")
    by_login = f"exec:{agent} --stdio --cache-dir {board.folder} --job-log {board.log}"
    lab.add_models(3)
    lab.write([board, by_login], PACED)
    first = lab.start_sweep()
    monkeypatch.setenv("XDG_CACHE_HOME", str(lab.folder / "another_host"))
    second = lab.start_sweep("--store", lab.folder / "second.sqlite")
    assert (first.wait(120), second.wait(120)) == (0, 0)
    board.assert_no_overlap()
    assert len(board.records("profile")) == 12
    assert len({record["client"] for record in board.records()}) == 4
    assert sum(record["uploaded_bytes"] > 0 for record in board.records("load")) == 3


def test_a_busy_board_holds_up_no_other_and_its_jobs_wait_past_their_timeout(lab):
    busy, free = Board(lab, "busy"), Board(lab, "free")
    lab.add_models(2)
    lab.write([busy, free], QUICK + "timeout = 3")
    with ThreadPoolExecutor() as background, open(busy.folder / "queue.lock", "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        sweep = background.submit(lab.sweep)
        wait_until(lambda: len(free.records("profile")) == 2, seconds=120)
        with pytest.raises(lamina.DeviceError, match="waiting for another client"):
            device = lamina.rpc.connect(busy.address).cpu()
            lamina.GraphModule(lamina.build(lab.folder / "net0.onnx"), device, timeout=4)
        assert busy.records() == [] and not sweep.done()
    assert sweep.result().failure is None


def test_nothing_is_compiled_for_a_board_during_a_local_measurement(lab):
    board = Board(lab, "board")
    lab.add_models(1)
    lab.write([board])
    with ExitStack() as measuring:
        with locks.board_turn(board.address):
            sweep = lab.start_sweep()
            wait_until(lambda: len(descendants(sweep.pid)) >= 2, seconds=120)  # It has a runner.
            measuring.enter_context(locks.alone_on_the_host())
        time.sleep(1)
        assert board.records() == [] and sweep.poll() is None
    assert sweep.wait(120) == 0


def test_a_local_measurement_waits_for_compiling_to_end(lab):
    lab.add_models(1)
    lab.write()
    with locks.sharing_the_host():
        sweep = lab.start_sweep()
        wait_until(lambda: len(descendants(sweep.pid)) >= 2, seconds=120)
        time.sleep(1)
        assert lab.query("SELECT * FROM results") == [] and sweep.poll() is None
    assert sweep.wait(120) == 0


def test_killing_the_sweep_loses_and_duplicates_nothing(lab):
    boards = [Board(lab, "a"), Board(lab, "b")]
    lab.add_models(8)
    lab.write(boards, PACED)
    for how in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        sweep = lab.start_sweep()
        sweep.wait_for(r"\[\d+/16\]")
        helpers = descendants(sweep.pid)
        (os.killpg if how == signal.SIGINT else os.kill)(sweep.pid, how)
        assert sweep.wait(60) == -how
        wait_until(lambda helpers=helpers: all(map(has_ended, helpers)))
        announced = re.findall(r"\] (\S+) on (\S+): ", sweep.said())
        assert set(announced) <= set(lab.query("SELECT model, machine FROM results"))
        assert "Traceback" not in sweep.said()
        assert ("start again" in sweep.said()) == (how == signal.SIGINT)
    report = lab.sweep()
    assert report.failure is None and 3 <= sum(result.reused for result in report.results) < 16
    lab.assert_each_job_succeeded_once(16)
    for board in boards:
        board.assert_no_overlap()


@pytest.mark.parametrize("parent_dies_slowly", [False, True])
def test_a_killed_job_process_is_tried_again(lab, parent_dies_slowly):
    lab.add_models(4)
    lab.write(options=PACED)
    sweep = lab.start_sweep()
    sweep.wait_for(r"\[1/4\]")
    parent, runner = descendants(sweep.pid)
    os.kill(parent, signal.SIGSTOP if parent_dies_slowly else signal.SIGKILL)
    os.kill(runner, signal.SIGKILL)
    if parent_dies_slowly:
        time.sleep(0.5)  # For the sweep to ask it for another runner.
        os.kill(parent, signal.SIGKILL)
    assert sweep.wait(120) == 0, sweep.said()
    lab.assert_each_job_succeeded_once(4)


def test_a_lost_board_fails_only_its_own_jobs_and_the_next_start_completes_them(lab):
    lost, kept = Board(lab, "lost"), Board(lab, "kept")
    lab.add_models(6)
    lab.write([lost, kept], PACED)
    with ThreadPoolExecutor() as background:
        sweep = background.submit(lab.sweep)
        wait_until(lambda: len(lost.records("load")) >= 2, seconds=120)
        lost.process.end()
    statuses = outcomes(sweep.result())
    assert [s for (_, machine), s in statuses.items() if machine == kept.address] == ["ok"] * 6
    assert statuses["net0.onnx", lost.address] == "ok"
    assert statuses["net5.onnx", lost.address] == "failed"
    assert "cannot connect" in sweep.result().table()

    lost.start()
    assert lab.sweep().failure is None
    lab.assert_each_job_succeeded_once(12)
    assert len(kept.records("profile")) == 6

    lost.process.end()
    assert all(result.reused for result in lab.sweep().results)


def test_an_agent_that_comes_back_costs_no_job(lab):
    board = Board(lab, "board")
    lab.add_models(4)
    lab.write([board], PACED)
    sweep = lab.start_sweep()
    wait_until(lambda: len(board.records("load")) >= 2, seconds=120)
    board.process.end()
    board.start()
    assert sweep.wait(120) == 0, sweep.said()
    lab.assert_each_job_succeeded_once(4)


def test_keys_and_passwords_reach_no_store_report_or_log(lab):
    command("keygen", lab.folder / "board.key")
    key = (lab.folder / "board.key").read_text().split()[-1]
    board = Board(lab, "board", "--key-file", lab.folder / "board.key")
    agent = shlex.quote(str(LAMINA.with_name("lamina-agent")))
    lab.add_models(1)
    lab.write(
        f"""[{{ name = "keyed", address = "{board.address}", key_file = "board.key" }},
        {{ name = "pasted", address = "{board.address}", key_file = "{key}" }},
        "exec:TOKEN=hunter2 {agent} --stdio",
        "exec:echo denied -phunter2 hunter2 >&2"]"""
    )
    finished = command("sweep", lab.grid, status=1)
    report = lab.sweep(progress=False)
    assert [result.status for result in report.results] == ["ok", "failed", "ok", "failed"]
    assert re.fullmatch("exec:echo#[0-9a-f]+", report.results[3].machine)
    stored = lab.store.read_bytes().decode(errors="replace")
    for text in (finished.stdout, finished.stderr, stored, report.json(), report.html()):
        assert "hunter2" not in text and key not in text
