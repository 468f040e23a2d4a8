"""The SQLite file that holds a sweep's results. docs/sweep-results.md describes it to users."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from lamina._sweep.fingerprint import Fingerprint
from lamina._sweep.grid import Job
from lamina._sweep.text import path_text
from lamina.errors import InvalidError, UnsupportedError

_APPLICATION_ID = int.from_bytes(b"Lami", "big")
_SCHEMA_VERSION = 1
# A user's long query holds up a write, and must not end the night's work.
_BUSY_SECONDS = 600

_SCHEMA = (
    """CREATE TABLE measurements (
    id INTEGER PRIMARY KEY,
    is_current INTEGER NOT NULL,
    measured_at TEXT NOT NULL,
    model TEXT NOT NULL,
    machine TEXT NOT NULL,
    options TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('ok', 'failed')),
    error TEXT,
    median_us REAL,
    total_bytes INTEGER,
    model_sha256 TEXT NOT NULL,
    inputs_sha256 TEXT NOT NULL,
    address TEXT NOT NULL,
    machine_description TEXT,
    lamina_version TEXT NOT NULL,
    report TEXT
)""",
    "CREATE INDEX by_cell ON measurements (model, machine, options)",
    "CREATE UNIQUE INDEX one_current ON measurements (model, machine, options) WHERE is_current",
    "CREATE VIEW results AS SELECT * FROM measurements WHERE is_current",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_SCHEMA_VERSION}",
)
_IN_CELL = "model = ? AND machine = ? AND options = ?"


@dataclass(frozen=True)
class Measurement:
    """The columns that come from running a job."""

    measured_at: str
    status: str
    error: str | None = None
    median_us: float | None = None
    total_bytes: int | None = None
    machine_description: str | None = None
    report: str | None = None


_MEASURED = ", ".join(field.name for field in fields(Measurement))


class Store:
    """Every change is in a transaction, so a kill at any point leaves whole results."""

    def __init__(self, path: str, version: str, *, must_exist: bool = False) -> None:
        self._name = path_text(path)
        self._version = version
        self._added: list[tuple[Job, dict[str, object]]] = []
        if must_exist and not os.path.isfile(path):
            raise InvalidError(f"there is no store {self._name}")
        with self._naming_errors():
            # The default journal keeps a store one file, which can be copied or lie on NFS.
            self._database = sqlite3.connect(
                Path(path).absolute(), timeout=_BUSY_SECONDS, isolation_level=None
            )
        try:
            if not must_exist:
                self._create_if_empty()
            self._check_schema()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def add(self, job: Job, fingerprint: Fingerprint, measurement: Measurement) -> None:
        """It is written by the next `commit`."""
        row = dict(zip(("model", "machine", "options"), job.cell, strict=True))
        self._added.append((job, row | self._conditions(job, fingerprint) | asdict(measurement)))

    def commit(self) -> None:
        """Results that arrive together share one wait for the disk, which is what limits a lab."""
        if not self._added:
            return
        with self._transaction():
            # An interrupt may now lose these to the next start, but cannot write them twice.
            added, self._added = self._added, []
            for job, row in added:
                self._retire(job)
                self._database.execute(
                    f"INSERT INTO measurements (is_current, {', '.join(row)}) "
                    f"VALUES (1{', ?' * len(row)})",
                    tuple(row.values()),
                )

    def reuse(self, job: Job, fingerprint: Fingerprint, machine: str | None) -> Measurement | None:
        """The job's last measurement, if it still holds for a machine of this description."""
        conditions = self._conditions(job, fingerprint)
        unchanged = " AND ".join(f"{column} = ?" for column in conditions)
        with self._naming_errors():
            rows = self._database.execute(
                f"SELECT id, is_current, {_MEASURED} FROM measurements WHERE {_IN_CELL} "
                f"AND {unchanged} ORDER BY id DESC LIMIT 1",
                (*job.cell, *conditions.values()),
            ).fetchall()
        if not rows:
            return None
        row_id, is_current, *columns = rows[0]
        last = Measurement(*columns)
        if last.status != "ok" or machine not in (None, last.machine_description):
            return None
        if not is_current:
            with self._transaction():
                self._retire(job)
                self._database.execute(
                    "UPDATE measurements SET is_current = 1 WHERE id = ?", (row_id,)
                )
        return last

    def last_success(self, job: Job) -> Measurement | None:
        """For a baseline, whose model and version of Lamina may well be others."""
        with self._naming_errors():
            rows = self._database.execute(
                f"SELECT {_MEASURED} FROM measurements WHERE {_IN_CELL} AND status = 'ok' "
                "ORDER BY is_current DESC, id DESC LIMIT 1",
                job.cell,
            ).fetchall()
        return Measurement(*rows[0]) if rows else None

    def _conditions(self, job: Job, fingerprint: Fingerprint) -> dict[str, str]:
        return {
            "model_sha256": fingerprint.model_sha256,
            "inputs_sha256": fingerprint.inputs_sha256,
            "address": job.machine.public_address,
            "lamina_version": self._version,
        }

    def _retire(self, job: Job) -> None:
        self._database.execute(
            f"UPDATE measurements SET is_current = 0 WHERE {_IN_CELL} AND is_current", job.cell
        )

    def _create_if_empty(self) -> None:
        with self._transaction():
            if not self._database.execute("SELECT 1 FROM sqlite_master").fetchall():
                for statement in _SCHEMA:
                    self._database.execute(statement)

    def _check_schema(self) -> None:
        with self._naming_errors():
            (application,) = self._database.execute("PRAGMA application_id").fetchone()
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise InvalidError(f"{self._name} is not the store of a sweep")
        if version > _SCHEMA_VERSION:
            raise UnsupportedError(
                f"{self._name} has schema {version}, from a later Lamina; this one reads up to "
                f"{_SCHEMA_VERSION}"
            )

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._naming_errors(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InvalidError(f"cannot use {self._name} as a store: {error}") from None
