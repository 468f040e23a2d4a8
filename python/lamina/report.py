"""The results of measurements and analyses."""

import html
import json
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from lamina import _core
from lamina.errors import InvalidError
from lamina.report_data import ProfileData, ProfileRow, Record, _data_of

GroupBy: TypeAlias = Literal["kernel", "op", "module", "block", "function", "instruction"]

_TABLE_WIDTH = 120


class Report:
    """Findings, as the `lamina` command gives them. Printing one shows its table."""

    def __init__(self, report: _core.Report) -> None:
        self._report = report

    @property
    def kind(self) -> str:
        """The command that gives such a report, as in "memory"."""
        return _core.report_kind(self._report)

    @cached_property
    def data(self) -> Record:
        """All that it holds, as the class for its kind in `lamina.report_data`."""
        return _data_of(self.to_dict())

    @property
    def failure(self) -> str | None:
        """For a report that checks something: what failed, or None."""
        return self._report.failure() or None

    def table(
        self, *, top: int | None = None, width: int = _TABLE_WIDTH, color: bool = False
    ) -> str:
        """`top` keeps only that many rows of a memory report, a comparison or a diff."""
        return self._report.render("table", "kernel", top or 0, width, color)

    def json(self) -> str:
        return self._render("json")

    def csv(self) -> str:
        return self._render("csv")

    def html(self) -> str:
        """A self-contained page."""
        return self._render("html")

    def to_dict(self) -> dict[str, Any]:
        """The JSON document, parsed."""
        document: dict[str, Any] = json.loads(self.json())
        return document

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes its JSON, whole or not at all, for `load_report` and `lamina show`."""
        _core.save_report(self._report, os.fsencode(path))

    def __reduce__(self) -> tuple[Callable[[str], "Report"], tuple[str]]:
        return load_report, (self.json(),)

    def __repr__(self) -> str:
        return self.table().rstrip("\n")

    def _render(self, form: str, by: GroupBy = "kernel", top: int | None = None) -> str:
        return self._report.render(form, by, top or 0, _TABLE_WIDTH, False)


class Profile(Report):
    """Time and memory, layer by layer.

    `by` says what a row stands for, and `top` keeps only that many of the slowest rows.
    """

    @cached_property
    def data(self) -> ProfileData:
        return ProfileData(self.to_dict())

    def rows(self, *, by: GroupBy = "kernel", top: int | None = None) -> tuple[ProfileRow, ...]:
        """With `top`, a last row sums up the rest."""
        return tuple(map(ProfileRow, json.loads(self.json(by=by, top=top))["rows"]))

    def table(
        self,
        *,
        by: GroupBy | None = None,
        top: int | None = None,
        width: int = _TABLE_WIDTH,
        color: bool = False,
        sort: bool = True,
        aggregate: bool = True,
        col_sums: bool = True,
    ) -> str:
        """By default its rows are kernels or, for a decoder, the roles in its blocks.

        TVM's last three arguments are accepted. The table is always sorted and summed.
        """
        by = by or ("block" if self.data.prefill_us is not None else "kernel")
        return self._report.render("table", by, top or 0, width, color)

    def json(self, *, by: GroupBy = "kernel", top: int | None = None) -> str:
        return self._render("json", by, top)

    def csv(self, *, by: GroupBy = "kernel", top: int | None = None) -> str:
        return self._render("csv", by, top)

    def trace(self) -> str:
        """A timeline for Perfetto or chrome://tracing."""
        return self._render("trace")

    def to_dict(self, *, by: GroupBy = "kernel") -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.json(by=by))
        return document

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="Lamina profile" sandbox="allow-scripts" '
            'style="width: 100%; height: 640px; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self.html())}"></iframe>'
        )


@dataclass(frozen=True)
class BenchmarkResult:
    """Whole-model timings in seconds. Each of `results` is the mean of `number` runs."""

    results: tuple[float, ...]
    number: int
    failure: str | None = None  # If the median is over `max_latency`.

    @property
    def mean(self) -> float:
        return statistics.fmean(self.results)

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    @property
    def min(self) -> float:
        return min(self.results)

    @property
    def max(self) -> float:
        return max(self.results)

    @property
    def std(self) -> float:
        """The population standard deviation."""
        return statistics.pstdev(self.results)

    def __str__(self) -> str:
        names = ("mean", "median", "max", "min", "std")
        heading = "".join(f"{name + ' (ms)':>13}" for name in names)
        figures = "".join(f"{getattr(self, name) * 1e3:13.4f}" for name in names)
        return f"{heading}\n{figures}"


def _latency_us(limit: str | float | None) -> float | None:
    """`max_latency`, which is text with a unit or else seconds."""
    if limit is None:
        return None
    microseconds = _core.parse_duration_us(limit) if isinstance(limit, str) else limit * 1e6
    if microseconds is None or not microseconds > 0:
        raise InvalidError(f"max_latency is {limit!r}, but must be seconds or such as '10ms'")
    return microseconds


def _encoded(json_text: str) -> bytes:
    return json_text.encode(errors="surrogatepass")


def _is_json(source: str) -> bool:
    return source.lstrip().startswith("{")


def load_report(source: str | os.PathLike[str]) -> Report:
    """A report of any kind that any release saved, from its file or its JSON text.

    A profile comes back as a `Profile`, and a sweep as a `SweepReport`.
    """
    if isinstance(source, str) and _is_json(source):
        report = _core.read_report(_encoded(source))
    else:
        report = _core.load_report(os.fsencode(source))
    if _core.report_kind(report) == "sweep":
        from lamina._sweep.report import read_sweep_report

        return read_sweep_report(Report(report).json())
    return Profile(report) if _core.report_kind(report) == "profile" else Report(report)


def _profile_json(profile: Report | str | os.PathLike[str]) -> bytes:
    if isinstance(profile, Report):
        return _encoded(profile.json())
    if isinstance(profile, str) and _is_json(profile):
        return _encoded(profile)
    try:
        with open(profile, "rb") as file:
            return file.read()
    except OSError as error:
        raise InvalidError(f"cannot read {os.fspath(profile)}: {error.strerror}") from error


def diff(
    old: Report | str | os.PathLike[str],
    new: Report | str | os.PathLike[str],
    *,
    fail_above: float | None = None,
) -> Report:
    """What changed between two profiles. Each is a `Profile`, its JSON, or a file holding that.

    The report has a `failure` if time or memory grew by more than the fraction `fail_above`, and
    by more than noise explains.
    """
    return Report(_core.diff(_profile_json(old), _profile_json(new), fail_above))
