"""What `lamina sweep`, and `lamina show` for a sweep, do once their flags have been read.

The arguments are NAME=VALUE, where an empty value stands for a flag that was not given. A saved
report comes on standard input.
"""

import os
import signal
import sys

from lamina import _core
from lamina._sweep.api import default_store, sweep
from lamina._sweep.report import SweepReport, read_sweep_report
from lamina._sweep.text import path_text, printable
from lamina.errors import DeviceError, Error, InvalidError, UnsupportedError


def main(arguments: list[str]) -> int:
    given = {name: value for name, _, value in (word.partition("=") for word in arguments) if value}
    is_new = given["command"] == "sweep"
    try:
        report = _sweep(given) if is_new else read_sweep_report(sys.stdin.buffer.read().decode())
        _write(getattr(report, given["format"])(), given.get("output"))
    except KeyboardInterrupt:
        if is_new:
            _say(
                "note", "interrupted; the store has every finished result, so start again to go on"
            )
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
        raise
    except (Error, OSError) as error:
        _say("error", str(error))
        if isinstance(error, UnsupportedError):
            return 3
        return 4 if isinstance(error, DeviceError) else 2
    if report.failure is None:
        return 0
    if not is_new:
        _say("note", f"its check failed: {report.failure}")
        return 0
    print(report.failure, file=sys.stderr)
    return 1


def _sweep(given: dict[str, str]) -> SweepReport:
    path = given.get("path", "")
    kept = (path, given.get("store") or default_store(path), given.get("baseline"))
    if "output" in given and os.path.realpath(given["output"]) in map(
        os.path.realpath, filter(None, kept)
    ):
        raise InvalidError(f"-o {path_text(given['output'])} would overwrite a file of the sweep")
    return sweep(
        path,
        store=given.get("store"),
        scheduler=given.get("scheduler"),
        baseline=given.get("baseline"),
        fail_above=float(given["fail_above"]) if "fail_above" in given else None,
        fresh="fresh" in given,
    )


def _write(text: str, path: str | None) -> None:
    contents = text.encode(errors="backslashreplace")
    if path is not None and path != "-":
        _core.write_file(os.fsencode(path), contents)
        return
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(contents)
    except BrokenPipeError:
        return  # Its reader has seen enough.


def _say(label: str, text: str) -> None:
    print(f"{label}: " + "\n".join(map(printable, text.split("\n"))), file=sys.stderr)
