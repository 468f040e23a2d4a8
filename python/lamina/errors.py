"""What Lamina raises, and how it passes on notes."""

import re

_SHAPE_FLAG = r"--shape (\S+)=(\d+(?:x\d+)*)"


def _spell_shapes(flags: re.Match[str]) -> str:
    pairs = re.findall(_SHAPE_FLAG, flags[0])
    shapes = {name: tuple(map(int, sizes.split("x"))) for name, sizes in pairs}
    return f"build(..., shapes={shapes})"


class Error(Exception):
    """The base of every error that Lamina raises. The message names the cause."""

    def __init__(self, message: str) -> None:
        # The library's advice about shapes is in the command's terms.
        super().__init__(re.sub(f"{_SHAPE_FLAG}(?: {_SHAPE_FLAG})*", _spell_shapes, message))


class InvalidError(Error, ValueError):
    """A model, file, input or argument breaks the rules of its format."""


class UnsupportedError(Error, NotImplementedError):
    """The model or request is valid, but Lamina cannot handle it."""


class LimitError(Error):
    """A documented limit or the machine's memory is exceeded."""


class BudgetError(LimitError):
    """No memory plan fits the budget."""


class DeviceError(Error, RuntimeError):
    """A device or a connection failed, or the timeout passed."""


class Note(UserWarning):
    """Something worth knowing about a call that worked, such as an input that was converted."""
