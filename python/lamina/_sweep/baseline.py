"""Judging results against those in another store."""

from lamina._sweep.grid import Grid, Job
from lamina._sweep.results import Comparison, MovedLayer
from lamina._sweep.store import Measurement, Store
from lamina.errors import InvalidError
from lamina.report import diff

_MOST_MOVED_LAYERS = 10


class Baseline:
    def __init__(self, store: Store, fail_above: float | None) -> None:
        self._store = store
        self._fail_above = fail_above

    def check_overlap(self, grid: Grid) -> None:
        """A gate that compares nothing would always pass."""
        jobs = (job for machine in grid.machines for job in grid.jobs(machine))
        if not any(self._store.last_success(job) for job in jobs):
            raise InvalidError(
                "the baseline has no result for any job of this sweep; the names of the model and "
                "the machine, and the options, must be the same in both"
            )

    def compare(self, job: Job, measurement: Measurement) -> Comparison | None:
        before = self._store.last_success(job)
        if before is None or before.report is None or measurement.report is None:
            return None
        changes = diff(before.report, measurement.report, fail_above=self._fail_above).to_dict()
        moved = [row for row in changes["rows"] if row["verdict"] != "same"]
        return Comparison(
            verdict=changes["verdict"],
            change_percent=float(changes["change_percent"]),
            noise_percent=float(changes["noise_percent"]),
            median_us=before.median_us or 0.0,
            regression="; ".join(changes["failures"]) or None,
            layers=tuple(
                MovedLayer(
                    row["name"], float(row["before"]["time_us"]), float(row["after"]["time_us"])
                )
                for row in moved[:_MOST_MOVED_LAYERS]
            ),
        )
