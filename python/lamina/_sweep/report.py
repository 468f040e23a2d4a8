"""The results of a whole sweep."""

import json
from dataclasses import dataclass
from typing import Any

from lamina._sweep.formats import document, page, spreadsheet, table
from lamina._sweep.formats.summary import failure_text
from lamina._sweep.results import SweepResult


@dataclass(frozen=True, repr=False)
class SweepReport:
    """Every job's result, by model, machine and options. Printing one shows its table."""

    name: str
    version: str
    results: tuple[SweepResult, ...]
    fail_above_percent: float | None = None

    @property
    def failure(self) -> str | None:
        """How many jobs failed or regressed, or None."""
        return failure_text(self.results)

    def table(self) -> str:
        return table.render(self)

    def csv(self) -> str:
        return spreadsheet.render(self)

    def json(self) -> str:
        return "".join(document.pieces(self))

    def html(self) -> str:
        """A self-contained page."""
        return page.render(self)

    def to_dict(self) -> dict[str, Any]:
        """The JSON document, parsed."""
        parsed: dict[str, Any] = json.loads(self.json())
        return parsed

    def __repr__(self) -> str:
        return self.table().rstrip("\n")
