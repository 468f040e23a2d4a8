"""Compiling models, and what can be known of a program without running it."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypeVar,
    runtime_checkable,
)
from weakref import WeakKeyDictionary

from lamina import _core
from lamina._arrays import TensorInfo as TensorInfo
from lamina._options import BuildArguments, Sizes, takes_options
from lamina._ports import group_ports
from lamina.device import Device, _main_device
from lamina.errors import InvalidError, Note
from lamina.report import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack


@runtime_checkable
class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | _Message
Shapes: TypeAlias = Mapping[str, Sequence[Sizes]]

_Value = TypeVar("_Value")


class _AliasedDict(dict[str, _Value]):
    """A dict that also finds its entries under TVM's names, but does not list them twice."""

    _aliases: Mapping[str, str] = {}

    def with_aliases(self, aliases: Mapping[str, str]) -> "_AliasedDict[_Value]":
        self._aliases = aliases
        return self

    def __missing__(self, key: object) -> _Value:
        if key not in self:
            raise KeyError(key)
        return self[self._aliases[str(key)]]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or super().__contains__(self._aliases.get(str(key)))

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True)
class FunctionInfo:
    """The bytes that one kernel, or the whole model, needs. Each size is `{target: bytes}`."""

    kernel: str
    layers: tuple[str, ...]
    workspace_sizes: dict[str, int]
    io_sizes: dict[str, int]
    constant_sizes: dict[str, int]
    live_sizes: dict[str, int]


class PlacedLibrary(NamedTuple):
    """What `lib["default"](dev)` gives, for `GraphModule` to take."""

    lib: "Library"
    device: Device | None


class Library:
    """A compiled model, from `build` or `load_module`. Any number of modules may share one."""

    def __init__(
        self,
        program: _core.Program,
        built_for: Device | None = None,
        rebuild: Callable[[Device], _core.Program] | None = None,
        asked_target: str = "",
    ) -> None:
        self._asked_target = asked_target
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
        return tuple(port.info for port in group_ports(self._program.inputs()))

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return tuple(port.info for port in group_ports(self._program.outputs()))

    @property
    def states(self) -> dict[str, str]:
        """For each input that is carried from run to run, the output that feeds it."""
        return self._program.states()

    @cached_property
    def function_metadata(self) -> dict[str, FunctionInfo]:
        """Sizes by kernel name, and for the whole model under "__main__" or "__tvm_main__".

        Sizes that are known only at run time count as 0, with a warning.
        """
        if not self._program.has_plan():
            message = (
                "this model has no memory plan, so sizes that are known only at run time count as "
                "0; build it with shapes=..., or measure it with VirtualMachine.memory()"
            )
            warnings.warn(message, Note, stacklevel=3)  # Past cached_property's frame.
        functions = _AliasedDict[FunctionInfo]().with_aliases({"__tvm_main__": "__main__"})
        asked = {self._asked_target: self.target if self.device == "cpu" else self.device}
        for name, device, kernel, layers, *sizes in self._program.functions():
            target = self.target if device == "cpu" else device
            if name not in functions:
                empty = (_AliasedDict[int]().with_aliases(asked) for _ in sizes)
                functions[name] = FunctionInfo(kernel, tuple(layers), *empty)
            info = functions[name]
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
        """The memory plan, for `threads` or else the count it was built for."""
        return Report(self._program.planned_memory(threads or 0))

    def export_library(
        self, path: str | os.PathLike[str], fcompile: object = None, **linking: object
    ) -> None:
        """Write a .lam file, whole or not at all. Nothing is linked, so the rest goes unused."""
        self._program.save(os.fsencode(path))

    # In TVM, the graph, the code and the weights are apart. Here the library is all three.

    def get_lib(self) -> "Library":
        return self

    def get_params(self) -> dict[str, Any]:
        return {}

    lib = module = property(get_lib)
    params = property(get_params)
    graph_json = property(get_graph_json)

    def __getitem__(self, name: str) -> Callable[..., PlacedLibrary]:
        """TVM's factories: `lib["default"](dev)` and `lib["debug_create"]("default", dev)`."""
        if name == "default":
            return lambda *devices: PlacedLibrary(self, _main_device(devices))
        if name == "debug_create":
            return lambda _, *devices: PlacedLibrary(self, _main_device(devices))
        raise InvalidError(
            f"a library has the functions 'default' and 'debug_create', not {name!r}"
        )

    __iter__ = None  # Indexing would otherwise make a library pass for a sequence.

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
        rebuilt = self._rebuilt.get(device) or Library(
            self._rebuild(device), asked_target=self._asked_target
        )
        return self._rebuilt.setdefault(device, rebuilt)


def _open(model: Model) -> _core.Source:
    if isinstance(model, str | os.PathLike):
        return _core.Source.open(os.fsencode(model))
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.Source.from_bytes(bytes(model))
    if isinstance(model, _Message):
        return _core.Source.from_bytes(model.SerializeToString())
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def _settle(
    target: str, shapes: Shapes | None, device: Device | None, options: Mapping[str, Any]
) -> tuple[_core.Machine, dict[str, Any]]:
    """The machine to build for, and all the build options."""
    settled = {**options, "shapes": dict(shapes or {})}
    # In TVM, OpenCL is a target.
    if target.split()[:1] == ["opencl"]:
        settled["device"] = "opencl"
    else:
        settled["target"] = target
    if device is not None:
        settled["device"] = device.kind
    # One library serves every device, so the option must not trouble a CPU.
    if settled.get("device") != "opencl":
        settled.pop("float16_storage", None)
    return (device or Device("cpu"))._machine, settled


@takes_options("build")
def build(
    model: Model,
    target: str = "",
    shapes: Shapes | None = None,
    *,
    device: Device | Literal["cpu", "opencl"] | None = None,
    **options: "Unpack[BuildArguments]",
) -> Library:
    """Compile a model: a path, "demo:resnet18", an `onnx.ModelProto`, or its bytes.

    Args:
        target: native, x86-64-v3, x86-64-v4, aarch64, generic, or TVM's spelling of one. By
            default, that of the device's machine.
        shapes: Input shapes to compile in, by name. They make a dynamic model static. A dimension
            may be a range, as in `(1, (1, 512))`: the program is then planned for all of it.
        device: What to compile for now. A module on another device compiles the model again.
    """
    source = _open(model)
    shapes = dict(shapes or {})

    def compile_for(chosen: Device | None) -> _core.Program:
        return _core.build(source, *_settle(target, shapes, chosen, options))

    first = Device(device) if isinstance(device, str) else device
    program = compile_for(first)
    if source.is_compiled():
        return Library(program, asked_target=target)
    return Library(program, first or Device(program.device()), compile_for, target)


def load_module(path: str | os.PathLike[str], *, copy: bool = False) -> Library:
    """Load a .lam file.

    The weights of a large one stay mapped, and if it is changed in place, using the library raises
    `InvalidError`. With `copy` the whole file is read, and may then change freely.
    """
    load = _core.Program.load_copy if copy else _core.Program.load
    return Library(load(os.fsencode(path)))


@takes_options("build")
def inspect(
    model: Model,
    target: str = "",
    shapes: Shapes | None = None,
    *,
    device: Device | Literal["cpu", "opencl"] | None = None,
    **options: "Unpack[BuildArguments]",
) -> Report:
    """Inputs, outputs and kernels. What keeps the model from compiling is the `failure`."""
    chosen = Device(device) if isinstance(device, str) else device
    return Report(_core.inspect(_open(model), *_settle(target, shapes, chosen, options)))
