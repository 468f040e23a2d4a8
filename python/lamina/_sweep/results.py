"""A job's result, as reports show it."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple


class Layer(NamedTuple):
    name: str
    op: str
    kernel: str
    time_us: float
    live_bytes: int


class MovedLayer(NamedTuple):
    name: str
    before_us: float
    after_us: float


@dataclass(frozen=True, slots=True)
class Comparison:
    """A result beside the baseline's. `regression` says what passed the limit, if anything did."""

    verdict: str
    change_percent: float
    noise_percent: float
    median_us: float
    regression: str | None
    layers: tuple[MovedLayer, ...]


@dataclass(frozen=True, slots=True)
class SweepResult:
    """One model on one machine, with one combination of options."""

    model: str
    machine: str
    options: dict[str, Any]
    status: Literal["ok", "failed"]
    error: str | None
    reused: bool
    median_us: float | None
    total_bytes: int | None
    measured_at: str
    model_sha256: str
    machine_description: str | None
    warnings: tuple[str, ...]
    baseline: Comparison | None
    _packed_layers: bytes = field(repr=False)

    @property
    def layers(self) -> list[Layer]:
        return [Layer(*row) for row in json.loads(zlib.decompress(self._packed_layers))]

    @property
    def regression(self) -> str | None:
        return self.baseline.regression if self.baseline else None


def pack_layers(rows: Iterable[dict[str, Any]]) -> bytes:
    """A profile's rows, in little enough memory that a sweep can keep those of every job."""
    layers = [
        Layer(
            str(r["name"]),
            str(r["op"]),
            str(r["kernel"]),
            float(r["time_us"]),
            int(r["live_bytes"]),
        )
        for r in rows
    ]
    return zlib.compress(json.dumps(layers, allow_nan=False).encode())
