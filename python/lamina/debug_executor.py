"""TVM's `tvm.contrib.debugger.debug_executor`: a module whose every run is timed and dumped."""

import json
import os
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

from lamina.device import Device
from lamina.executor import GraphModule
from lamina.library import Library, PlacedLibrary

__all__ = ["GraphModuleDebug", "create"]

_HEADINGS = (
    "Node Name",
    "Ops",
    "Time(us)",
    "Time(%)",
    "Shape",
    "Inputs",
    "Outputs",
    "Measurements(us)",
)
_TIMING_DEFAULTS = {
    "number": 10,
    "repeat": 1,
    "min_repeat_ms": 1,
    "limit_zero_time_iterations": 100,
    "cooldown_interval_ms": 0,
    "repeats_to_cooldown": 1,
}


class GraphModuleDebug(GraphModule):
    """Writes TVM's dump files under `dump_root`, or else under a new temporary folder."""

    def __init__(
        self,
        module: Library | PlacedLibrary,
        device: Device | Sequence[Device] | None = None,
        graph_json_str: str = "",
        dump_root: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(module, device, dump_root, dump_tvm_files=True)
        self._temporary_root = None if dump_root else tempfile.mkdtemp(prefix="tvmdbg_")
        self.dump_root = dump_root or self._temporary_root

    def run(self, /, *timing: float, **keywords: Any) -> None:
        """Time each kernel alone, run once, write the dump, and print the times.

        The keywords are inputs, `sort_by_time`, and the arguments of `run_individual`.
        """
        given = self._take_keywords([*_TIMING_DEFAULTS, "sort_by_time"], keywords)
        settings: dict[str, Any] = _TIMING_DEFAULTS | given
        settings.update(zip([*_TIMING_DEFAULTS, "sort_by_time"], timing, strict=False))
        sort_by_time = settings.pop("sort_by_time", True)
        self.set_input(**keywords)
        seconds = self.run_individual(**settings)
        super().run()
        print(_time_table(json.loads(self.lib.get_graph_json()), seconds, sort_by_time))

    def exit(self) -> None:
        """Delete the dump, unless its folder was the caller's."""
        if self._temporary_root is not None:
            shutil.rmtree(self._temporary_root, ignore_errors=True)


def create(
    graph_json_str: str,
    libmod: Library,
    device: Device | Sequence[Device],
    dump_root: str | os.PathLike[str] | None = None,
) -> GraphModuleDebug:
    """A debugging module of `libmod`, which holds its graph itself."""
    return GraphModuleDebug(libmod, device, graph_json_str, dump_root)


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def _time_table(graph: dict[str, Any], seconds: list[list[float]], sort_by_time: bool) -> str:
    means = [statistics.fmean(samples) for samples in seconds]
    total = sum(means)
    kernels = [index for index, node in enumerate(graph["nodes"]) if node["op"] != "null"]
    if sort_by_time:
        kernels.sort(key=lambda index: -means[index])
    shapes, first_entries = graph["attrs"]["shape"][1], graph["node_row_ptr"]
    rows = [_HEADINGS, tuple("-" * len(heading) for heading in _HEADINGS)]
    for index in kernels:
        node = graph["nodes"][index]
        rows += [
            (
                _printable(node["name"]),
                node["attrs"]["func_name"],
                f"{means[index] * 1e6:.3f}",
                f"{100 * means[index] / (total or 1):.3f}",
                str(tuple(shape)),
                node["attrs"]["num_inputs"],
                node["attrs"]["num_outputs"],
                str([round(sample * 1e6, 3) for sample in seconds[index]]),
            )
            for shape in shapes[first_entries[index] : first_entries[index + 1]]
        ]
    if sort_by_time:
        rows.append(("Total_time", "-", f"{total * 1e6:.3f}", "-", "-", "-", "-", "-"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
