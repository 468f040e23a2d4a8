"""A sweep's report as JSON, and back."""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from lamina._sweep.results import Comparison, MovedLayer, SweepResult, pack_layers
from lamina.errors import InvalidError

if TYPE_CHECKING:
    from lamina._sweep.report import SweepReport

_SCHEMA = 1
_PLAIN_FIELDS = [field.name for field in fields(SweepResult) if not field.name.startswith("_")]


def render(report: "SweepReport") -> str:
    return "".join(_pieces(report))


def _pieces(report: "SweepReport") -> Iterator[str]:
    """The document, with a line for each result."""
    head = {
        "schema": _SCHEMA,
        "kind": "sweep",
        "version": report.version,
        "name": report.name,
        "fail_above_percent": report.fail_above_percent,
    }
    yield "{\n"
    for key, value in head.items():
        yield f'  "{key}": {json.dumps(value)},\n'
    yield '  "results": ['
    for place, result in enumerate(report.results):
        yield f"{',' if place else ''}\n    {json.dumps(_result_fields(result))}"
    yield "\n  ]\n}\n"


def _result_fields(result: SweepResult) -> dict[str, Any]:
    written = {name: getattr(result, name) for name in _PLAIN_FIELDS}
    if result.baseline is not None:
        moved = [layer._asdict() for layer in result.baseline.layers]
        written["baseline"] = asdict(result.baseline) | {"layers": moved}
    return written | {"layers": [layer._asdict() for layer in result.layers]}


def read(text: str) -> tuple[str, str, tuple[SweepResult, ...], float | None]:
    """The fields of a `SweepReport`."""
    try:
        # A log may have progress lines around the document.
        start = ("\n" + text).find("\n{")
        document, _ = json.JSONDecoder().raw_decode(text, start if start >= 0 else text.find("{"))
        return (
            _text(document["name"]),
            _text(document["version"]),
            tuple(map(_read_result, document["results"])),
            _optional(_number, document["fail_above_percent"]),
        )
    except KeyError as error:
        raise InvalidError(f"the sweep's report lacks the field {error}") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidError(f"the sweep's report is damaged: {error}") from None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not a string")
    return value


def _number(value: Any) -> float:
    if not isinstance(value, int | float) or not abs(value) < 1e30:
        raise TypeError(f"{value!r:.40} is not a number in range")
    return float(value)


def _optional(read_value: Any, value: Any) -> Any:
    return None if value is None else read_value(value)


def _read_result(saved: dict[str, Any]) -> SweepResult:
    return SweepResult(
        model=_text(saved["model"]),
        machine=_text(saved["machine"]),
        options=dict(saved["options"]),
        status="ok" if saved["status"] == "ok" else "failed",
        error=_optional(_text, saved["error"]),
        reused=bool(saved["reused"]),
        median_us=_optional(_number, saved["median_us"]),
        total_bytes=_optional(lambda size: int(_number(size)), saved["total_bytes"]),
        measured_at=_text(saved["measured_at"]),
        model_sha256=_text(saved["model_sha256"]),
        machine_description=_optional(_text, saved["machine_description"]),
        warnings=tuple(map(_text, saved["warnings"])),
        baseline=_optional(_read_comparison, saved["baseline"]),
        _packed_layers=pack_layers(saved["layers"]),
    )


def _read_comparison(saved: dict[str, Any]) -> Comparison:
    return Comparison(
        verdict=_text(saved["verdict"]),
        change_percent=_number(saved["change_percent"]),
        noise_percent=_number(saved["noise_percent"]),
        median_us=_number(saved["median_us"]),
        regression=_optional(_text, saved["regression"]),
        layers=tuple(
            MovedLayer(_text(row["name"]), _number(row["before_us"]), _number(row["after_us"]))
            for row in saved["layers"]
        ),
    )
