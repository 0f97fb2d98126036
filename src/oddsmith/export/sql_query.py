"""The SELECT: a subquery for each step, so that nothing is written or worked out twice.

They are not common table expressions, which could hide the user's table, and which T-SQL cannot
put inside another query.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from oddsmith.export.naming import probability_names
from oddsmith.export.refusals import ExportError
from oddsmith.export.sql_readings import as_number, cleaned, code
from oddsmith.export.sql_syntax import Syntax
from oddsmith.export.sql_trees import (
    Tree,
    binary,
    call,
    case,
    chained,
    column,
    is_null,
    number,
    summed,
)
from oddsmith.model.frames import PREDICTION
from oddsmith.notes import names, quoted
from oddsmith.solver.dense import LARGEST
from oddsmith.steps.description import (
    Classes,
    Nested,
    Number,
    Presence,
    Ranges,
    Steps,
    Term,
    Values,
    n_codes,
)

type Columns = dict[str, Tree]
type TableName = str | Sequence[str]

#: PostgreSQL raises an error where EXP, or a quotient of it, would round to zero.
_LEAST_EXPONENT = -690


def query_of(
    steps: Steps, syntax: Syntax, table: TableName, keep: list[str], nested: Mapping[str, TableName]
) -> exp.Select:
    kept = {f"kept_{i}": _raw(syntax, name) for i, name in enumerate(keep)}
    query = syntax.select(kept | _cells(steps, syntax), syntax.table(table, "t"))
    query.set("joins", _joins(steps, syntax, nested))

    layers = [("cells", _codes(steps, syntax)), ("codes", _scores(steps, syntax))]
    results = {PREDICTION: column("score_0")}
    if isinstance(steps.target, Classes):
        tops, totals, results = _softmax(steps.target, syntax)
        layers += [("scores", tops), ("tops", totals)]
    for alias, columns in layers:
        query = syntax.select(_same(kept) | columns, syntax.subquery(query, alias))

    headings = [*keep, *map(syntax.renamed, results)]
    syntax.refuse_alike(headings)
    trees = [*_same(kept).values(), *results.values()]
    final = [
        exp.Alias(this=tree, alias=syntax.name(heading))
        for tree, heading in zip(trees, headings, strict=True)
    ]
    return syntax.select_of(final, syntax.subquery(query, "scored"))


def heading_of(steps: Steps, syntax: Syntax) -> str:
    """A comment on the types that the query needs, since it does not read text as fitting does."""
    readings = [*steps.inputs, *(table.keys for table in steps.nested)]
    types = {own.name: own.type for own in readings if not isinstance(own, Presence)}
    if steps.offset is not None:
        types[steps.offset] = "number"
    dates = "ISO dates (2026-01-26)" if syntax.dialect.name == "sqlite" else "dates"
    lines = [
        f"   Must hold {needed}: {', '.join(found)}\n"
        for kind, needed in {"number": "plain numbers (7993.24)", "date": dates}.items()
        if (found := [_inert(syntax.renamed(name)) for name in types if types[name] == kind])
    ]
    opening = "/* Convert formatted text first. It would give no score, a wrong one, or an error.\n"
    return f"{opening}{''.join(lines)}*/\n" if lines else ""


def _inert(name: str) -> str:
    """Nothing in it can end the comment, or be taken by a client for a variable or a quote."""
    return '"' + re.sub(r"[^\w .,()/#+=<>-]", lambda own: f"\\u{ord(own[0]):04x}", name) + '"'


def _same(columns: Iterable[str]) -> Columns:
    return {name: column(name) for name in columns}


def _raw(syntax: Syntax, name: str) -> Tree:
    """Without its table, SQLite would take a column that is absent for a string."""
    return column(syntax.name(name), "t")


def _cells(steps: Steps, syntax: Syntax) -> Columns:
    outside = [syntax.renamed(reading.name) for reading in steps.inputs]
    syntax.refuse_alike(outside)
    columns: Columns = {}
    for i, (reading, name) in enumerate(zip(steps.inputs, outside, strict=True)):
        columns |= cleaned(syntax, reading, _raw(syntax, name), f"cell_{i}")
    if steps.offset is not None:
        columns["shift"] = as_number(syntax, _raw(syntax, syntax.renamed(steps.offset)), "number")
    for name, sums in _nested_sums(steps).items():
        columns[name] = call("COALESCE", sums, number(0))
    return columns or {"nothing_read": number(0)}


def _codes(steps: Steps, syntax: Syntax) -> Columns:
    """`base` is zero, or null for a row that Python would refuse."""
    columns = _same([*_nested_sums(steps), *(["shift"] if steps.offset is not None else [])])
    checked = [] if steps.offset is None else ["shift"]
    for i, reading in enumerate(steps.inputs):
        cell = f"cell_{i}"
        if isinstance(reading, Number):
            columns[f"value_{i}"] = binary(exp.Sub, column(cell), syntax.double(reading.origin))
            checked.append(cell)
            continue
        columns[f"code_{i}"] = code(syntax, reading, cell)
        is_numeric = isinstance(reading, Values | Ranges) and reading.type != "text"
        if is_numeric and syntax.dialect.name == "sqlite":  # Text that it could not read.
            checked.append(cell)
    faults = [binary(exp.GT, call("ABS", column(own)), syntax.double(LARGEST)) for own in checked]
    if steps.offset is not None:
        faults.append(is_null(column("shift")))
    return columns | {"base": case(((own, exp.Null()) for own in faults), syntax.double(0.0))}


def _scores(steps: Steps, syntax: Syntax) -> Columns:
    scores = []
    for k, intercept in enumerate(steps.intercept):
        parts = [column("base"), syntax.double(intercept)]
        for term in steps.terms:
            if any(weights := [own[k] for own in term.weights]):
                parts.append(_term(steps, syntax, term, weights))
        parts += (column(f"nested_{i}_{k}") for i in range(len(steps.nested)))
        scores.append(summed(parts if steps.offset is None else [*parts, column("shift")]))
    if isinstance(steps.target, Classes):
        scores.insert(steps.target.reference, column("base"))
    return {f"score_{k}": score for k, score in enumerate(scores)}


def _term(steps: Steps, syntax: Syntax, term: Term, weights: list[float]) -> Tree:
    cell = None
    for i in term.by:
        own = column(f"code_{i}")
        if isinstance(steps.inputs[i], Number):
            own = case([(is_null(column(f"value_{i}")), number(1))], number(0))
        width = number(n_codes(steps.inputs[i]))
        cell = own if cell is None else binary(exp.Add, binary(exp.Mul, cell, width), own)
    factors = [
        _weight(syntax, cell, dict(enumerate(weights)), Counter(weights).most_common(1)[0][0])
    ]
    for i in term.times:
        reading = steps.inputs[i]
        assert isinstance(reading, Number)
        fill = syntax.double(reading.fill - reading.origin)
        factors.append(call("COALESCE", column(f"value_{i}"), fill))
    return chained(exp.Mul, factors)


def _weight(syntax: Syntax, cell: Tree, weights: Mapping[int, float], usual: float) -> Tree:
    branches = ((number(at), syntax.double(own)) for at, own in weights.items() if own != usual)
    return case(branches, syntax.double(usual), of=cell)


def _softmax(target: Classes, syntax: Syntax) -> tuple[Columns, Columns, Columns]:
    """Two more subqueries, and the results. Scores are measured from the highest."""

    def power(score: str) -> Tree:
        gap = binary(exp.Sub, column(score), column("highest"))
        is_nothing = binary(exp.LT, gap.copy(), number(_LEAST_EXPONENT))
        return case([(is_nothing, syntax.double(0.0))], call("EXP", gap))

    scores = [f"score_{k}" for k in range(len(target.labels))]
    tops = {"highest": syntax.greatest(list(map(column, scores)))}
    candidates, best = scores[: len(target.predictions)], "highest"
    if candidates != scores:
        tops[best := "best"] = syntax.greatest(list(map(column, candidates)))
    totals = _same([*scores, *tops]) | {"total": summed(list(map(power, scores)))}
    choices = zip(map(column, candidates), map(syntax.state, target.predictions), strict=True)
    results = {PREDICTION: case(choices, of=column(best))}
    for name, score in zip(probability_names(target), scores, strict=True):
        results[name] = exp.Div(this=power(score), expression=column("total"), typed=True)
    return _same(scores) | tops, totals, results


def _nested_sums(steps: Steps) -> Columns:
    return {
        f"nested_{i}_{k}": column(f"sum_{k}", f"nested_{i}")
        for i in range(len(steps.nested))
        for k in range(len(steps.intercept))
    }


def _joins(steps: Steps, syntax: Syntax, children: Mapping[str, TableName]) -> list[Tree]:
    if strays := set(children) - {table.name for table in steps.nested}:
        raise ExportError(f"The model reads no nested table {names(sorted(strays))}. Leave it out.")
    return [_join(own, syntax, children, f"nested_{i}") for i, own in enumerate(steps.nested)]


def _join(table: Nested, syntax: Syntax, children: Mapping[str, TableName], alias: str) -> Tree:
    """For each case, the sum of the weights of its distinct keys."""
    name = quoted(table.name)
    if table.on is None:
        raise ExportError(
            f"Training had the nested table {name} as a column of lists, so SQL has no key to join "
            "it on. Fit it from a child table, with Nested(table, key, on)."
        )
    if table.filter is not None or table.values:
        raise ExportError(
            f"SQL can express only the keys of a nested table, and {name} has "
            f"{'value columns' if table.values else 'a filter'}. Fit without that, or score in "
            "Python."
        )
    if table.name not in children:
        raise ExportError(
            f"The model reads the nested table {name}. Name its table in the database, with "
            f"nested={{{table.name!r}: ...}}, or on the command line with --nested."
        )
    case_key, owner, key = (
        _raw(syntax, syntax.renamed(own)) for own in (*table.on, table.keys.name)
    )
    cells = syntax.select(
        {"case_key": owner} | cleaned(syntax, table.keys, key, "cell"),
        syntax.table(children[table.name], "t"),
    )
    codes = syntax.select(
        _same(["case_key"]) | {"code": code(syntax, table.keys, "cell")},
        syntax.subquery(cells, "cells"),
    )
    codes.set("distinct", exp.Distinct())
    by_score = zip(*(entry.weights for entry in table.entries), strict=True)
    keys = [entry.key for entry in table.entries]
    sums = {
        f"sum_{k}": call(
            "SUM", _weight(syntax, column("code"), dict(zip(keys, own, strict=True)), 0.0)
        )
        for k, own in enumerate(by_score)
    }
    query = syntax.select(_same(["case_key"]) | sums, syntax.subquery(codes, "codes"))
    query.set("group", exp.Group(expressions=[column("case_key")]))
    on = binary(exp.EQ, case_key, column("case_key", alias))
    return exp.Join(this=syntax.subquery(query, alias), on=on, side="LEFT")
