"""Sequences, maps and optionals as lists, dicts and None. A program has them as several tensors."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamina import _core, nd
from lamina._arrays import TensorInfo, as_input_array, numpy_type
from lamina.errors import InvalidError

Described: TypeAlias = tuple[str, str, tuple[int | str | None, ...] | None, int, str]

# The values of C++'s PortRole.
_VALUES, _SHAPES, _KEYS, _PRESENCE, _STATE = range(5)


class _Part(NamedTuple):
    position: int
    info: TensorInfo


class MapRows(list[dict[Any, Any]]):
    """A dict for each row. As an array it is the matrix of their values, in the keys' order."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array([list(row.values()) for row in self], dtype or np.float32)


@dataclass
class Port:
    """One of the model's own inputs or outputs."""

    parts: dict[int, _Part] = field(default_factory=dict)
    alias: str = ""

    @property
    def info(self) -> TensorInfo:
        values = self.parts[_VALUES].info
        return values._replace(shape=None) if _SHAPES in self.parts else values

    @property
    def is_optional(self) -> bool:
        return _PRESENCE in self.parts

    def arrays(self, value: Any) -> Iterable[tuple[str, NDArray[Any]]]:
        """The tensors to set for this value, by name."""
        values = self.parts[_VALUES].info
        if len(self.parts) == 1:  # A generator would take longer than the smallest models do.
            return ((values.name, as_input_array(value, values)),)
        return self._arrays_of_container(value, values)

    def _arrays_of_container(
        self, value: Any, values: TensorInfo
    ) -> Iterator[tuple[str, NDArray[Any]]]:
        if value is None and self.is_optional:
            yield self.parts[_PRESENCE].info.name, np.array(False)
        elif _SHAPES in self.parts:
            if not isinstance(value, Sequence | np.ndarray) or isinstance(value, str):
                raise InvalidError(f"the input '{values.name}' is a sequence, so it takes a list")
            elements = [as_input_array(element, values) for element in value]
            flat = [element.ravel() for element in elements] or [np.zeros(0, values.dtype)]
            yield values.name, np.concatenate(flat)
            yield self.parts[_SHAPES].info.name, _padded_shapes(elements)
        elif _KEYS in self.parts:
            if not isinstance(value, Mapping):
                raise InvalidError(f"the input '{values.name}' is a map, so it takes a dict")
            keys = self.parts[_KEYS].info
            yield values.name, as_input_array(list(value.values()), values)
            yield keys.name, as_input_array(list(value.keys()), keys)
        else:
            yield values.name, as_input_array(value, values)

    def result(self, module: _core.Module, out: NDArray[Any] | None = None) -> Any:
        """The output of the module's last run."""
        if len(self.parts) == 1:
            return nd.as_result(module.get_output(self.parts[_VALUES].position), out)
        parts = {role: module.get_output(part.position) for role, part in self.parts.items()}
        values = parts[_VALUES]
        if _PRESENCE in parts and not parts[_PRESENCE]:
            return None
        if out is not None or not {_SHAPES, _KEYS} & parts.keys():
            return nd.as_result(values, out)
        if _SHAPES in parts:
            return list(_elements(values, parts[_SHAPES]))
        keys = parts[_KEYS].tolist()
        rows = [dict(zip(keys, row, strict=True)) for row in np.atleast_2d(values).tolist()]
        return MapRows(rows) if values.ndim == 2 else rows[0]


def _padded_shapes(elements: Sequence[NDArray[Any]]) -> NDArray[np.int64]:
    rank = max((element.ndim for element in elements), default=0)
    shapes = np.full((len(elements), rank), -1, np.int64)
    for row, element in zip(shapes, elements, strict=True):
        row[: element.ndim] = element.shape
    return shapes


def _elements(values: NDArray[Any], shapes: NDArray[Any]) -> Iterator[nd.NDArray]:
    start = 0
    for padded in shapes.tolist():
        shape = [dim for dim in padded if dim >= 0]
        end = start + math.prod(shape)
        yield nd.as_result(values[start:end].reshape(shape))
        start = end


def group_ports(described: Sequence[Described]) -> list[Port]:
    """Join each of a program's ports that describes a container to the one with its values."""
    ports: list[Port] = []
    by_name: dict[str, Port] = {}
    for position, (name, dtype, shape, role, alias) in enumerate(described):
        if role == _STATE:
            continue
        info = TensorInfo(name, numpy_type(dtype), shape)
        if role == _VALUES:
            by_name[name] = Port(alias=alias)
            ports.append(by_name[name])
        owner = name if role == _VALUES else name.rpartition(":")[0]
        by_name[owner].parts[role] = _Part(position, info)
    return ports


def variable_ports(described: Sequence[Described]) -> list[Port]:
    """The ports of a model's own variables, which are not among its inputs and outputs."""
    return group_ports([(*port[:3], _VALUES, "") for port in described if port[3] == _STATE])
