"""The results of a whole sweep."""

import os
from dataclasses import dataclass

from lamina import _core
from lamina._sweep.formats import document, page, spreadsheet, table
from lamina._sweep.formats.summary import failure_text
from lamina._sweep.results import SweepResult
from lamina.report import GroupBy, Report


@dataclass(frozen=True, repr=False)
class SweepReport(Report):
    """Every job's result, by model, machine and options."""

    name: str
    version: str
    results: tuple[SweepResult, ...]
    fail_above_percent: float | None = None

    @property
    def kind(self) -> str:
        return "sweep"

    @property
    def failure(self) -> str | None:
        """How many jobs failed or regressed, or None."""
        return failure_text(self.results)

    def table(self, *, top: int | None = None, width: int = 0, color: bool = False) -> str:
        """Every result, with names in full, whatever the arguments."""
        return table.render(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        _core.write_file(os.fsencode(path), self.json().encode())

    def _render(self, form: str, by: GroupBy = "kernel", top: int | None = None) -> str:
        return {"json": document.render, "csv": spreadsheet.render, "html": page.render}[form](self)


def read_sweep_report(text: str) -> SweepReport:
    return SweepReport(*document.read(text))
