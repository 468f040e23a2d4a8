"""Lamina as an `onnx.backend`. This module needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper
from onnx.backend import base

from lamina.device import Device
from lamina.errors import UnsupportedError
from lamina.executor import GraphModule
from lamina.library import build

__all__ = [
    "LaminaBackend",
    "LaminaRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class LaminaRep(base.BackendRep):
    """A model that is ready to run many times."""

    def __init__(self, module: GraphModule, graph_inputs: Sequence[str] = ()) -> None:
        self.module = module
        self._graph_inputs = graph_inputs
        names = [port.name for port in module.lib.outputs]
        self._outputs: Any = base.namedtupledict("Outputs", names)

    def run(
        self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] | ArrayLike, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Take a dict, a list in the model's order, or one array. Outputs index by name too.

        A list leaves out the inputs that have defaults, or else has all of them.
        """
        if isinstance(inputs, Mapping):
            named = dict(inputs)
        else:
            values: Any = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) == len(self._graph_inputs):
                named = dict(zip(self._graph_inputs, values, strict=True))
            else:
                named = self.module._name_inputs(values, {})
        outputs: tuple[Any, ...] = self._outputs(*self.module._call(self.module._results, named))
        return outputs


class LaminaBackend(base.Backend):
    """Keyword arguments go to `lamina.build`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> LaminaRep:
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device {device} is not supported")
        # ONNX's test runner passes its tolerances to every backend.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        lib = build(model, **options)
        module = GraphModule(lib, Device(lib.device), threads=options.get("threads"))
        inputs = model.graph.input if isinstance(model, onnx.ModelProto) else ()
        return LaminaRep(module, [port.name for port in inputs])

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node on a list or dict of inputs, under `opset_version` or else the newest."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip([name for name in node.input if name], inputs, strict=True))
        arrays = {
            name: value if _is_sequence(node, value) else np.asarray(value)
            for name, value in inputs.items()
        }
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_describe(name, array) for name, array in arrays.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = kwargs.pop("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, opset)])
        return cls.prepare(model, device, **kwargs).run(arrays)


def _is_sequence(node: onnx.NodeProto, value: Any) -> bool:
    """Elsewhere a list of arrays spells one tensor."""
    takes_one = node.op_type.startswith("Sequence") or node.op_type == "ConcatFromSequence"
    if not takes_one or node.op_type == "SequenceConstruct" or not isinstance(value, list):
        return False
    return bool(value) and all(isinstance(element, np.ndarray) for element in value)


def _describe(name: str, value: Any) -> onnx.ValueInfoProto:
    array = value[0] if isinstance(value, list) else value
    dtype = np.dtype(object) if array.dtype.kind in "SU" else array.dtype
    element_type = helper.np_dtype_to_tensor_dtype(dtype)
    if isinstance(value, list):
        return helper.make_tensor_sequence_value_info(name, element_type, None)
    return helper.make_tensor_value_info(name, element_type, array.shape)


is_compatible = LaminaBackend.is_compatible
prepare = LaminaBackend.prepare
run_model = LaminaBackend.run_model
run_node = LaminaBackend.run_node
supports_device = LaminaBackend.supports_device
