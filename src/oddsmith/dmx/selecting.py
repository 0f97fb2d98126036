"""SELECT: what each kind of FROM gives it."""

from oddsmith.dmx import cases, schemas, syntax
from oddsmith.dmx.content import content_of
from oddsmith.dmx.context import Context
from oddsmith.dmx.definitions import Model, Structure, named, required
from oddsmith.dmx.errors import NotSupportedError, ProgrammingError, unknown
from oddsmith.dmx.joining import inputs_of
from oddsmith.dmx.layers import Layer
from oddsmith.dmx.predicting import ModelLayer, Predictor
from oddsmith.dmx.rowsets import flattened
from oddsmith.dmx.select_lists import selected
from oddsmith.dmx.states import distinct, states_in
from oddsmith.dmx.syntax import From, Name, Select
from oddsmith.dmx.unions import written
from oddsmith.notes import quoted
from oddsmith.tables.table import Table, loose

_REFUSED = "SAMPLE_CASES", "PMML", "DIMENSION_CONTENT"


def select(context: Context, query: Select | syntax.Union) -> Table:
    if isinstance(query, syntax.Union) or query.from_ is None:
        table = written(context.scope, query)
    else:
        layers = _layers(context, query, query.from_)
        table = selected(context.scope.over(layers[0].table.n_rows, *layers), query)[0]
    return flattened(table) if isinstance(query, Select) and query.is_flattened else table


def _layers(context: Context, query: Select, from_: From) -> list[Layer]:
    origin = from_.origin
    if isinstance(origin, Name) and not origin.parts[1:]:
        if from_.kind == "STRUCTURE":
            raise ProgrammingError("From a structure, select its .CASES.", origin.at)
        structure, model = context.catalog.model(origin)
        if query.is_distinct and from_.join is None:
            return [_states(context, query, structure, model, from_.alias)]
        return _joined(context, query, from_, model)
    if from_.join is not None:
        raise ProgrammingError("PREDICTION JOIN needs a model's name before it.", origin.at)
    if isinstance(origin, Name):
        return [Layer(_rowset(context, from_.kind, origin), (*origin.parts, from_.alias))]
    if not isinstance(origin, Select | syntax.Union | syntax.Procedure | syntax.Parameter):
        raise ProgrammingError(
            "FROM takes a model, its CONTENT or CASES, a $system rowset, or a query in brackets.",
            origin.at,
        )
    return [Layer(context.rows(origin), (from_.alias,))]


def _rowset(context: Context, kind: str | None, name: Name) -> Table:
    catalog, owner, what = context.catalog, Name(name.parts[:-1], at=name.at), name.last.upper()
    if loose(str(owner)) == "$system":
        return schemas.rowset_named(context, name)
    if str(owner).startswith("$") and what not in ("CONTENT", "CASES"):
        raise unknown("schema", str(owner), ["$system"], name.at)
    if what in _REFUSED:
        raise NotSupportedError(f"Logistic regression has no .{what}.", name.at)
    if what == "CONTENT":
        if kind == "STRUCTURE":
            raise ProgrammingError("A structure has no CONTENT. Name one of its models.", name.at)
        return content_of(catalog, [catalog.model(owner)[1]], name.at)
    if what != "CASES":
        raise unknown("rowset", name.last, ("CONTENT", "CASES"), name.at)
    structure, model = catalog.find(kind, owner)
    if model is None:
        return catalog.cases(structure, name.at)
    if not model.drillthrough:
        raise ProgrammingError(
            f"{quoted(model.name)} was made without DRILLTHROUGH. Its cases are in the CASES of "
            f"the structure {quoted(structure.name)}.",
            name.at,
        )
    rows = catalog.cases(structure, name.at)
    return cases.drilled(
        model.columns, cases.passing(structure, model, rows, rows), structure.columns
    )


def _names_in(query: Select) -> list[Name]:
    nodes = syntax.nodes_in(query.items, query.where, query.order)
    return [node for node in nodes if isinstance(node, Name)]


def _joined(context: Context, query: Select, from_: From, model: Model) -> list[Layer]:
    join, trained = from_.join, context.catalog.trained(model, from_.at)
    layers, inputs, others = [], Table({}, 1), None
    if join is not None:
        source = context.rows(join.source)
        layers, inputs = [Layer(source, (join.alias,))], inputs_of(model, from_.alias, source, join)
        others = frozenset(map(loose, source.columns))
    predictor = Predictor(model, trained, inputs, lambda: {loose(n.last) for n in _names_in(query)})
    labels = model.name, from_.alias
    return [ModelLayer(inputs, labels, predictor=predictor, others=others), *layers]


def _states(
    context: Context, query: Select, structure: Structure, model: Model, alias: str | None
) -> Layer:
    names = [own for own in syntax.nodes_in(query.items) if isinstance(own, Name)]
    if not names or len({loose(own.last) for own in names}) > 1:
        raise ProgrammingError(
            "SELECT DISTINCT from a model lists the states of one column.", query.at
        )
    name, catalog = names[0], context.catalog
    table = named(model.columns, name.parts[-2]) if name.parts[1:] else None
    path = [table] if table and table.columns else []
    column = required(path[0].columns if path else model.columns, name)
    if column.columns or (column.is_key and not path):
        raise ProgrammingError(
            f"{quoted(name)} has no states. Name a column that is no case key, or table.column.",
            name.at,
        )
    path.append(column)
    states = states_in(catalog.states(model), *(own.name for own in path))
    if states is None and structure.states:
        states = states_in(catalog.part(structure.states), *(own.source for own in path))
    if states is None and not model.states:
        catalog.trained(model, name.at)
    return Layer(distinct(column, states), (model.name, alias, path[0].name))
