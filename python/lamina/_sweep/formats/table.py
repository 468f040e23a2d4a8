"""A sweep's report for a terminal."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lamina._sweep.formats import summary
from lamina._sweep.results import SweepResult
from lamina._sweep.text import columns_taken, job_text, printable, size_text, time_text

if TYPE_CHECKING:
    from lamina._sweep.report import SweepReport

_NUMBER_COLUMNS = ("Median", "Total memory", "Baseline", "Change")
_MOST_NAMED_JOBS = 3


def render(report: "SweepReport") -> str:
    labels = summary.variant_labels(report.results)
    rows = [_cells(result, label) for result, label in zip(report.results, labels, strict=True)]
    lines = [printable(f"{report.name}: {summary.tally_text(report.results)}"), "", *_align(rows)]
    remarks = [printable(line) for line in _remarks(report, labels)]
    return "\n".join(lines + ([""] + remarks if remarks else [])) + "\n"


def _cells(result: SweepResult, label: str) -> dict[str, str]:
    before = result.baseline
    status = "regressed" if result.regression else "reused" if result.reused else result.status
    return {
        "Model": printable(result.model),
        "Machine": printable(result.machine),
        "Options": printable(label),
        "Median": "" if result.median_us is None else time_text(result.median_us),
        "Total memory": "" if result.total_bytes is None else size_text(result.total_bytes),
        "Baseline": time_text(before.median_us) if before else "",
        "Change": summary.change_text(before) if before else "",
        "Status": status,
    }


def _align(rows: list[dict[str, str]]) -> list[str]:
    widths = {
        title: max(len(title), *(columns_taken(row[title]) for row in rows))
        for title in (rows[0] if rows else ())
        if any(row[title] for row in rows)
    }

    def pad(title: str, text: str) -> str:
        room = " " * (widths[title] - columns_taken(text))
        return room + text if title in _NUMBER_COLUMNS else text + room

    header = "  ".join(pad(title, title) for title in widths)
    body = ["  ".join(pad(title, row[title]) for title in widths).rstrip() for row in rows]
    return [header.rstrip(), "─" * len(header), *body]


def _remarks(report: "SweepReport", labels: list[str]) -> Iterator[str]:
    failed: defaultdict[str, list[str]] = defaultdict(list)  # A lost board fails many jobs alike.
    for result, label in zip(report.results, labels, strict=True):
        name = job_text(result.model, result.machine, label)
        if result.error is not None:
            failed[result.error].append(name)
        elif result.baseline and result.regression:
            yield f"Regressed  {name}"
            yield from _indented([result.regression, *summary.moved_layers_text(result.baseline)])
    for error, names in failed.items():
        yield from (f"Failed     {name}" for name in names[:_MOST_NAMED_JOBS])
        if len(names) > _MOST_NAMED_JOBS:
            yield f"Failed     and {len(names) - _MOST_NAMED_JOBS} more"
        yield from _indented(error.split("\n"))
    for warning in summary.gate_warnings(report.results, report.fail_above_percent):
        yield f"Warning    {warning}"


def _indented(lines: list[str]) -> list[str]:
    return [" " * 13 + line for line in lines]
