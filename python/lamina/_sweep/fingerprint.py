"""Hashes of the files that a result depends on."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from lamina import _core
from lamina._sweep.grid import Job
from lamina._sweep.text import path_text
from lamina.errors import Error, InvalidError


class FileState(NamedTuple):
    path: str
    size: int
    modified_ns: int
    sha256: str


@dataclass(frozen=True)
class Fingerprint:
    model_sha256: str
    inputs_sha256: str
    files: tuple[FileState, ...]

    def check_files(self) -> None:
        """Raise unless this host, now, has the files that were hashed."""
        for known in self.files:
            try:
                status = os.stat(known.path)
                if (status.st_size, status.st_mtime_ns) == (known.size, known.modified_ns):
                    continue
                if _read_state(known.path).sha256 == known.sha256:
                    continue
                problem = "is not the file that the sweep started with"
            except OSError as error:
                problem = f"cannot be read: {error.strerror}"
            raise InvalidError(f"{path_text(known.path)} on {os.uname().nodename} {problem}")


def _read_state(path: str) -> FileState:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        while block := file.read(1 << 20):
            digest.update(block)
    return FileState(path, status.st_size, status.st_mtime_ns, digest.hexdigest())


def _combine(files: list[FileState]) -> str:
    """A single file's own hash, so that `sha256sum` agrees."""
    if len(files) <= 1:
        return files[0].sha256 if files else ""
    return hashlib.sha256(" ".join(file.sha256 for file in files).encode()).hexdigest()


def _texts_in_tables(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for _, item in sorted(value.items()):
            yield from [item] if isinstance(item, str) else _texts_in_tables(item)


class Fingerprints:
    """Hashes each file of a sweep once."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._states: dict[str, FileState | None] = {}
        self._model_files: dict[str, list[str]] = {}

    def of(self, job: Job) -> Fingerprint:
        if job.model.path not in self._model_files:
            self._model_files[job.model.path] = self._list_files(job.model.path)
        model = self._states_of(self._model_files[job.model.path])
        # Any option may name a file, and hashing one too many does no harm.
        inputs = self._states_of(list(_texts_in_tables(dict(job.options))))
        return Fingerprint(_combine(model) or job.model.path, _combine(inputs), (*model, *inputs))

    def _list_files(self, model: str) -> list[str]:
        if model.startswith("demo:"):
            return []
        try:
            files = _core.model_files(os.fsencode(os.path.join(self._folder, model)))
            return list(map(os.fsdecode, files))
        except Error:
            return [model]  # Its jobs will fail, and say why.

    def _states_of(self, paths: list[str]) -> list[FileState]:
        states = [self._state(os.path.join(self._folder, path)) for path in paths]
        return [state for state in states if state is not None]

    def _state(self, path: str) -> FileState | None:
        if path not in self._states:
            try:
                self._states[path] = _read_state(path) if os.path.isfile(path) else None
            except OSError:
                self._states[path] = None
        return self._states[path]
