"""Compile an ONNX model, run it, and account for its time and memory layer by layer.

lib = lamina.build("model.onnx")
module = lamina.GraphModule(lib, lamina.cpu())
print(module.profile())
"""

import importlib
from typing import TYPE_CHECKING

from lamina import _core, debug_executor, graph_executor, nd, report_data, rpc, runtime
from lamina._fit import FitResult, fit
from lamina.data import Samples, read_input, read_input_sequence
from lamina.decoder import Decoder, DecoderBenchmark
from lamina.device import Device, cpu, opencl
from lamina.errors import (
    BudgetError,
    DeviceError,
    Error,
    InvalidError,
    LimitError,
    Note,
    UnsupportedError,
)
from lamina.executor import Executor, GraphModule, VirtualMachine
from lamina.library import FunctionInfo, Library, TensorInfo, build, inspect, load_module
from lamina.report import BenchmarkResult, Profile, Report, diff, load_report
from lamina.runtime import VirtualMachineProfiler

cl = opencl

__version__ = _core.version()

__all__ = [
    "BenchmarkResult",
    "BudgetError",
    "Decoder",
    "DecoderBenchmark",
    "Device",
    "DeviceError",
    "Error",
    "Executor",
    "FitResult",
    "FunctionInfo",
    "GraphModule",
    "InvalidError",
    "Library",
    "LimitError",
    "Note",
    "Profile",
    "Report",
    "Samples",
    "SweepReport",
    "SweepResult",
    "TensorInfo",
    "UnsupportedError",
    "VirtualMachine",
    "VirtualMachineProfiler",
    "build",
    "cl",
    "cpu",
    "debug_executor",
    "device",
    "diff",
    "fit",
    "graph_executor",
    "inspect",
    "load_module",
    "load_report",
    "nd",
    "opencl",
    "read_input",
    "read_input_sequence",
    "report_data",
    "rpc",
    "runtime",
    "sweep",
]

if TYPE_CHECKING:
    from lamina import backend as backend
    from lamina._sweep.api import sweep
    from lamina._sweep.report import SweepReport
    from lamina._sweep.results import SweepResult
    from lamina.device import device
else:

    def __getattr__(name: str) -> object:
        # Only the backend needs the onnx package, so it is imported on first use.
        if name == "backend":
            return importlib.import_module("lamina.backend")
        # Most scripts run no sweep, and need not wait for its modules.
        homes = {"sweep": "api", "SweepReport": "report", "SweepResult": "results"}
        if name in homes:
            return getattr(importlib.import_module(f"lamina._sweep.{homes[name]}"), name)
        raise AttributeError(f"module 'lamina' has no attribute '{name}'")
