"""A lab on loopback: models, agents, a Dask cluster, and sweeps."""

import contextlib
import itertools
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys

import lamina
from profiled_models import save_products
from remote_support import wait_until
from support import LAMINA

QUICK = "threads = 1\nruns = 2\n"
PACED = QUICK + "period_ms = 50\n"  # Each job then takes 0.2 s, mostly asleep.


class Board:
    """An agent that keeps a job log."""

    def __init__(self, lab, name, *options):
        self._lab, self._options = lab, options
        self.folder = lab.folder / name
        self.folder.mkdir(exist_ok=True)
        self.log = self.folder / "jobs"
        self.port = 0
        self.start()

    def start(self):
        command = [LAMINA.with_name("lamina-agent"), "--listen", f"127.0.0.1:{self.port}"]
        command += ["--cache-dir", self.folder, "--job-log", self.log, *self._options]
        self.process = self._lab.start(command)
        self.port = int(self.process.wait_for(r"listening on 127\.0\.0\.1:(\d+)")[1])
        self.address = f"tcp://127.0.0.1:{self.port}"

    def records(self, job=None):
        records = map(json.loads, self.log.read_text().splitlines())
        return [record for record in records if job in (None, record["job"])]

    def assert_no_overlap(self):
        records = sorted(self.records(), key=lambda record: record["start_us"])
        assert len(records) > 1
        for earlier, later in itertools.pairwise(records):
            assert earlier["start_us"] <= earlier["end_us"] <= later["start_us"]


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("w") as errors:
            arguments = list(map(str, command))
            super().__init__(arguments, stderr=errors, start_new_session=True, **options)

    def said(self):
        return self._log.read_text()

    def wait_for(self, pattern):
        return wait_until(lambda: re.search(pattern, self.said()), seconds=120)

    def end(self):
        if self.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.grid = folder / "lab.toml"
        self.store = folder / "lab.sqlite"
        self._processes = []

    def close(self):
        for process in self._processes:
            process.end()

    def start(self, command, **options):
        log = self.folder / f"process_{len(self._processes)}.log"
        self._processes.append(Process(command, log, **options))
        return self._processes[-1]

    def add_models(self, count):
        for index in range(count):
            save_products(self.folder / f"net{index}.onnx", [f"layer{n}" for n in range(index + 1)])

    def write(self, machines=("local",), options=QUICK, models='["*.onnx"]'):
        addresses = [getattr(machine, "address", machine) for machine in machines]
        listed = machines if isinstance(machines, str) else json.dumps(addresses)
        text = f"models = {models}\nmachines = {listed}\n[options]\n{options}"
        self.grid.write_text(text, encoding="utf-8")

    def sweep(self, **options):
        return lamina.sweep(self.grid, **options)

    def start_sweep(self, *options):
        return self.start([LAMINA, "sweep", self.grid, *options], stdout=subprocess.DEVNULL)

    def query(self, statement):
        with contextlib.closing(sqlite3.connect(self.store, timeout=60)) as database, database:
            return database.execute(statement).fetchall()

    def assert_each_job_succeeded_once(self, jobs):
        successes = self.query(
            "SELECT count(*) FROM measurements WHERE status = 'ok' GROUP BY model, machine, options"
        )
        assert successes == [(1,)] * jobs
        assert self.query("SELECT status FROM results") == [("ok",)] * jobs

    def start_scheduler(self):
        self.scheduler_process = self._start_dask("scheduler", "--port", "0")
        self.scheduler = self.scheduler_process.wait_for(r"Scheduler at:\s+(\S+)")[1]

    def start_worker(self, *machines):
        resources = " ".join(f"{getattr(m, 'address', m)}=1" for m in machines)
        options = ["--no-nanny", "--nthreads", "3", "--resources", resources]
        worker = self._start_dask("worker", self.scheduler, *options)
        worker.wait_for("Registered to")
        return worker

    def _start_dask(self, program, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *options]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        package = os.path.dirname(os.path.dirname(lamina.__file__))
        scratch = {"PYTHONPATH": package, "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        return self.start(command, env=os.environ | scratch)


def outcomes(report):
    return {(result.model, result.machine): result.status for result in report.results}
