"""The options of a job: those of the option table, and the data that a model is fed."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from lamina import _core, _options
from lamina.errors import InvalidError

Options: TypeAlias = Mapping[str, Any]

_KINDS: tuple[_options.Kind, ...] = ("build", "module", "profile")
_TABLE = {option.name: option for option in _options.OPTIONS if option.kind != "bench"}

# Python has methods for these. Each is a table, whose values have these types.
_FEEDS: dict[str, tuple[type | tuple[type, ...], str]] = {
    "inputs": ((str, int, float), '{ data = "image.npy", rate = 16000 }'),
    "input_sequences": (str, '{ audio = "frames.npy" }'),
}

NAMES = sorted({*_TABLE, *_FEEDS})


def of_kind(options: Options, kind: _options.Kind) -> dict[str, Any]:
    return {name: options[name] for name in _options.names(kind) if name in options}


def feed(options: Options, name: str) -> dict[str, Any]:
    table = options.get(name)
    return dict(table) if isinstance(table, dict) else {}


def unknown_name(what: str, name: str, known: Iterable[str]) -> InvalidError:
    known = list(known)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    advice = f"did you mean '{close[0]}'?" if close else f"there are {', '.join(known)}"
    return InvalidError(f"there is no {what} {name!r}; {advice}")


def check_option(name: str, value: Any) -> None:
    """Raise `InvalidError` for a name or value that no model could take."""
    if name in _TABLE:
        _check_table_option(name, value)
    elif name in _FEEDS:
        types, example = _FEEDS[name]
        if not isinstance(value, dict) or not all(isinstance(v, types) for v in value.values()):
            raise InvalidError(f"{name} must be a table such as {example}")
    else:
        raise unknown_name("option", name, NAMES)


def _check_table_option(name: str, value: Any) -> None:
    # Python would take the text "false" as true, and true as 1.
    is_switch = isinstance(_TABLE[name].default, bool)
    if is_switch != isinstance(value, bool):
        raise InvalidError(f"{name} {'must' if is_switch else 'cannot'} be true or false")
    try:
        _core.check_options(*(of_kind({name: value}, kind) for kind in _KINDS))
    except TypeError as error:
        if "not iterable" not in str(error):
            raise InvalidError(str(error)) from None
        raise InvalidError(
            f"{name} needs a list where it has a single value; the outer list holds the values "
            f"to try, so write a list inside it, as in [[0, 1]]"
        ) from None
