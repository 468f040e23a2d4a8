"""From a model and its limits to a program that meets them."""

import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamina import _core
from lamina._options import FitArguments, names, takes_options
from lamina.data import Samples, _data_keywords, _data_paths
from lamina.device import Device
from lamina.errors import InvalidError, Note
from lamina.library import Library, Model, Shapes, _open, _settle
from lamina.report import Report, _latency_us

if TYPE_CHECKING:
    from typing_extensions import Unpack

Path: TypeAlias = str | os.PathLike[str]
Sample: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
Data: TypeAlias = Path | Mapping[str, Path] | Mapping[str, ArrayLike] | Iterable[Sample]
Arrays: TypeAlias = dict[str, NDArray[Any]]
Metric: TypeAlias = Callable[[list[NDArray[Any]], list[NDArray[Any]]], float]


class FitResult:
    """What `fit` found. Printing it shows the report."""

    def __init__(self, result: _core.FitResult) -> None:
        self._result = result
        self.report = Report(result.report())

    @property
    def fits(self) -> bool:
        return self.report.failure is None

    @cached_property
    def library(self) -> Library:
        """The program. If nothing fits, this raises `BudgetError`."""
        return Library(self._result.program())

    def save_onnx(self, path: Path) -> None:
        """Write the same model as ONNX, whole or not at all."""
        self._result.save_onnx(os.fsencode(path))

    def __repr__(self) -> str:
        return repr(self.report)


def _arrays(sample: Sample) -> Arrays:
    """A model's only input needs no name."""
    arrays: Arrays = {}
    for name, value in sample.items() if isinstance(sample, Mapping) else [("", sample)]:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise InvalidError(
                f"a sample must be an array, or a dict of arrays by input name: {error}"
            ) from error
        if array.dtype.kind not in "biufOU":
            raise InvalidError(f"a sample must hold numbers, not {array.dtype}")
        arrays[name] = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return arrays


class _Indexed:
    def __init__(self, count: int, read: Callable[[int], Sample]) -> None:
        self._count = count
        self._read = read

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Arrays:
        return _arrays(self._read(index))


def _by_first_axis(columns: Mapping[str, Any]) -> _Indexed:
    counts = {name: len(column) for name, column in columns.items()}
    if len(set(counts.values())) != 1:
        raise InvalidError(f"every input needs the same number of samples, but they have {counts}")
    count = next(iter(counts.values()))
    return _Indexed(count, lambda index: {name: each[index] for name, each in columns.items()})


def _spooled(samples: Iterable[Sample], file: IO[bytes]) -> _Indexed:
    """A fit reads each sample several times, and must not hold them all in memory."""
    offsets = []
    for sample in samples:
        offsets.append(file.tell())
        pickle.dump(_arrays(sample), file)

    def read(index: int) -> Arrays:
        file.seek(offsets[index])
        arrays: Arrays = pickle.load(file)
        return arrays

    return _Indexed(len(offsets), read)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _paths_or_samples(data: Any, files: ExitStack) -> tuple[list[bytes], _Indexed | None]:
    if data is None:
        return [], None
    if _is_path(data):
        return _data_paths(data), None
    if isinstance(data, Mapping):
        if data and all(map(_is_path, data.values())):
            return _data_paths(data), None
        if any(map(_is_path, data.values())):
            raise InvalidError("data gives some inputs a path and others arrays; choose one kind")
        return [], _by_first_axis({name: data[name] for name in data})
    if isinstance(data, Sequence) and data and all(map(_is_path, data)):
        return _data_paths(data), None
    if isinstance(data, Sequence | np.ndarray | Samples):
        return [], _Indexed(len(data), data.__getitem__)
    return [], _spooled(data, files.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115


def _fraction(name: str, share: float | str | None) -> float | None:
    if not isinstance(share, str):
        return None if share is None else float(share)
    try:
        return float(share.strip().removesuffix("%")) / (100 if "%" in share else 1)
    except ValueError:
        raise InvalidError(f"{name} is '{share}', but must be such as 0.97 or '97%'") from None


@takes_options("build")
def fit(
    model: Model,
    data: Data | None = None,
    *,
    max_latency: float | str | None = None,
    min_agreement: float | str | None = None,
    max_error: float | str | None = None,
    metric: Metric | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    target: str = "",
    shapes: Shapes | None = None,
    device: Device | None = None,
    prompt_tokens: int = 0,
    new_tokens: int = 0,
    progress: Callable[[str, int, int], object] | None = None,
    **options: "Unpack[FitArguments]",
) -> FitResult:
    """Choose each layer's precision, kernel and memory strategy, so that a model meets its limits.

    Args:
        data: A path as the command takes it, or paths by input name; arrays whose first axis counts
            samples; or any iterable of samples, each an array or a dict of them.
        max_latency: In seconds, or a text such as "10ms". `total_memory` limits memory.
        min_agreement: Top-1 agreement with the source model, as 0.97 or "97%".
        max_error: The outputs' relative L2 error, or the mean of `metric`.
        metric: One sample's error, from a list of the source's outputs and one of a program's.
        inputs: Values for the inputs that are the same in every sample.
        device: Where to time the programs. Calibration and error stay on this machine.
        prompt_tokens: With `new_tokens`, the generation that a decoder's latency is that of.
        progress: Called with what is being done, how much is done, and the total or 0.
    """
    build: dict[str, Any] = dict(options)
    reading = _data_keywords({name: build.pop(name) for name in names("data") if name in build})
    notes: list[str] = []
    with ExitStack() as files:
        paths, samples = _paths_or_samples(data, files)
        request = {
            "max_latency_us": _latency_us(max_latency),
            "min_agreement": _fraction("min_agreement", min_agreement),
            "max_error": _fraction("max_error", max_error),
            "paths": paths,
            "samples": samples,
            "inputs": _arrays(inputs or {}),
            "prompt_tokens": prompt_tokens,
            "new_tokens": new_tokens,
            "metric": metric,
            "progress": progress,
            "note": notes.append,
        }
        result = _core.fit(_open(model), *_settle(target, shapes, device, build), reading, request)
    for note in notes:
        warnings.warn(note, Note, stacklevel=2)
    return FitResult(result)
