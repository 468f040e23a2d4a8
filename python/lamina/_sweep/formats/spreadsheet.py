"""A sweep's report as CSV."""

import csv
import io
import json
from typing import TYPE_CHECKING, Any

from lamina._sweep.results import SweepResult

if TYPE_CHECKING:
    from lamina._sweep.report import SweepReport

_FIELDS = ("model", "machine", "options", "status", "error", "reused", "median_us", "total_bytes")
_BASELINE_FIELDS = ("baseline_median_us", "change_percent", "verdict", "regression")


def render(report: "SweepReport") -> str:
    names = list(dict.fromkeys(name for result in report.results for name in result.options))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*_FIELDS, "measured_at", *_BASELINE_FIELDS, *(f"option_{n}" for n in names)])
    for result in report.results:
        values = [getattr(result, name) for name in (*_FIELDS, "measured_at")]
        writer.writerow(map(_cell, [*values, *_baseline(result), *map(result.options.get, names)]))
    return text.getvalue()


def _baseline(result: SweepResult) -> list[Any]:
    before = result.baseline
    if before is None:
        return [None] * len(_BASELINE_FIELDS)
    return [before.median_us, before.change_percent, before.verdict, before.regression]


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run it as a formula.
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return ("'" if is_formula else "") + value.replace("\0", "\\0")
