"""`lamina.sweep`."""

import os
from contextlib import ExitStack, closing
from typing import TypeAlias

from lamina import _core
from lamina._sweep import locks
from lamina._sweep.baseline import Baseline
from lamina._sweep.cluster import Cluster
from lamina._sweep.driver import drive
from lamina._sweep.fingerprint import Fingerprints
from lamina._sweep.grid import Grid
from lamina._sweep.grid_file import read_grid
from lamina._sweep.lanes import Lane, Setting
from lamina._sweep.progress import Progress
from lamina._sweep.report import SweepReport
from lamina._sweep.store import Store
from lamina._sweep.workers import ThisHost, Workers
from lamina.errors import InvalidError

_Path: TypeAlias = str | os.PathLike[str]


def sweep(
    path: _Path,
    *,
    store: _Path | None = None,
    scheduler: str | None = None,
    baseline: _Path | None = None,
    fail_above: float | None = None,
    fresh: bool = False,
    progress: bool = True,
) -> SweepReport:
    """Measure the grid of models, machines and options in a TOML file.

    A job that fails or regresses raises nothing: it is in the results, and in the `failure`.

    Args:
        store: The SQLite file for results. By default, the TOML file's name with ".sqlite".
        scheduler: The address of a Dask scheduler, whose workers then run the jobs.
        baseline: Another store, to compare each result with.
        fail_above: The fraction by which time or memory may exceed the baseline's, beyond noise.
        fresh: Measure every job, even if the store has a result that still holds.
        progress: Say on standard error how the jobs go.
    """
    if fail_above is not None and (baseline is None or not fail_above >= 0):
        raise InvalidError("fail_above needs a baseline, and must not be negative")
    grid = read_grid(os.fspath(path))
    store_path = os.fspath(store or default_store(path))
    with ExitStack() as opened:
        gate = None
        if baseline is not None:
            earlier = opened.enter_context(closing(_open_baseline(os.fspath(baseline), store_path)))
            gate = Baseline(earlier, fail_above)
            gate.check_overlap(grid)
        results = opened.enter_context(closing(Store(store_path, _core.version())))
        shown = opened.enter_context(closing(Progress(grid, is_shown=progress)))
        setting = Setting(grid, results, _hash_files(grid), gate, fresh, shown)
        workers = opened.enter_context(closing(_start_workers(grid, scheduler, shown)))
        lanes = [Lane(machine, setting) for machine in grid.machines]
        drive(lanes, workers, results, shown)
    places = {model.name: place for place, model in enumerate(grid.models)}
    by_model = sorted((r for lane in lanes for r in lane.results), key=lambda r: places[r.model])
    limit_percent = None if fail_above is None else round(100 * fail_above, 9)
    return SweepReport(grid.name, _core.version(), tuple(by_model), limit_percent)


def default_store(path: _Path) -> str:
    return os.path.splitext(path)[0] + ".sqlite"


def _open_baseline(path: str, store_path: str) -> Store:
    if os.path.realpath(path) == os.path.realpath(store_path):
        raise InvalidError(
            "the baseline is the sweep's own store, where a regression would become its own "
            "baseline; give a copy"
        )
    return Store(path, _core.version(), must_exist=True)


def _hash_files(grid: Grid) -> Fingerprints:
    """All at the start, so that the sweep is of one moment's files and hashing disturbs no job."""
    fingerprints = Fingerprints(grid.folder)
    with locks.sharing_the_host():
        for machine in grid.machines:
            for job in grid.jobs(machine):
                fingerprints.of(job)
    return fingerprints


def _start_workers(grid: Grid, scheduler: str | None, progress: Progress) -> Workers:
    if scheduler is None:
        return ThisHost(len(grid.machines))
    return Cluster(scheduler, [machine.name for machine in grid.machines], progress.note)
