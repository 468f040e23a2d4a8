"""A sweep's report as one HTML page. It has no script: a link to a job reveals its layers."""

from collections import defaultdict
from collections.abc import Iterator
from importlib.resources import files
from typing import TYPE_CHECKING

from lamina._sweep.formats import summary
from lamina._sweep.formats.chart import Point, scatter
from lamina._sweep.formats.markup import Markup, element, swatch
from lamina._sweep.results import SweepResult
from lamina._sweep.text import job_text, options_text, shortened, size_text, time_text

if TYPE_CHECKING:
    from lamina._sweep.report import SweepReport

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


def render(report: "SweepReport") -> str:
    results = report.results
    labels = summary.variant_labels(results)
    machines = {name: n for n, name in enumerate(dict.fromkeys(r.machine for r in results))}
    points = [
        Point(r.total_bytes, r.median_us, machines[r.machine], _tip(r, labels[n]), f"#job{n}")
        for n, r in enumerate(results)
        if r.median_us and r.total_bytes
    ]
    legend = [element("span", swatch(series), name) for name, series in machines.items()]
    warnings = summary.gate_warnings(results, report.fail_above_percent)
    main = element(
        "main",
        element("h1", report.name),
        element("p", f"{summary.tally_text(results)}. Lamina {report.version}", class_="quiet"),
        element("p", report.failure or "", class_="bad"),
        *(element("p", warning, class_="warning") for warning in warnings),
        _section(
            "Median latency and total memory",
            element("p", "Choose a cell or a point to see its layers.", class_="quiet"),
            element("div", _matrix(results, labels, machines), class_="scroller"),
        ),
        _section(
            "Latency against total memory", element("p", *legend, class_="legend"), scatter(points)
        ),
        *(_details(result, f"job{n}") for n, result in enumerate(results)),
    )
    style = Markup(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    title = element("title", f"{report.name} · Lamina sweep")
    return f"{_HEAD}{title}\n{element('style', style)}\n{element('body', main)}\n</html>\n"


def _section(title: str, *children: str) -> Markup:
    return element("section", element("h2", title), *children)


def _figures(result: SweepResult) -> str:
    return f"{time_text(result.median_us or 0)}, {size_text(result.total_bytes or 0)}"


def _tip(result: SweepResult, label: str) -> str:
    return f"{job_text(result.model, result.machine, label)}: {_figures(result)}"


def _matrix(
    results: tuple[SweepResult, ...], labels: list[str], machines: dict[str, int]
) -> Markup:
    cells: defaultdict[tuple[str, str], dict[str, Markup]] = defaultdict(dict)
    for number, (result, label) in enumerate(zip(results, labels, strict=True)):
        cells[result.model, label][result.machine] = _cell(result, f"#job{number}")
    heads = [element("th", swatch(series), name) for name, series in machines.items()]
    rows = [
        element(
            "tr",
            element("th", model, element("small", label)),
            *(element("td", row.get(machine, "")) for machine in machines),
        )
        for (model, label), row in cells.items()
    ]
    head = element("thead", element("tr", element("th", "Model"), *heads))
    return element("table", head, element("tbody", *rows), class_="matrix")


def _cell(result: SweepResult, link: str) -> Markup:
    if result.median_us is None or result.total_bytes is None:
        return element("a", "failed", href=link, title=result.error or "", class_="bad")
    facts = [size_text(result.total_bytes)]
    if result.baseline:
        facts.append(summary.change_text(result.baseline))
    if result.regression:
        facts.append("regressed")
    return element(
        "a",
        element("b", time_text(result.median_us)),
        element("small", " · ".join(facts)),
        href=link,
        class_="bad" if result.regression else "",
    )


def _details(result: SweepResult, anchor: str) -> Markup:
    return element(
        "aside",
        element("a", "Close", href="#closed", class_="close"),
        element("h2", job_text(result.model, result.machine, "")),
        *_remarks(result),
        _layer_table(result),
        id=anchor,
    )


def _remarks(result: SweepResult) -> Iterator[Markup]:
    if result.error is None:
        yield element("p", element("b", _figures(result)))
    for fact in (options_text(result.options), result.machine_description, result.measured_at):
        yield element("p", fact or "", class_="quiet")
    for line in (result.error or result.regression or "").split("\n"):
        yield element("p", line, class_="bad")
    if result.baseline:
        before = time_text(result.baseline.median_us)
        yield element(
            "p", f"Against the baseline's {before}: {summary.change_text(result.baseline)}"
        )
        yield element("ul", *(element("li", m) for m in summary.moved_layers_text(result.baseline)))
    yield from (element("p", warning, class_="warning") for warning in result.warnings)


def _layer_table(result: SweepResult) -> Markup:
    layers = result.layers
    if not layers:
        return Markup()
    total_us = sum(layer.time_us for layer in layers) or 1
    longest_us = max(layer.time_us for layer in layers) or 1
    rows = []
    for layer in layers:
        bar = element("i", style=f"width:{60 * layer.time_us / longest_us:.0f}px")
        share = f"{100 * layer.time_us / total_us:.1f}%"
        short = shortened(layer.name, 60)
        name = element("span", short, title="" if short == layer.name else layer.name)
        cells = name, layer.kernel, time_text(layer.time_us), share, bar
        rows.append(
            element("tr", *(element("td", c) for c in (*cells, size_text(layer.live_bytes))))
        )
    titles = ("Layer", "Kernel", "Time", "Share", "", "Live")
    head = element("thead", element("tr", *(element("th", title) for title in titles)))
    return element("table", head, element("tbody", *rows), class_="layers")
