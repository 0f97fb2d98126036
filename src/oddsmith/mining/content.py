"""The model's content graph, as the rowset that Analysis Services returns."""

import math
import re
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import NestedInput, NumberInput, Scalar, State, StateInput
from oddsmith.mining.attributes import Attribute, attributes_of
from oddsmith.mining.network import Network
from oddsmith.mining.neurons import by_output, neurons_of
from oddsmith.native import Floats

ROOT, SUBNETWORK, INPUT_LAYER, HIDDEN_LAYER, OUTPUT_LAYER, INPUT, OUTPUT, MARGINALS = (
    1, 17, 18, 19, 20, 21, 23, 24,
)  # fmt: skip
MISSING, EXISTING, CONTINUOUS, DISCRETE, DISCRETIZED, COEFFICIENT = 1, 2, 3, 4, 5, 7
MOST_OUTPUTS = 500  # in one subnetwork

_ROW = pl.Schema(
    {
        "ATTRIBUTE_NAME": pl.String,
        "ATTRIBUTE_VALUE": pl.String,
        "SUPPORT": pl.Float64,
        "PROBABILITY": pl.Float64,
        "VARIANCE": pl.Float64,
        "VALUETYPE": pl.Int64,
    }
)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Row(NamedTuple):
    name: str
    value: str
    support: float
    probability: float
    variance: float
    type: int


class _Node(NamedTuple):
    name: str
    type: int
    parent: str | None
    attribute: str = ""
    description: str = ""
    rule: str = ""


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[_Node] = []
        #: With the position of their node first.
        self.rows: list[tuple[Any, ...]] = []
        self.weights: list[pl.DataFrame] = []

    def add(
        self, digit: int, kind: int, parent: str | None, subnetwork: int = 0, index: int = 0
    ) -> str:
        self.nodes.append(_Node(f"{digit}{subnetwork:08x}{index:08x}", kind, parent))
        return self.nodes[-1].name

    def add_rows(self, rows: list[_Row]) -> None:
        self.rows += [(len(self.nodes) - 1, *row) for row in rows]

    def describe(self, column: Scalar, row: _Row) -> None:
        """Make the last node that of one state or one number."""
        field = _xml(column.name)
        description, rule = (
            f"{column.name}={row.value}",
            f"<NormDiscrete field={field} value={_xml(row.value)} />",
        )
        if isinstance(column, NumberInput) and row.type == CONTINUOUS:
            assert column.spread is not None
            deviation = math.sqrt(column.spread.variance)
            points = "".join(
                f'<LinearNorm orig="{column.centre + side * deviation!r}" norm="{side}" />'
                for side in (-1, 1)
            )
            description, rule = (
                column.name,
                f"<NormContinuous field={field}>{points}</NormContinuous>",
            )
        self.nodes[-1] = self.nodes[-1]._replace(
            attribute=column.name, description=description, rule=rule
        )
        self.add_rows([row])

    def add_weights(self, inputs: pl.Series, values: Floats) -> None:
        """To the last node, before its other rows."""
        own = {"node": np.full(len(values), len(self.nodes) - 1), "ATTRIBUTE_NAME": inputs}
        self.weights.append(pl.DataFrame(own | {"ATTRIBUTE_VALUE": values + 0.0}))

    def distributions(self) -> pl.Series:
        schema = pl.Schema({"node": pl.Int64(), **_ROW})
        rows = pl.DataFrame(self.rows, schema, orient="row")
        weights = pl.concat(self.weights).with_columns(
            SUPPORT=0.0, PROBABILITY=0.0, VARIANCE=0.0, VALUETYPE=COEFFICIENT
        )
        grouped = (
            pl.concat([weights.cast(schema), rows]).group_by("node").agg(rows=pl.struct(*_ROW))
        )
        nodes = pl.DataFrame({"node": np.arange(len(self.nodes))})
        return nodes.join(grouped, on="node", how="left", maintain_order="left")["rows"].fill_null(
            []
        )


def content(network: Network) -> pl.DataFrame:
    graph, mined = _Graph(), network.mined
    root = graph.add(0, ROOT, None)
    graph.add(1, MARGINALS, root)
    for source in mined.columns:
        own = [source]
        if isinstance(source, NestedInput) and source.values and source.name in network.predictable:
            own = [network.predictable[source.name], *own * (source.name in mined.offered)]
        for attribute in attributes_of(own):
            graph.add_rows(_statistics(attribute.scalar, mined.n_cases))

    targets = network.kept_targets
    outputs = [by_output(target.scalar, network.fit_of(target)[1]) for target in targets]
    weights = np.vstack(outputs)
    layers = list(neurons_of(network.encoding, weights))
    parent, inputs, subjects = graph.add(3, INPUT_LAYER, root), list[str](), []
    for layer in layers:
        for row in _neurons(layer.column):
            inputs.append(graph.add(6, INPUT, parent, 0, len(inputs)))
            graph.describe(layer.column, row)
            subjects.append(layer.attribute.subject)
    coefficients = np.column_stack(
        [
            *(layer.coefficients for layer in layers),
            weights[:, 0] + sum(layer.intercepts for layer in layers),
        ]
    )

    sources, firsts = pl.Series([*inputs, ""]), np.cumsum([0, *map(len, outputs)])
    for number, members in enumerate(_subnetworks(network, targets, list(map(len, outputs)))):
        subnetwork = graph.add(2, SUBNETWORK, root, number)
        graph.add(4, HIDDEN_LAYER, subnetwork, number)
        parent, index = graph.add(5, OUTPUT_LAYER, subnetwork, number), 0
        for member in members:
            target, column = targets[member], targets[member].scalar
            own_subject = target.subject
            used = np.flatnonzero([subject != own_subject for subject in subjects] + [True])
            variance = network.fit_of(target)[0].losses[0] * isinstance(column, NumberInput)
            for values, row in zip(
                coefficients[firsts[member] : firsts[member + 1]], _neurons(column), strict=False
            ):
                graph.add(8, OUTPUT, parent, number, index)
                graph.add_weights(sources.gather(used), values[used])
                graph.describe(column, row._replace(variance=variance))
                index += 1
    return _rowset(graph, mined.name)


def no_content() -> pl.DataFrame:
    """The rowset's columns, with no rows."""
    graph = _Graph()
    graph.add(1, MARGINALS, graph.add(0, ROOT, None))
    graph.add_weights(pl.Series([""]), np.zeros(1))
    return _rowset(graph, "").clear()


def _subnetworks(network: Network, targets: list[Attribute], sizes: list[int]) -> list[list[int]]:
    """Targets that are no input share one, as far as it has room. The others have their own."""
    groups: list[list[int]] = []
    shared: list[int] = []
    for index, target in enumerate(targets):
        if network.mined.usages[target.column.name] == "predict":
            groups.append([index])
        elif shared and sum(sizes[member] for member in shared) + sizes[index] <= MOST_OUTPUTS:
            shared.append(index)
        else:
            groups.append(shared := [index])
    return groups


def _state(column: Scalar, state: State | None, share: float = 0.0, n_cases: int = 0) -> _Row:
    kind = DISCRETE
    if state is None:
        state, kind = "Missing", MISSING
    elif isinstance(column, StateInput) and column.kind == "existence":
        state, kind = "Existing", EXISTING
    elif isinstance(column, StateInput) and column.buckets is not None:
        kind = DISCRETIZED
    return _Row(column.name, str(state), round(share * n_cases), share, 0.0, kind)


def _neurons(column: Scalar) -> list[_Row]:
    if isinstance(column, StateInput):
        return [_state(column, state) for state in column.states]
    value = _Row(column.name, repr(column.centre), 0.0, 0.0, 0.0, CONTINUOUS)
    return [value, *[_state(column, None)] * column.has_missing]


def _statistics(column: Scalar, n_cases: int) -> list[_Row]:
    if isinstance(column, StateInput):
        shares = {None: 0.0} | dict(zip(column.states, column.shares, strict=True))
        return [_state(column, state, share, n_cases) for state, share in shares.items()]
    assert column.spread is not None
    missing = _state(column, None, column.spread.null_share, n_cases)
    filled = n_cases - missing.support
    return [
        missing,
        _Row(
            column.name,
            repr(column.centre),
            filled,
            filled / n_cases,
            column.spread.variance,
            CONTINUOUS,
        ),
    ]


def _xml(text: str) -> str:
    return quoteattr(_NOT_XML.sub("\ufffd", text))


def _rowset(graph: _Graph, model_name: str) -> pl.DataFrame:
    nodes = pl.DataFrame(graph.nodes, list(_Node._fields), orient="row")
    children = dict(nodes["parent"].value_counts().iter_rows())
    nothing, blank, zero = pl.lit(None, pl.String), pl.lit(""), pl.lit(0.0)
    return nodes.select(
        MODEL_CATALOG=nothing,
        MODEL_SCHEMA=nothing,
        MODEL_NAME=pl.lit(model_name),
        ATTRIBUTE_NAME="attribute",
        NODE_NAME="name",
        NODE_UNIQUE_NAME="name",
        NODE_TYPE="type",
        NODE_GUID=nothing,
        NODE_CAPTION=blank,
        CHILDREN_CARDINALITY=pl.Series([children.get(node.name, 0) for node in graph.nodes]),
        PARENT_UNIQUE_NAME="parent",
        NODE_DESCRIPTION="description",
        NODE_RULE="rule",
        MARGINAL_RULE=blank,
        NODE_PROBABILITY=zero,
        MARGINAL_PROBABILITY=zero,
        NODE_DISTRIBUTION=graph.distributions(),
        NODE_SUPPORT=zero,
        MSOLAP_MODEL_COLUMN="attribute",
        MSOLAP_NODE_SCORE=zero,
        MSOLAP_NODE_SHORT_CAPTION=blank,
    )
