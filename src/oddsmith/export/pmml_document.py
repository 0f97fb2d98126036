"""The PMML document: a RegressionModel over derived fields."""

import re
from collections.abc import Iterator
from functools import cache
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from oddsmith.export.naming import probability_names, unused_prefix
from oddsmith.export.pmml_fields import Fields, apply, mapped, node, ref
from oddsmith.export.refusals import ExportError, refuse_nested
from oddsmith.model.frames import PREDICTION
from oddsmith.notes import names, quoted
from oddsmith.steps.description import Classes, Number, Steps, Term, n_codes
from oddsmith.version import __version__

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def document_of(steps: Steps) -> str:
    refuse_nested(steps, "PMML")
    target = steps.target
    labels = target.labels if isinstance(target, Classes) else ()
    results = probability_names(target) if isinstance(target, Classes) else [PREDICTION]
    fields = Fields(unused_prefix(steps))
    tables = _tables(steps, fields)
    if clashes := [name for name in [*results, target.name] if name in fields.data]:
        raise ExportError(
            f"In PMML the input {names(clashes)} would have the name of a result. Fit with that "
            "column renamed."
        )

    target_name = target.name if target.name not in ("", *results) else f"{fields.prefix}target"
    target_field = node(
        "DataField",
        *(node("Value", value=label) for label in labels),
        name=target_name,
        optype="categorical" if labels else "continuous",
        dataType="string" if labels else "double",
    )
    schema = node(
        "MiningSchema",
        node("MiningField", name=target_name, usageType="target"),
        *(node("MiningField", name=name) for name in fields.data),
    )
    features = [{"feature": "probability", "value": label} for label in labels]
    outputs = (
        node("OutputField", name=name, optype="continuous", dataType="double", **feature)
        for name, feature in zip(results, features or [{"feature": "predictedValue"}], strict=True)
    )
    model = node(
        "RegressionModel",
        schema,
        node("Output", *outputs),
        node("LocalTransformations", *fields.derived),
        *tables,
        functionName="classification" if labels else "regression",
        normalizationMethod={0: "none", 2: "logit"}.get(len(labels), "softmax"),
    )
    data = [target_field, *fields.data.values()]
    return _written(
        node(
            "PMML",
            node("Header", node("Application", name="Oddsmith", version=__version__)),
            node("DataDictionary", *data, numberOfFields=len(data)),
            model,
            xmlns="http://www.dmg.org/PMML-4_4",
            version="4.4",
        )
    )


def _tables(steps: Steps, fields: Fields) -> list[Element]:
    cells = [fields.cell(reading) for reading in steps.inputs]

    @cache
    def value(i: int) -> str:
        reading = steps.inputs[i]
        assert isinstance(reading, Number)
        return fields.value(reading, cells[i])

    @cache
    def cell(by: tuple[int, ...]) -> str:
        if len(by) == 1:
            return fields.code(steps.inputs[by[0]], cells[by[0]])
        first = apply("*", ref(cell(by[:1])), n_codes(steps.inputs[by[1]]))
        return fields.derive("pair", "integer", apply("+", first, ref(cell(by[1:]))))

    def predictors(term: Term, weights: list[float]) -> Iterator[Element]:
        values = list(map(value, term.times))
        if not values:
            for at, weight in enumerate(weights):
                if weight:
                    yield node(
                        "CategoricalPredictor", name=cell(term.by), value=at, coefficient=weight
                    )
        elif term.by:
            slope = fields.derive(
                "slope", "double", mapped(cell(term.by), enumerate(weights), "double")
            )
            yield node("PredictorTerm", ref(slope), *map(ref, values), coefficient=1)
        elif len(values) == 1:
            yield node("NumericPredictor", name=values[0], coefficient=weights[0])
        else:
            yield node("PredictorTerm", *map(ref, values), coefficient=weights[0])

    offsets = [] if steps.offset is None else [_offset(steps.offset, fields)]
    order = ["NumericPredictor", "CategoricalPredictor", "PredictorTerm"]
    tables = []
    for k, intercept in enumerate(steps.intercept):
        own = [node("NumericPredictor", name=name, coefficient=1) for name in offsets]
        for term in steps.terms:
            if any(weights := [row[k] for row in term.weights]):
                own += predictors(term, weights)
        own.sort(key=lambda element: order.index(element.tag))
        tables.append(node("RegressionTable", *own, intercept=intercept))
    if isinstance(target := steps.target, Classes):
        labels = list(target.labels)
        labels.append(labels.pop(target.reference))
        tables.append(node("RegressionTable", intercept=0))
        for table, label in zip(tables, labels, strict=True):
            table.set("targetCategory", label)
    return tables


def _offset(name: str, fields: Fields) -> str:
    if name in fields.data and fields.data[name].get("dataType") != "double":
        raise ExportError(
            f"In PMML {quoted(name)} cannot be both the offset and text. Fit with a copy of it."
        )
    return fields.number(name)


def _written(root: Element) -> str:
    for element in root.iter():
        for text in (element.text or "", *element.attrib.values()):
            if _NOT_IN_XML.search(text):
                raise ExportError(
                    f"XML cannot hold the control character in {quoted(text)}. Remove it and "
                    "refit, or export ONNX."
                )
    ElementTree.indent(root, " ")
    # A parser would turn a bare carriage return into a line feed.
    body = ElementTree.tostring(root, encoding="unicode").replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
