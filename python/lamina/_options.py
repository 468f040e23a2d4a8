"""The option table of the C++ library, as keyword arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

from numpy.typing import ArrayLike

from lamina import _core

Kind: TypeAlias = Literal["build", "module", "bench", "profile", "data"]
# Of one dimension: 128, or the range (1, 512), range(1, 513) or "1..512".
Sizes: TypeAlias = int | tuple[int, int] | range | str

_Function = TypeVar("_Function", bound=Callable[..., Any])


class BuildArguments(TypedDict, total=False):
    """For type checkers: the build options that `build` does not name itself."""

    executor: Literal["graph", "vm"] | None
    threads: int | None
    cores: Sequence[int]
    tune: bool
    memory_budget: int | str | None
    total_memory: int | str | None
    prefer: Literal["speed", "size"] | None
    float16_storage: bool
    exact: bool
    dims: Mapping[str, Sizes] | None
    carry: Mapping[str, str] | Literal["auto"] | None
    outputs: Sequence[str] | None
    constants: Mapping[str, ArrayLike] | None
    context: int | None
    cache_type: Literal["float32", "float16", "int8"] | None
    all_logits: bool
    precision: Literal["float32", "bfloat16", "float16"] | None
    signature: str | None


class ModuleArguments(TypedDict, total=False):
    """For type checkers: the module options that an executor does not name itself."""

    executor: Literal["graph", "vm"] | None
    threads: int | None
    cores: Sequence[int]


class DataArguments(TypedDict, total=False):
    """For type checkers: how images and sounds are read."""

    image_mean: str | float | Sequence[float] | None
    image_std: str | float | Sequence[float] | None
    image_scale: str | float | None
    image_order: Literal["rgb", "bgr"] | None
    image_resize: Literal["crop", "stretch"] | None
    sample_rate: int | None


class FitArguments(BuildArguments, DataArguments, total=False):
    """For type checkers: the options that `fit` does not name itself."""


class Option(NamedTuple):
    """One row. `threads`, for one, has a row of the kind "build" and another of "module"."""

    kind: Kind
    name: str
    default: Any
    help: str


OPTIONS = tuple(Option(*row) for row in _core.options())


def names(kind: Kind) -> tuple[str, ...]:
    """The keywords of `build`, of an executor, of its `benchmark` or of its `profile`."""
    return tuple(option.name for option in OPTIONS if option.kind == kind)


def takes_options(kind: Kind) -> Callable[[_Function], _Function]:
    """Add the options of this kind to what `help` and `inspect.signature` say of a function."""

    def describe(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *parameters, keywords = signature.parameters.values()
        added = [o for o in OPTIONS if o.kind == kind and o.name not in signature.parameters]
        parameters += [
            inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for option in added
        ]
        if keywords.name != "options":
            parameters.append(keywords)
        function.__dict__["__signature__"] = signature.replace(parameters=parameters)
        lines = [f"    {option.name}: {option.help}." for option in added]
        if lines:
            function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        return function

    return describe
