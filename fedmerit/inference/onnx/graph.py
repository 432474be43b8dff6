"""An ONNX graph that is written an operator at a time."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from fedcore.samples import Array

OPSET = 20  # the first with RegexFullMatch

# The name of a value in the graph, or a constant: a float is a double.
Operand = str | float | Array


class Graph:
    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._prefix = prefix

    def op(self, operator: str, *operands: Operand, output: str = "", **attributes: Any) -> str:
        inputs = [one if isinstance(one, str) else self._constant(one) for one in operands]
        output = output or f"{self._prefix}{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def fold(self, operator: str, operands: Iterable[str]) -> str:
        return reduce(lambda one, other: self.op(operator, one, other), operands)

    def matches(self, text: str, pattern: str) -> str:
        return self.op("RegexFullMatch", text, pattern=pattern)

    def double(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.DOUBLE)

    def column(self, value: str) -> str:
        """From N values to N × 1."""
        return self.op("Unsqueeze", value, np.array([1], np.int64))

    def _constant(self, value: float | Array) -> str:
        name = f"{self._prefix}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
