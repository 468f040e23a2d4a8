"""Reading a sweep's TOML file, and naming its mistakes before anything runs."""

import glob
import io
import json
import math
import os
import re
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lamina._sweep import options
from lamina._sweep.addresses import LOCAL, check_address, public_address
from lamina._sweep.grid import Axes, Grid, Machine, Model
from lamina._sweep.text import path_text
from lamina.errors import Error, InvalidError, LimitError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MOST_FILE_BYTES = 1 << 20
_MOST_MACHINES = 500
_MOST_JOBS = 1_000_000
_KEYS = ("models", "machines", "options")


def read_grid(path: str) -> Grid:
    with _inside(path_text(path)):
        document = _parse(path)
        _check_keys(document)
        folder = os.path.dirname(os.path.abspath(path))
        with _inside("[options]"):
            axes = _read_axes(document.get("options", {}), folder)
        grid = Grid(
            name=path_text(os.path.splitext(os.path.basename(path))[0]),
            folder=folder,
            models=_read_models(_entries(document, "models", []), folder),
            machines=_read_machines(_entries(document, "machines", [LOCAL]), folder),
            axes=axes,
        )
        jobs = 0
        for machine in grid.machines:
            jobs += grid.count_jobs(machine)
            if jobs > _MOST_JOBS:
                raise LimitError(f"a sweep may have at most {_MOST_JOBS:,} jobs")
        return grid


@contextmanager
def _inside(place: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"{place}: {error}") from None


def _parse(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            contents = file.read(_MOST_FILE_BYTES + 1)
        if len(contents) > _MOST_FILE_BYTES:
            raise LimitError("a sweep file may be at most 1 MiB")
        text = io.TextIOWrapper(io.BytesIO(contents), json.detect_encoding(contents)).read()
        return tomllib.loads(text)
    except OSError as error:
        raise InvalidError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise InvalidError(f"line {line} is not UTF-8; save the file in that encoding") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidError(f"it is not valid TOML: {error}{_lookalike(text)}") from None


def _lookalike(text: str) -> str:
    """Text pasted from a page has spaces and quotes that look right, and are not."""
    for number, line in enumerate(text.split("\n"), 1):
        if found := re.search("[\u00a0\u2018\u2019\u201c\u201d]", line.partition("#")[0]):
            return f"; line {number} has a {unicodedata.name(found[0]).lower()}"
    return ""


def _check_keys(document: dict[str, Any]) -> None:
    for key in document:
        if key in options.NAMES:
            raise InvalidError(f"{key} is an option, so it belongs under [options]")
        if key not in _KEYS:
            raise options.unknown_name("key", key, _KEYS)
    table = document.get("options", {})
    if not isinstance(table, dict):
        raise InvalidError("options must be a table, which starts with the line [options]")
    for key in _KEYS:
        if key in table:
            raise InvalidError(f"{key} must come before the line [options]")


def _entries(document: dict[str, Any], key: str, default: list[str]) -> list[str | dict[str, Any]]:
    given = document.get(key, default)
    entries = given if isinstance(given, list) else [given]
    if not entries:
        example = "models/*.onnx" if key == "models" else LOCAL
        raise InvalidError(f'it lists no {key}; write, for example, {key} = ["{example}"]')
    if not all(isinstance(entry, str | dict) for entry in entries):
        raise InvalidError(f"each of {key} must be a string or a table")
    return entries


def _take_text(table: dict[str, Any], key: str, default: str | None = None) -> str:
    if key not in table and default is not None:
        return default
    text = table.pop(key, None)
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidError(f"it needs {key} = a string")
    return text


def _read_axes(table: dict[str, Any], folder: str) -> Axes:
    axes = {}
    for name, given in table.items():
        if name in ("key", "password"):
            raise InvalidError(f"{name} does not belong in this file; give a machine a key_file")
        values = given if isinstance(given, list) else [given]
        if not values:
            raise InvalidError(f"{name} has no values to try")
        for value in values:
            options.check_option(name, value)
            _check_data_files({name: value}, folder)
        if name == "timeout" and not (len(values) == 1 and 0 < values[0] < math.inf):
            raise InvalidError("timeout takes one number of seconds, above 0")
        try:
            distinct = {json.dumps(v, sort_keys=True, allow_nan=False): v for v in values}
        except (TypeError, ValueError):
            raise InvalidError(f"{name} cannot hold a date, a time, inf or nan") from None
        axes[name] = list(distinct.values())
    return axes


def _check_data_files(option: options.Options, folder: str) -> None:
    for name in ("inputs", "input_sequences"):
        for path in options.feed(option, name).values():
            if isinstance(path, str) and not os.path.isfile(os.path.join(folder, path)):
                raise InvalidError(f"{name}: there is no file {path!r} in {path_text(folder)}")


def _find_models(pattern: str, folder: str) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if pattern.startswith("demo:") or os.path.isfile(os.path.join(folder, pattern)):
        return [pattern]
    found = sorted(glob.glob(pattern, root_dir=folder, recursive=True))
    files = [path for path in found if not os.path.isdir(os.path.join(folder, path))]
    if found and not files:
        example = os.path.join(found[0], "*.onnx")
        raise InvalidError(f"{pattern!r} is a folder; for the models in it, write {example!r}")
    if not files:
        advice = "; separate folders with /" if "\\" in pattern else ""
        raise InvalidError(f"no file matches {pattern!r} in {path_text(folder)}{advice}")
    return files


def _read_models(entries: list[str | dict[str, Any]], folder: str) -> tuple[Model, ...]:
    models: dict[str, Model] = {}
    described: set[str] = set()  # The paths in tables, which outrank any plain pattern.
    plain: set[str] = set()
    for number, entry in enumerate(entries, 1):
        with _inside(f"model {number}"):
            table: dict[str, Any] = {"path": entry} if isinstance(entry, str) else dict(entry)
            paths = _find_models(_take_text(table, "path"), folder)
            name = _take_text(table, "name", "")
            if name and len(paths) > 1:
                raise InvalidError(f"it has one name, but its path matches {len(paths)} files")
            axes = _read_axes(table, folder)
            for path in map(os.path.normpath, paths):
                model = Model(name or path_text(path), path, axes)
                if isinstance(entry, str):
                    if model.name not in models:
                        models[model.name] = model
                        plain.add(model.name)
                    continue
                if model.name in models and model.name not in plain:
                    raise InvalidError(f"{model.name!r} has a table already; give this one a name")
                models[model.name] = model
                plain.discard(model.name)
                described.add(path)
    return tuple(m for m in models.values() if m.name not in plain or m.path not in described)


def _read_machines(entries: list[str | dict[str, Any]], folder: str) -> tuple[Machine, ...]:
    if len(entries) > _MOST_MACHINES:
        raise LimitError(f"a sweep may have at most {_MOST_MACHINES} machines")
    machines: dict[str, Machine] = {}
    for number, entry in enumerate(entries, 1):
        with _inside(f"machine {number}"):
            table: dict[str, Any] = {"address": entry} if isinstance(entry, str) else dict(entry)
            address = _take_text(table, "address")
            check_address(address)
            name = _take_text(table, "name", public_address(address))
            key_file = _take_text(table, "key_file", "")
            if key_file and not address.startswith("tcp://"):
                raise InvalidError("key_file is used only with tcp://")
            if name in machines:
                raise InvalidError(f"{name!r} is listed twice; give each its own name")
            machines[name] = Machine(name, address, key_file, _read_axes(table, folder))
    return tuple(machines.values())
