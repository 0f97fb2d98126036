"""An ONNX graph, as it is being built."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from oddsmith.export.refusals import ExportError
from oddsmith.notes import quoted

ROWS = "rows"
ML_DOMAIN = "ai.onnx.ml"


class Graph:
    """Its own tensors are named with a `prefix` that no column's name starts with."""

    def __init__(self, prefix: str, output: str) -> None:
        self._prefix, self._output = prefix, output
        self._inputs: dict[str, ValueInfoProto] = {}
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, element: int) -> str:
        info = helper.make_tensor_value_info(name, element, [ROWS])
        if name in ("", self._output) or self._inputs.setdefault(name, info) != info:
            raise ExportError(
                f"ONNX cannot have an input named {quoted(name)}, since that name is empty or has "
                "another use in the graph. Fit with that column renamed."
            )
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input is a tensor's name, or numbers for a constant."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        result = f"{self._prefix}{len(self._nodes)}_{operator}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, numbers: Any) -> str:
        name, array = f"{self._prefix}{len(self._constants)}_constant", np.asarray(numbers)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float64)
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def as_column(self, vector: str) -> str:
        return self("Unsqueeze", vector, [1])

    def side_by_side(self, vectors: Sequence[str]) -> str:
        return self("Concat", *map(self.as_column, vectors), axis=1)

    def finished(self, result: str, shape: list[Any]) -> GraphProto:
        self._nodes.append(helper.make_node("Identity", [result], [self._output]))
        output = helper.make_tensor_value_info(self._output, TensorProto.DOUBLE, shape)
        inputs = list(self._inputs.values())
        return helper.make_graph(self._nodes, "oddsmith", inputs, [output], self._constants)
