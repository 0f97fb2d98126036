"""The functions on nested tables, on cached cases and on the content graph."""

from functools import partial

import numpy as np
import polars as pl

from oddsmith.dmx.catalog import IS_TEST
from oddsmith.dmx.conversions import as_number, as_text, computed
from oddsmith.dmx.errors import DataError, ProgrammingError, unknown
from oddsmith.dmx.expressions import ROOT, Function, Scope
from oddsmith.dmx.ordering import sort_keys, sorting
from oddsmith.dmx.rowsets import Value, hidden, places_in, sizes_of, spread, with_rows
from oddsmith.dmx.syntax import Call

#: Hidden beside the content: the names of all the nodes above each, between spaces.
ANCESTORS = "ancestors"


def _ranked(side: str, measure: str, scope: Scope, call: Call) -> Value:
    table, rank, amount = call.arguments
    nested, limits = scope.table(table), scope.converted(amount, as_number)
    highest = 100 if measure == "Percent" else np.inf
    if limits.has_nulls() or (measure != "Sum" and not limits.is_between(0, highest).all()):
        rule = "a share from 0 to 100" if measure == "Percent" else "a number from 0 up"
        raise DataError(f"{side}{measure} takes {rule} here.", amount.at)
    inner = scope.within(nested)
    keys = (
        sort_keys(inner, rank)
        if measure == "Count"
        else [spread(inner.converted(rank, as_number), inner.n_rows)]
    )
    order = sorting(keys, side == "Top", nested.owners, nulls_last=True)
    limit = spread(limits, scope.n_rows).to_numpy()[nested.owners]
    if measure == "Count":
        return with_rows(nested, order[places_in(sizes_of(nested)) + 1 <= limit])

    def is_needed(ranks: pl.Expr, owners: pl.Expr, goal: pl.Expr) -> pl.Expr:
        """Until the rows before it reach the goal, which rounding must not put off."""
        goal = goal * ranks.sum().over(owners) / 100 if measure == "Percent" else goal
        before = ranks.cum_sum().shift(1, fill_value=0).cum_max().over(owners)
        return (before < goal - 1e-12 * goal.abs()) & ranks.is_not_null()

    frame = pl.DataFrame(
        {"ranks": keys[0].gather(order).cast(pl.Float64), "owners": nested.owners, "goal": limit}
    )
    needed = frame.select(is_needed(*map(pl.col, frame.columns))).to_series()
    return with_rows(nested, order[needed.fill_null(False).to_numpy()])


def _hidden(scope: Scope, call: Call, name: str, where: str) -> Value:
    for layer in scope.layers:
        if name in layer.table.columns:
            return layer.value(name)
    raise ProgrammingError(f"{call.function} can be used only on {where}.")


def _is_case(is_test: bool, scope: Scope, call: Call) -> Value:
    marks = _hidden(scope, call, IS_TEST, "the CASES of a structure or a model")
    assert isinstance(marks, pl.Series)
    return marks == is_test


def _structure_column(scope: Scope, call: Call) -> Value:
    _hidden(scope, call, IS_TEST, "the CASES of a model")
    name, known = scope.name(call.arguments[0]).last, list[str]()
    for layer in scope.layers:
        if (found := layer.hidden(name)) is not None:
            return found
        known += [
            own[1:] for own in layer.table.columns if own[:1] == hidden("") and own != IS_TEST
        ]
    if not known:
        raise ProgrammingError("StructureColumn is for a model's CASES. Here, name the column.")
    raise unknown("column of the structure named", name, known, call.arguments[0].at)


def _is_descendant(scope: Scope, call: Call) -> Value:
    ancestors = _hidden(scope, call, hidden(ANCESTORS), "CONTENT")
    node = scope.converted(call.arguments[0], as_text).str.strip_chars().str.to_lowercase()
    assert isinstance(ancestors, pl.Series)
    return computed(
        lambda path, own: path.str.contains(" " + own.replace("0", ROOT) + " ", literal=True),
        ancestors,
        node,
    )


FUNCTIONS = [
    *(
        Function(
            f"{side}{measure}",
            f"table, rank, {amount}",
            f"The rows of {extreme} rank, {how}.",
            partial(_ranked, side, measure),
            True,
        )
        for side, extreme in (("Top", "highest"), ("Bottom", "lowest"))
        for measure, amount, how in (
            ("Count", "count", "so many"),
            ("Sum", "sum", "until the ranks reach a sum"),
            ("Percent", "percent", "until the ranks reach a share of their total"),
        )
    ),
    Function("IsDescendant", "node", "Whether a node is below that one.", _is_descendant),
    Function(
        "IsTrainingCase", "", "Whether a case is outside the holdout.", partial(_is_case, False)
    ),
    Function("IsTestCase", "", "Whether a case is in the holdout.", partial(_is_case, True)),
    Function("StructureColumn", "name", "A column of the model's structure.", _structure_column),
]
