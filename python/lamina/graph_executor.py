"""The names of TVM's `tvm.contrib.graph_executor`."""

from collections.abc import Sequence

from lamina.device import Device
from lamina.executor import GraphModule
from lamina.library import Library

__all__ = ["GraphModule", "create"]


def create(graph_json_str: str, libmod: Library, device: Device | Sequence[Device]) -> GraphModule:
    """A module of `libmod`, which holds its graph itself."""
    return GraphModule(libmod, device)
