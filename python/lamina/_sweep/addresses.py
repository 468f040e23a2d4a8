"""Keeping the secrets that an address may hold out of the store, reports and logs."""

import hashlib
import re

from lamina.errors import InvalidError

LOCAL = "local"

_EXEC = "exec:"
# The agent's own options hold no secret: its key is a file.
_PLAIN_AGENT = re.compile(r"(?:[\w./~+-]*/)?lamina-agent[\w-]*(?: +[\w./~+=-]+)* *")
_SHORTEST_SECRET = 4


def check_address(address: str) -> None:
    """Refuse what cannot be an address, without repeating it."""
    if address == LOCAL or (address.startswith(_EXEC) and address != _EXEC):
        return
    scheme, _, rest = address.partition("://")
    login, _, host = rest.rpartition("@")
    if scheme in ("ssh", "tcp", "adb") and (":" in login or (login and scheme != "ssh")):
        raise InvalidError(
            "an address cannot hold a password; use an ssh key, or key_file for tcp://"
        )
    patterns = {"ssh": r"[\w.:%\[\]-]+/?", "tcp": r"[\w.:%\[\]-]+/?", "adb": r"[\w.:%-]*/?"}
    if "://" not in address or not re.fullmatch(patterns.get(scheme, "(?!)"), host):
        raise InvalidError(
            "an address is local, ssh://[USER@]HOST[:PORT], tcp://HOST:PORT, adb://[SERIAL] or "
            "exec:COMMAND"
        )


def _command_words(address: str) -> list[str]:
    """The parts of a command that may hold a password. Other addresses have none."""
    command = address.removeprefix(_EXEC)
    if command == address or _PLAIN_AGENT.fullmatch(command):
        return []
    return re.findall(r"""[^\s'"]+""", command)


def _program(address: str) -> str:
    """The name of the command's program, unless it starts with something else."""
    first = re.match(r"exec:\s*(?:[\w./+-]*/)?([\w.+-]+)(?:\s|$)", address)
    return first[1] if first else "command"


def public_address(address: str) -> str:
    """The address as it may be stored and shown."""
    if not _command_words(address):
        return address
    # Enough to tell a lab's commands apart, and too little to recover a password from.
    mark = hashlib.sha256(address.encode()).hexdigest()[:5]
    return f"{_EXEC}{_program(address)}#{mark}"


def without_secrets(message: str, address: str) -> str:
    """The message without the address, or any word of its command that the command echoed."""
    words = _command_words(address)
    # A password may follow a one-letter option directly, or an equals sign.
    words += [word[2:] for word in words if re.match(r"-\w", word)]
    words += [part for word in words for part in re.split(r"[=;|&@:()]", word)]
    harmless = {_program(address), "lamina-agent", "--stdio"}
    secrets = {word for word in words if len(word) >= _SHORTEST_SECRET} - harmless
    pieces = message.split(address)
    for secret in sorted(secrets, key=len, reverse=True):
        pieces = [piece.replace(secret, "***") for piece in pieces]
    return public_address(address).join(pieces)
