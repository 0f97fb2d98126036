"""Cutting the rows of a fit into folds: by class, and keeping groups together."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.response import Outcomes, by_chunk, fetch
from oddsmith.encoding.spellings import plain
from oddsmith.errors import DataError
from oddsmith.fitting.folds import Deal, dealt, dealt_groups
from oddsmith.fitting.tuning import N_FOLDS
from oddsmith.native import Codes, Floats, Indices
from oddsmith.notes import counted
from oddsmith.tables.table import Table

#: A table's observations: the row of each, its class, and its amount unless that is 1.
type Cells = tuple[Indices, Codes, Floats | None]


def _cells(table: Table) -> Cells:
    used = np.arange(table.n_rows) if table.keep is None else np.flatnonzero(table.keep)
    if "counts" in table.attached:
        counts = table.attached["counts"][used]
        rows, labels = np.nonzero(counts)
        return used[rows], labels.astype(np.uint16), counts[rows, labels]
    weights = None if table.weights is None else table.weights[used]
    return used, table.attached["labels"].take(used), weights


class Splitter:
    """If it `deals_cases`, those of one row need not share a fold."""

    def __init__(
        self, outcomes: Outcomes, n_folds: int, seed: int, groups: Any, deals_cases: bool
    ) -> None:
        self._outcomes, data = outcomes, outcomes.data
        by_group = None if groups is None else _by_group(outcomes, n_folds, seed, groups)

        def deal(table: Table) -> tuple[Table, Cells, Deal]:
            rows, labels, amounts = cells = _cells(table)
            if by_group is not None:
                outer, inner = by_group(table)
                table = replace(table, attached={**table.attached, "folds": inner})
                return table, cells, Deal(outer.take(rows))
            seeds = seed, table.first_row or 0
            if deals_cases:
                return table, cells, dealt(labels, n_folds, seeds, cases=amounts)
            own = rows if "counts" in table.attached else None
            return table, cells, dealt(labels, n_folds, seeds, rows=own)

        self._deals = data.tables.map(deal)
        n_classes = len(outcomes.class_totals)

        def totals(own: tuple[Table, Cells, Deal]) -> Floats:
            return own[2].totals(own[1][1], own[1][2], n_folds, n_classes)

        #: (folds, classes): the cases that each holds out.
        self.totals = self._deals.reduce(totals)
        if (filled := int(self.totals.any(axis=1).sum())) < n_folds:
            raise DataError(
                f"The {'rows' if groups is None else 'groups'} fill only {counted(filled, 'fold')} "
                f"of {n_folds:,}. Use fewer folds."
            )

    def side(self, fold: int, is_held: bool) -> Outcomes:
        """The cases that a fold holds out, or the others."""

        def chosen(own: tuple[Table, Cells, Deal]) -> Table:
            table, (rows, labels, amounts), deal = own
            if deal.split is None and "counts" not in table.attached:
                is_wanted = deal.folds == fold if is_held else deal.folds != fold
                if table.keep is None:
                    return replace(table, keep=is_wanted)
                keep = table.keep.copy()
                keep[rows] = is_wanted
                return replace(table, keep=keep)
            assert amounts is not None
            held, attached = deal.held_out(fold, amounts), dict(table.attached)
            amounts = held if is_held else amounts - held
            if "counts" in attached:
                attached["counts"] = np.zeros(attached["counts"].shape)
                attached["counts"][rows, labels] = amounts
            weights = np.bincount(rows, amounts, table.n_rows).astype(np.float64)
            return replace(table, keep=weights > 0, weights=weights, attached=attached)

        def sizes(table: Table) -> Indices:
            counts = table.attached.get("counts")
            return np.array([table.n_used, table.n_used if counts is None else (counts > 0).sum()])

        data = self._outcomes.data.choosing(self._deals.map(chosen), leaves_rows_out=True)
        n_rows, n_observations = data.reduce(sizes).tolist()
        totals = self.totals[fold] if is_held else np.delete(self.totals, fold, axis=0).sum(axis=0)
        return replace(
            self._outcomes,
            data=data,
            class_totals=totals,
            n_rows=n_rows,
            n_observations=n_observations,
        )


def _by_group(outcomes: Outcomes, n_folds: int, seed: int, groups: Any) -> Callable[[Table], Codes]:
    """What gives the rows of a table their groups' folds, and those for choosing a penalty."""
    groups_of, n_classes = by_chunk(outcomes.data, groups, "groups"), len(outcomes.class_totals)

    def read(table: Table) -> tuple[Indices, list[Any]]:
        distinct = fetch(table, groups_of(table), "groups")[1].distinct()
        # Two spellings of one group must not land on both sides.
        keys = [v.casefold() if isinstance(v, str) else v for v in map(plain, distinct.values)]
        return distinct.codes.astype(np.intp), keys

    def tally(table: Table) -> list[tuple[list[Any], Floats]]:
        (codes, keys), (rows, labels, amounts) = read(table), _cells(table)
        cells = np.bincount(codes[rows] * n_classes + labels, amounts, len(keys) * n_classes)
        totals = cells.reshape(-1, n_classes).astype(np.float64)
        used = np.flatnonzero(totals.any(axis=1))
        if nulls := [code for code in used.tolist() if keys[code] is None]:
            place = table.place(int(rows[np.isin(codes[rows], nulls).argmax()]))
            raise DataError(f"The groups have a null in {place}. Give every row a group.")
        return [([keys[code] for code in used.tolist()], totals[used])]

    parts = outcomes.data.reduce(tally)
    in_order = sorted({key for keys, _ in parts for key in keys}, key=str)
    places = {key: place for place, key in enumerate(in_order)}
    totals = np.zeros((len(places), n_classes))
    for keys, own in parts:
        np.add.at(totals, [places[key] for key in keys], own)
    outer, inner = dealt_groups(totals, n_folds, seed), np.empty(len(totals), np.uint16)
    for fold in range(n_folds):  # So that every fit has some of each.
        members = np.flatnonzero(outer == fold)
        inner[members] = (np.arange(len(members)) + fold) % N_FOLDS

    def folds_of(table: Table) -> Codes:
        codes, keys = read(table)
        own = [places.get(key, 0) for key in keys]
        return np.array([outer[own], inner[own]]).take(codes, axis=1)

    return folds_of
