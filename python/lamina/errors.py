"""What Lamina raises, and how it passes on notes."""


class Error(Exception):
    """The base of every error that Lamina raises. The message names the cause."""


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
