"""The ONNX model. Its own linear operators work in float32, so it is built from plain ones."""

import json
from functools import cache, partial, reduce

import numpy as np
from onnx import ModelProto, TensorProto, helper

from oddsmith.export.naming import unused_prefix
from oddsmith.export.onnx_graph import ML_DOMAIN, ROWS, Graph
from oddsmith.export.onnx_readings import code, element_type
from oddsmith.export.refusals import ExportError, refuse_nested
from oddsmith.model.frames import PREDICTION
from oddsmith.notes import quoted
from oddsmith.solver.dense import LARGEST
from oddsmith.steps.description import Classes, Number, Steps, n_codes
from oddsmith.version import __version__

#: The first that have RegexFullMatch, and lookups of float64.
_OPSETS, _IR_VERSION = {"": 20, ML_DOMAIN: 4}, 9


def model_of(steps: Steps) -> ModelProto:
    refuse_nested(steps, "ONNX")
    target = steps.target
    if not steps.inputs and steps.offset is None:
        raise ExportError(
            f"No column has an effect on {quoted(target.name)}, and an ONNX graph with no input "
            "cannot tell how many rows there are. Export SQL or PMML."
        )
    properties = {"target": target.name}
    if isinstance(target, Classes):
        graph = Graph(unused_prefix(steps), "probabilities")
        width = len(target.labels)
        spread = np.delete(np.eye(width), target.reference, axis=0)
        result = graph("Softmax", graph("MatMul", _scores(graph, steps), spread), axis=1)
        whole = graph.finished(result, [ROWS, width])
        properties["classes"] = json.dumps(target.labels)
    else:
        graph = Graph(unused_prefix(steps), PREDICTION)
        whole = graph.finished(graph("Squeeze", _scores(graph, steps), [1]), [ROWS])
    model = helper.make_model(
        whole,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="oddsmith",
        producer_version=__version__,
    )
    helper.set_model_props(model, properties)
    return model


def _scores(graph: Graph, steps: Steps) -> str:
    """(rows, scores). A row that Python would refuse has NaN."""
    for reading in steps.inputs:
        graph.input(reading.name, element_type(reading))
    numbers = {i: own for i, own in enumerate(steps.inputs) if isinstance(own, Number)}
    places = {i: place for place, i in enumerate(numbers)}
    values = _values(graph, list(numbers.values())) if numbers else ""

    @cache
    def cell(by: tuple[int, ...]) -> str:
        if len(by) == 1:
            return code(graph, steps.inputs[by[0]])
        return graph("Add", graph("Mul", cell(by[:1]), n_codes(steps.inputs[by[1]])), cell(by[1:]))

    slopes, parts = np.zeros((len(numbers), len(steps.intercept))), []
    for term in steps.terms:
        if not term.by and len(term.times) == 1:
            slopes[places[term.times[0]]] = term.weights[0]
            continue
        weights = graph("Gather", term.weights, cell(term.by)) if term.by else term.weights
        factors = (graph("Gather", values, [places[i]], axis=1) for i in term.times)
        parts.append(reduce(partial(graph, "Mul"), factors, weights))
    if numbers:
        parts.append(graph("MatMul", values, slopes))
    if steps.offset is not None:
        offset = graph.input(steps.offset, TensorProto.DOUBLE)
        parts.append(graph.as_column(_bounded(graph, offset)))
    return graph("Sum", *parts, [steps.intercept])


def _values(graph: Graph, numbers: list[Number]) -> str:
    cells = graph.side_by_side([own.name for own in numbers])
    filled = graph("Where", graph("IsNaN", cells), [own.fill for own in numbers], cells)
    return graph("Sub", _bounded(graph, filled), [own.origin for own in numbers])


def _bounded(graph: Graph, numbers: str) -> str:
    return graph("Where", graph("Greater", graph("Abs", numbers), LARGEST), np.nan, numbers)
