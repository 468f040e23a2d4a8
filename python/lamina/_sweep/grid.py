"""What a sweep measures."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lamina._sweep.addresses import LOCAL, public_address
from lamina._sweep.options import Options

Axes: TypeAlias = Mapping[str, list[Any]]  # The values to try for each option.

DEFAULT_TIMEOUT_SECONDS = 600.0


@dataclass(frozen=True)
class Model:
    name: str
    path: str  # Relative to the grid's folder.
    axes: Axes


@dataclass(frozen=True)
class Machine:
    name: str
    address: str = field(repr=False)  # It may hold a password, and Dask logs a task's arguments.
    key_file: str
    axes: Axes

    @property
    def is_local(self) -> bool:
        return self.address == LOCAL

    @property
    def public_address(self) -> str:
        return public_address(self.address)


@dataclass(frozen=True)
class Job:
    model: Model
    machine: Machine
    options: Options
    timeout: float  # Apart from the options, since a result does not depend on it.

    @property
    def cell(self) -> tuple[str, str, str]:
        """What names this job in any store, whatever the model's contents and Lamina's version."""
        options = json.dumps(self.options, sort_keys=True, ensure_ascii=False)
        return self.model.name, self.machine.name, options


@dataclass(frozen=True)
class Grid:
    name: str
    folder: str
    models: tuple[Model, ...]
    machines: tuple[Machine, ...]
    axes: Axes

    def jobs(self, machine: Machine) -> Iterator[Job]:
        for model in self.models:
            axes = self._axes(model, machine)
            timeout = axes.pop("timeout", [DEFAULT_TIMEOUT_SECONDS])[0]
            for values in itertools.product(*axes.values()):
                yield Job(model, machine, dict(zip(axes, values, strict=True)), timeout)

    def count_jobs(self, machine: Machine) -> int:
        return sum(math.prod(map(len, self._axes(m, machine).values())) for m in self.models)

    def varied_options(self) -> set[str]:
        every = (self.axes, *(m.axes for m in self.models), *(m.axes for m in self.machines))
        return {name for axes in every for name, values in axes.items() if len(values) > 1}

    def _axes(self, model: Model, machine: Machine) -> dict[str, list[Any]]:
        return {**self.axes, **machine.axes, **model.axes}
