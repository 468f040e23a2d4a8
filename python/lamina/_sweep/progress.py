"""Progress on standard error: a line for each job, and on a terminal what remains."""

import os
import sys
import time

from lamina._sweep.grid import Grid, Job
from lamina._sweep.options import Options
from lamina._sweep.results import SweepResult
from lamina._sweep.text import counted, job_text, options_text, printable, time_text

_ERASE_LINE = "\r\x1b[K"


class Progress:
    def __init__(self, grid: Grid, *, is_shown: bool) -> None:
        self._total = sum(map(grid.count_jobs, grid.machines))
        self._varied = grid.varied_options()
        self._is_shown = is_shown
        self._is_live = is_shown and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._finished = 0
        self._measured = 0
        self._unsaid: list[str] = []
        self._started = time.monotonic()

    def note(self, text: str) -> None:
        self._say(f"note: {text}")

    def suspected(self, job: Job) -> None:
        name = self._name(job.model.name, job.machine.name, job.options)
        self.note(f"{name} may have regressed, so it is measured again")

    def finished(self, result: SweepResult) -> None:
        self._finished += 1
        if result.reused:
            return
        self._measured += 1
        name = self._name(result.model, result.machine, result.options)
        outcome = "failed" if result.median_us is None else time_text(result.median_us)
        self._unsaid.append(f"[{self._finished}/{self._total}] {name}: {outcome}")

    def tick(self, busy_machines: int) -> None:
        """Call this once the finished jobs are in the store, since it announces them."""
        for line in self._unsaid:
            self._say(line)
        self._unsaid.clear()
        if not self._is_live:
            return
        line = f"{self._finished}/{self._total} jobs, {counted(busy_machines, 'machine')} at work"
        if self._measured > busy_machines:
            pace = (time.monotonic() - self._started) / self._measured
            minutes, seconds = divmod(round(pace * (self._total - self._finished)), 60)
            line += f", about {minutes}:{seconds:02} left"
        self._write(_ERASE_LINE + line)

    def close(self) -> None:
        if self._is_live:
            self._write(_ERASE_LINE)

    def _name(self, model: str, machine: str, options: Options) -> str:
        varied = {name: value for name, value in options.items() if name in self._varied}
        return job_text(model, machine, options_text(varied))

    def _say(self, text: str) -> None:
        line = printable(text.replace("\n", " "))
        self._write(f"{_ERASE_LINE if self._is_live else ''}{line}\n")

    def _write(self, text: str) -> None:
        if not self._is_shown:
            return
        try:
            print(text, end="", file=sys.stderr, flush=True)
        except OSError:  # A closed terminal or pipe is no reason to stop measuring.
            self._is_shown = False
