"""One operator in one of its forms, as a model with seeded inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import ModelProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Constant:
    value: NDArray[Any]


Operand = NDArray[Any] | Constant | None


@dataclass(frozen=True)
class Form:
    op: str  # With its domain in front, if it has one.
    label: str
    operands: tuple[Operand, ...]
    attributes: dict[str, Any]
    outputs: int
    opset: int

    def feed(self) -> dict[str, NDArray[Any]]:
        return {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}

    def model(self) -> ModelProto:
        domain, _, op_type = self.op.rpartition(".")
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, domain=domain, **self.attributes)],
            op_type,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in self.feed().items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            [
                numpy_helper.from_array(x.value, name)
                for name, x in zip(names, self.operands, strict=True)
                if isinstance(x, Constant)
            ],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1)] if domain else []
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def form(
    op: str, label: str, /, *operands: Operand, outputs: int = 1, opset: int = 21, **attributes: Any
) -> Form:
    return Form(op, label, operands, attributes, outputs, opset)


def reals(*shape: int, low: float = -1, high: float = 1, dtype: DTypeLike = "f4") -> NDArray[Any]:
    return RANDOM.uniform(low, high, shape).astype(dtype)


def integers(*shape: int, low: int = 0, high: int = 100, dtype: DTypeLike = "i8") -> NDArray[Any]:
    return RANDOM.integers(low, high, shape).astype(dtype)


def truths(*shape: int) -> NDArray[Any]:
    return RANDOM.random(shape) < 0.5


def of_type(dtype: str, *shape: int) -> NDArray[Any]:
    """Positive values, which every type holds and every operator takes."""
    return truths(*shape) if dtype == "bool" else reals(*shape, low=1, high=11, dtype=dtype)


def weights(*shape: int) -> Constant:
    return Constant(reals(*shape, low=-0.1, high=0.1))


def fixed(value: Any, dtype: DTypeLike = "i8") -> Constant:
    return Constant(np.array(value, dtype))
