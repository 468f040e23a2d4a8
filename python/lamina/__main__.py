"""The `lamina` and `lamina-agent` commands."""

import os
import signal
import sys

from lamina import _core


def main() -> int:
    # The command expects signals as a native program gets them, and Python has changed these two.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ["LAMINA_PYTHON"] = sys.executable  # For `lamina sweep`.
    return _core.run_command([os.fsencode(argument) for argument in sys.argv[1:]])


def agent() -> None:
    path = os.path.join(os.path.dirname(_core.__file__), "lamina-agent")
    os.execv(path, [path, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
