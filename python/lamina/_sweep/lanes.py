"""What one machine does, step by step: which jobs run, which run again, and what is kept."""

import json
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, TypeAlias, TypeVar

from lamina import _core
from lamina._sweep.baseline import Baseline
from lamina._sweep.fingerprint import Fingerprints
from lamina._sweep.grid import Grid, Job, Machine
from lamina._sweep.messages import Failure, Reply, Request
from lamina._sweep.progress import Progress
from lamina._sweep.results import Comparison, SweepResult, pack_layers
from lamina._sweep.store import Measurement, Store

_Value = TypeVar("_Value")

# Yields each request, and is sent its reply.
Steps: TypeAlias = Generator[Request, Reply, _Value]


@dataclass(frozen=True)
class Setting:
    """What the lanes of a sweep share."""

    grid: Grid
    store: Store
    fingerprints: Fingerprints
    baseline: Baseline | None
    fresh: bool
    progress: Progress


class Lane:
    """A lane has one request out at a time, so its machine runs one job at a time."""

    def __init__(self, machine: Machine, setting: Setting) -> None:
        self.machine = machine
        self.results: list[SweepResult] = []
        self._setting = setting
        self._description: str | None = None
        self._lost: Failure | None = None

    def steps(self) -> Steps[None]:
        # Results are reused only if the machine is still what it was, or cannot be asked.
        reply = yield from self._ask(None)
        if not isinstance(reply, Failure):
            self._description = reply.machine_description
        for job in self._setting.grid.jobs(self.machine):
            result = yield from self._settle(job)
            self.results.append(result)
            self._setting.progress.finished(result)

    def _settle(self, job: Job) -> Steps[SweepResult]:
        setting = self._setting
        fingerprint = setting.fingerprints.of(job)
        stored = None if setting.fresh else setting.store.reuse(job, fingerprint, self._description)
        measurement = stored or (yield from self._measure(job))
        comparison = self._compare(job, measurement)
        if comparison is not None and comparison.regression:
            setting.progress.suspected(job)
            measurement = yield from self._measure(job)
            comparison = self._compare(job, measurement)
        return _result(
            job, fingerprint.model_sha256, measurement, comparison, measurement is stored
        )

    def _compare(self, job: Job, measurement: Measurement) -> Comparison | None:
        baseline = self._setting.baseline
        return baseline.compare(job, measurement) if baseline else None

    def _measure(self, job: Job) -> Steps[Measurement]:
        measurement = _measurement((yield from self._ask(job)))
        self._setting.store.add(job, self._setting.fingerprints.of(job), measurement)
        return measurement

    def _ask(self, job: Job | None) -> Steps[Reply]:
        if self._lost is not None:
            return self._lost
        work = None if job is None else (job, self._setting.fingerprints.of(job))
        request = Request(_core.version(), self._setting.grid.folder, self.machine, work)
        reply = yield request
        if isinstance(reply, Failure) and reply.blame == "accident":
            self._setting.progress.note(f"{self.machine.name}: trying again after: {reply.error}")
            reply = yield request
        if isinstance(reply, Failure) and (reply.blame == "machine" or job is None):
            cause = reply.error.removeprefix(f"{self.machine.name}: ")
            self._setting.progress.note(f"{self.machine.name} is out of reach: {cause}")
            self._lost = reply
        return reply


def _measurement(reply: Reply) -> Measurement:
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    if isinstance(reply, Failure):
        return Measurement(now, "failed", error=reply.error)
    profile = json.loads(reply.profile_json)
    return Measurement(
        now,
        "ok",
        median_us=float(profile["unprofiled_median_us"]),
        total_bytes=profile["total_bytes"],
        machine_description=reply.machine_description,
        report=reply.profile_json,
    )


def _result(
    job: Job, sha256: str, measurement: Measurement, comparison: Comparison | None, reused: bool
) -> SweepResult:
    profile: dict[str, Any] = json.loads(measurement.report or '{"rows": [], "warnings": []}')
    return SweepResult(
        model=job.model.name,
        machine=job.machine.name,
        options=dict(job.options),
        status="ok" if measurement.status == "ok" else "failed",
        error=measurement.error,
        reused=reused,
        median_us=measurement.median_us,
        total_bytes=measurement.total_bytes,
        measured_at=measurement.measured_at,
        model_sha256=sha256,
        machine_description=measurement.machine_description,
        warnings=tuple(profile["warnings"]),
        baseline=comparison,
        _packed_layers=pack_layers(row for row in profile["rows"] if row["calls"] > 0),
    )
