"""Compiling models, and what can be known of a program without running it."""

import operator
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np

from lamina import _core
from lamina.device import Device
from lamina.errors import InvalidError, Note
from lamina.report import Report


@runtime_checkable
class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | _Message
Shapes: TypeAlias = Mapping[str, Sequence[int]]


class TensorInfo(NamedTuple):
    """An input or output. A dimension known only at run time is its name, or None without one.

    The shape is None when even the rank is unknown.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None


@dataclass(frozen=True)
class FunctionInfo:
    """The bytes that one kernel, or the whole model, needs. Each size is `{target: bytes}`."""

    kernel: str
    layers: tuple[str, ...]
    workspace_sizes: dict[str, int]
    io_sizes: dict[str, int]
    constant_sizes: dict[str, int]
    live_sizes: dict[str, int]


class Library:
    """A compiled model, from `build` or `load_module`. Any number of modules may share one."""

    def __init__(
        self,
        program: _core.Program,
        built_for: Device | None = None,
        rebuild: Callable[[Device], _core.Program] | None = None,
    ) -> None:
        self._program = program
        self._rebuild = rebuild
        self._built_for = built_for
        # Weak, so that a library does not keep a connection open.
        self._rebuilt: WeakKeyDictionary[Device, Library] = WeakKeyDictionary()

    @property
    def target(self) -> str:
        return self._program.target()

    @property
    def device(self) -> str:
        """The kind of device that it was compiled for: "cpu" or "opencl"."""
        return self._program.device()

    @property
    def executor(self) -> str:
        """The compiler's choice: "graph" or "vm"."""
        return self._program.executor()

    @cached_property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return tuple(TensorInfo(n, np.dtype(t), shape) for n, t, shape in self._program.inputs())

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(TensorInfo(n, np.dtype(t), shape) for n, t, shape in self._program.outputs())

    @cached_property
    def function_metadata(self) -> dict[str, FunctionInfo]:
        """Sizes by kernel name, and for the whole model under "__main__".

        Sizes that are known only at run time count as 0, with a warning.
        """
        if not self._program.is_static():
            message = (
                "this model has no memory plan, so sizes that are known only at run time count as "
                "0; build it with shapes=..., or measure it with VirtualMachine.memory()"
            )
            warnings.warn(message, Note, stacklevel=3)  # Past cached_property's frame.
        functions: dict[str, FunctionInfo] = {}
        for name, device, kernel, layers, *sizes in self._program.functions():
            target = self.target if device == "cpu" else device
            info = functions.setdefault(name, FunctionInfo(kernel, tuple(layers), {}, {}, {}, {}))
            tables = (info.workspace_sizes, info.io_sizes, info.constant_sizes, info.live_sizes)
            for table, size in zip(tables, sizes, strict=True):
                table[target] = size
        return functions

    def get_graph_json(self) -> str:
        """The kernels and tensors, in TVM's graph JSON."""
        return self._program.graph_json()

    def get_metadata_json(self) -> str:
        """The memory sizes, as the metadata.json of TVM's Model Library Format."""
        return self._program.metadata_json()

    def get_bytecode(self) -> str:
        """The VM's instructions, disassembled."""
        return self._program.bytecode()

    def memory(self, *, threads: int | None = None) -> Report:
        """The memory plan of a static model, for `threads` or else the count it was built for."""
        return Report(self._program.planned_memory(threads or 0))

    def export_library(self, path: str | os.PathLike[str]) -> None:
        """Write a .lam file, whole or not at all."""
        self._program.save(os.fsencode(path))

    def __repr__(self) -> str:
        return (
            f"<lamina.Library {self._program.name()!r} for {self.device} on {self.target}, "
            f"{self.executor} executor>"
        )

    def _for_device(self, device: Device) -> "Library":
        if self._rebuild is None and device.kind != self.device:
            raise InvalidError(
                f"the program was compiled for the device '{self.device}', not '{device.kind}'; "
                f"build it from the ONNX model with device=lamina.{device.kind}()"
            )
        if self._rebuild is None or device == self._built_for:
            return self
        rebuilt = self._rebuilt.get(device) or Library(self._rebuild(device))
        return self._rebuilt.setdefault(device, rebuilt)


def _open(model: Model) -> _core.Source:
    if isinstance(model, str | os.PathLike):
        return _core.Source.open(os.fsencode(model))
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.Source.from_bytes(bytes(model))
    if isinstance(model, _Message):
        return _core.Source.from_bytes(model.SerializeToString())
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def _options(target: str, shapes: Shapes | None) -> _core.BuildOptions:
    options = _core.BuildOptions()
    # In TVM, OpenCL is a target.
    if target.split()[:1] == ["opencl"]:
        options.device = "opencl"
    else:
        options.target = target
    options.set_shapes(
        {name: [operator.index(dim) for dim in shape] for name, shape in (shapes or {}).items()}
    )
    return options


def build(
    model: Model,
    target: str = "",
    shapes: Shapes | None = None,
    *,
    device: Device | Literal["cpu", "opencl"] | None = None,
    executor: Literal["graph", "vm"] | None = None,
    threads: int | None = None,
    memory_budget: int | None = None,
    float16_storage: bool = False,
) -> Library:
    """Compile a model: a path, "demo:resnet18", an `onnx.ModelProto`, or its bytes.

    Args:
        target: native, x86-64-v3, x86-64-v4, aarch64, generic, or TVM's spelling of one. By
            default, that of the device's machine.
        shapes: Input shapes to compile in, by name. They make a dynamic model static.
        device: What to compile for now. A module on another device compiles the model again.
        executor: Overrides the compiler's choice.
        threads: The thread count to plan memory for.
        memory_budget: The most bytes that the arena may take. Missing it raises `BudgetError`.
        float16_storage: With OpenCL, keeps tensors in float16 textures.
    """
    source = _open(model)
    shapes = dict(shapes or {})

    def compile_for(chosen: Device | None) -> _core.Program:
        options = _options(target, shapes)
        if chosen is not None:
            options.device = chosen.kind
            options.machine = chosen._machine
        options.executor = executor or ""
        options.threads = threads or 0
        options.float16_storage = float16_storage and options.device == "opencl"
        if memory_budget is not None:
            options.memory_budget_bytes = operator.index(memory_budget)
        return _core.build(source, options)

    first = Device(device) if isinstance(device, str) else device
    program = compile_for(first)
    if source.is_compiled():
        return Library(program)
    return Library(program, first or Device(program.device()), compile_for)


def load_module(path: str | os.PathLike[str]) -> Library:
    """Map a .lam file. It must not be changed in place while it is in use."""
    return Library(_core.Program.load(os.fsencode(path)))


def inspect(model: Model, target: str = "", shapes: Shapes | None = None) -> Report:
    """Inputs, outputs and kernels. What keeps the model from compiling is the `failure`."""
    return Report(_core.inspect(_open(model), _options(target, shapes)))
