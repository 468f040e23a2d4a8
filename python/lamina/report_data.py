"""What each kind of report holds, under the names that its JSON has.

The classes declare the fields that most programs need. Every other field of the JSON is an
attribute too, so a new one needs no change here.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_type_hints


class Record:
    """An immutable part of a report. Its lists are tuples, and its objects are records."""

    def __init__(self, fields: dict[str, Any]) -> None:
        record_type: type = type(self)
        declared = _declared_types(record_type)
        values = {name: None for name, hint in declared.items() if type(None) in get_args(hint)}
        for name, value in fields.items():
            values[name] = _typed(value, declared.get(name))
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no field '{name}'")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a report's data cannot be changed")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        fields = (f"{name}={_brief(value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(fields)})"


def _brief(value: object) -> str:
    is_table = isinstance(value, tuple) and any(isinstance(item, Record) for item in value)
    return "(...)" if is_table else repr(value)


@cache
def _declared_types(record_type: type) -> dict[str, Any]:
    return get_type_hints(record_type)


def _classes_in(hint: Any) -> Iterator[type]:
    """Such as int and None in `tuple[int, ...] | None`."""
    if not get_args(hint) and isinstance(hint, type):
        yield hint
    for argument in get_args(hint):
        yield from _classes_in(argument)


def _typed(value: Any, hint: Any) -> Any:
    if isinstance(value, list):
        return tuple(_typed(item, hint) for item in value)
    if isinstance(value, dict):
        return next((each for each in _classes_in(hint) if issubclass(each, Record)), Record)(value)
    # JSON writes a whole float as an integer.
    return float(value) if type(value) is int and float in _classes_in(hint) else value


class ProfileRow(Record):
    """A kernel call, or a group of them. Counts and times are for one inference."""

    name: str
    op: str
    kernel: str
    device: str
    compute_dtype: str
    layers: tuple[str, ...]
    output_shape: tuple[int, ...]
    calls: float
    time_us: float
    median_us: float | None
    p90_us: float | None
    inclusive_us: float | None
    device_time_us: float | None
    roofline_percent: float | None
    workspace_bytes: int
    io_bytes: int
    constant_bytes: int
    live_bytes: int
    flops: float
    phase: str
    bandwidth_percent: float | None


class _Measurement(Record):
    """The times of the prompt and of a token are None unless the model ran as a decoder."""

    prefill_us: float | None
    token_us: float | None
    tokens_per_s: float | None
    model: str
    threads: int
    machine: Record
    input_shapes: tuple[str, ...]
    assumed_shapes: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


class _TotalMemory(Record):
    """The total is the sum of the six fields that follow it."""

    total_bytes: int
    constant_bytes: int
    arena_bytes: int
    io_bytes: int
    state_bytes: int
    texture_bytes: int
    runtime_bytes: int
    source_constant_bytes: int | None
    context: int | None
    longest_context: int | None


class Finding(Record):
    """Something that could be changed, with an estimate of what that would save."""

    kind: str
    layers: tuple[str, ...]
    text: str
    saves_us: float
    saves_bytes: int


class ProfileData(_Measurement, _TotalMemory):
    executor: str
    runs: int
    total_us: float
    total_median_us: float
    overhead_us: float
    peak_bytes: int
    rows: tuple[ProfileRow, ...]
    functions: tuple[ProfileRow, ...]
    instructions: tuple[ProfileRow, ...]
    findings: tuple[Finding, ...]


class BenchData(_Measurement):
    number: int
    mean_us: float
    median_us: float
    p90_us: float
    samples_us: tuple[float, ...]


class PlannedBuffer(Record):
    """It is alive on steps [lower, upper)."""

    name: str
    lower: int
    upper: int
    size_bytes: int
    offset_bytes: int


class MemoryRow(Record):
    name: str
    kernel: str
    device: str
    layers: tuple[str, ...]
    workspace_bytes: int
    io_bytes: int
    constant_bytes: int
    live_bytes: int


class MemoryData(_TotalMemory):
    model: str
    measured: bool
    threads: int
    lower_bound_bytes: int
    budget_bytes: int | None
    peak: Record
    functions: tuple[MemoryRow, ...]
    buffers: tuple[PlannedBuffer, ...]


class DiffSide(Record):
    time_us: float
    constant_bytes: int


class DiffRow(Record):
    name: str
    kind: str
    verdict: str
    layers: tuple[str, ...]
    before: DiffSide
    after: DiffSide


class DiffData(Record):
    verdict: str
    change_percent: float
    noise_percent: float
    before: DiffSide
    after: DiffSide
    rows: tuple[DiffRow, ...]
    failures: tuple[str, ...]


class CompareRow(Record):
    """A figure is None where it is not known or not finite, as the SNR of an exact result."""

    name: str
    tensor: str
    kernel: str
    departs: bool
    own_relative_error: float | None
    own_snr_db: float | None
    cumulative_relative_error: float | None
    cumulative_snr_db: float | None


class CompareData(Record):
    model: str
    against: str
    passed: bool
    tolerance: float | None
    first_departure: str | None
    rows: tuple[CompareRow, ...]


class Port(Record):
    name: str
    dtype: str
    shape: tuple[int, ...] | None


class Blocker(Record):
    kind: str
    reason: str
    layers: tuple[str, ...]


class InspectedKernel(Record):
    name: str
    op: str
    kernel: str
    device: str
    layers: tuple[str, ...]


class DeclinedOptimization(Record):
    layer: str
    rewrite: str
    reason: str


class InspectData(Record):
    model: str
    executor: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    blockers: tuple[Blocker, ...]
    kernels: tuple[InspectedKernel, ...]
    declined: tuple[DeclinedOptimization, ...]


class PlanData(Record):
    fits: bool
    height_bytes: int
    lower_bound_bytes: int
    buffers: tuple[PlannedBuffer, ...]


class RankedElement(Record):
    sample: int
    index: int
    value: float | None


class RunOutput(Port):
    """The figures are over the finite elements, and None if there are none."""

    min: float | None
    max: float | None
    mean: float | None
    argmax: int
    nonfinite_count: int
    file: str | None
    top: tuple[RankedElement, ...] | None


class RunData(Record):
    model: str
    runs: int
    outputs: tuple[RunOutput, ...]


class FitPoint(Record):
    """One program. Without samples it has only a time and a size."""

    label: str
    latency_us: float
    total_bytes: int
    agreement: float | None
    error: float | None
    kl_divergence: float | None


class FitLayer(Record):
    name: str
    weight_dtype: str
    compute_dtype: str
    kernel: str
    reason: str


class FitObstacle(Record):
    limit: str
    excess: float
    layers: tuple[str, ...]
    text: str


class FitData(Record):
    fits: bool
    before: FitPoint
    after: FitPoint
    held_out_samples: int
    agreement_bound: float | None
    error_bound: float | None
    layers: tuple[FitLayer, ...]
    frontier: tuple[FitPoint, ...]
    obstacles: tuple[FitObstacle, ...]


_DATA_OF_KIND: dict[str, type[Record]] = {
    "profile": ProfileData,
    "bench": BenchData,
    "memory": MemoryData,
    "diff": DiffData,
    "compare": CompareData,
    "inspect": InspectData,
    "plan": PlanData,
    "run": RunData,
    "fit": FitData,
}


def _data_of(document: dict[str, Any]) -> Record:
    return _DATA_OF_KIND.get(document["kind"], Record)(document)
