"""What a sweep asks of a runner, and what it gets back."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from lamina._sweep.fingerprint import Fingerprint
from lamina._sweep.grid import Job, Machine

# What a new runner sends first.
RUNNER_STARTED = b"+"


@dataclass(frozen=True)
class Request:
    """Measure a job or, without one, describe the machine."""

    version: str
    folder: str
    machine: Machine
    work: tuple[Job, Fingerprint] | None = None


@dataclass(frozen=True)
class Answer:
    machine_description: str
    profile_json: str = ""


@dataclass(frozen=True)
class Failure:
    error: str
    # After "accident", another try may work. After "machine", no job can run there.
    blame: Literal["job", "accident", "machine"]


Reply: TypeAlias = Answer | Failure
