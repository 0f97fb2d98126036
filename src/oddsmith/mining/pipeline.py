"""`mine`: from a raw table to a mining model."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from oddsmith import progress
from oddsmith.encoding.classes import MOST_CLASSES
from oddsmith.encoding.encoding import Description, Encoding
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput
from oddsmith.encoding.learn import Learned, learn_inputs, refuse_no_inputs
from oddsmith.encoding.specs import ColumnSpec
from oddsmith.errors import DataError, LimitError
from oddsmith.fitting.declarations import declared
from oddsmith.mining import remarks
from oddsmith.mining.attributes import Attribute, as_target, attributes_of, count_of, left_out
from oddsmith.mining.fits import Mined, Usage, n_outputs
from oddsmith.mining.model import MiningModel
from oddsmith.mining.network import Network
from oddsmith.mining.parameters import Parameters, parameters_of
from oddsmith.mining.sampling import Draw
from oddsmith.mining.structure import listed, structure_of
from oddsmith.mining.training import Trainer
from oddsmith.notes import Note, listing, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.sources import read

MOST_STATES, MOST_WEIGHTS = 65_535, 50_000_000


def mine(
    data: Any,
    predict: str | Sequence[str] = (),
    predict_only: str | Sequence[str] = (),
    *,
    inputs: Sequence[str] | None = None,
    columns: Mapping[str, ColumnSpec] | None = None,
    parameters: Parameters | Mapping[str, float] | None = None,
    name: str | None = None,
    filter: Any = None,
) -> MiningModel:
    """Train Microsoft's logistic regression algorithm on a table of cases.

    Every decision made on your behalf is recorded in the model's `notes`.

    Parameters
    ----------
    data
        A table or files, as for `fit`.
    predict
        Columns or nested tables to predict, which are also inputs to the other targets.
    predict_only
        Those to predict that are no input.
    inputs
        The other columns to use. By default, all of them.
    columns
        Column name to "discrete", "continuous", "discretized", "key" or "ignore", or to a
        `Discrete`, `Continuous`, `Discretized` or `Nested`.
    parameters
        The holdout, the sample size, and the limits on attributes and states.
    name
        The model's name, which seeds the holdout. By default, the first predictable column's.
    filter
        Which cases to train on: a condition as Analysis Services writes it, such as
        "Age > 30 AND Region = 'Pacific'", or a Polars expression.
    """
    settings = parameters_of(parameters)
    roles = {
        "predict": listed(predict, "predict"),
        "predict_only": listed(predict_only, "predict_only"),
    }
    inputs = None if inputs is None else listed(inputs, "inputs")
    if not (name is None or isinstance(name, str)):
        raise DataError(f"A model's `name` is text, not {name!r}.")

    with progress.shown("Reading"), single_threaded_blas:
        named = [*roles["predict"], *roles["predict_only"]]
        table = read(data, [*named, *map(str, columns if isinstance(columns, Mapping) else ())])
        notes = [note for note in table.notes if note.kind != "empty rows"]
        progress.stage("Looking at the columns")
        structure = structure_of(
            declared(table, columns), roles, inputs, filter, settings.maximum_states, notes
        )
        learned = learn_inputs(structure.table, structure.request, structure.keep, None, notes)
        usages = structure.usages
        name = name or named[0].strip()
        draw = Draw(learned.scans, settings, name)
        notes += remarks.on_sampling(draw)

        targets = _targets(learned, usages, draw, settings.maximum_output_attributes, notes)
        offered = [column for column in learned.inputs if _can_serve(column, usages, targets)]
        if not offered:
            refuse_no_inputs(notes)
        description = Description(
            tuple(_inputs(offered, targets, draw, settings.maximum_input_attributes, notes)),
            array_width=len(table.columns) if table.positional else None,
            decimal_mark=table.decimal_mark if table.untyped else None,
            unseen_is_missing=True,
        )
        _check_size(description, targets)

        encoding = Encoding(description)
        trainer, results = Trainer(encoding, targets, draw.fitted(), draw.held_out()), []
        for number, target in enumerate(targets, 1):
            progress.stage(f"Training target {number:,} of {len(targets):,}")
            results.append(trainer.train(target))
        notes += remarks.on_training(targets, results, draw)

    mined = Mined(
        name=name,
        parameters=settings,
        key=structure.key,
        filter=None if filter is None else str(filter),
        notes=tuple(notes),
        n_cases=draw.n_cases,
        n_fitted=draw.n_fitted,
        n_held_out=draw.n_held_out,
        columns=tuple(learned.inputs),
        usages={column.name: usages[column.name] for column in learned.inputs},
        not_null=tuple(sorted(structure.request.not_null)),
        float_labels=structure.float_labels,
        offered=tuple(column.name for column in offered),
        description=description,
        fits=tuple(result.fit for result in results),
    )
    return MiningModel(Network(mined, [result.weights for result in results], encoding))


def _targets(
    learned: Learned, usages: Mapping[str, Usage], draw: Draw, most: int, notes: list[Note]
) -> list[Attribute]:
    by_name = {column.name: column for column in learned.inputs}
    columns = []
    for name in (name for name, usage in usages.items() if usage != "input"):
        column = by_name.get(name)
        if column is None or (isinstance(column, NumberInput) and not column.spread.variance):  # type: ignore[union-attr]
            value = learned.constants.get(name) if column is None else column.centre
            what = "no value" if value is None else f"only one value, {quoted(value)},"
            raise DataError(
                f"The predictable column {quoted(name)} has {what} in the cases that are used. "
                "There is nothing to learn of it."
            )
        if isinstance(column, StateInput) and len(column.states) > MOST_CLASSES:
            raise LimitError(
                f"The predictable column {quoted(name)} has {len(column.states):,} states, and "
                f"the limit is {MOST_CLASSES:,}. Lower MAXIMUM_STATES."
            )
        columns.append(as_target(column))
    targets = list(attributes_of(columns))
    if not 0 < most < len(targets):
        return targets
    from oddsmith.mining.selection import best_targets

    kept = best_targets(targets, draw.scored(), most)
    subjects = {target.subject for target in kept}
    dropped = [target for target in targets if target.subject not in subjects]
    notes.append(remarks.on_selection("targets", most, dropped, len(dropped)))
    return kept


def _can_serve(column: Input, usages: Mapping[str, Usage], targets: list[Attribute]) -> bool:
    if usages[column.name] == "predict_only":
        return False
    if isinstance(column, NestedInput) and column.items[0].key != column.items[-1].key:
        return True
    return any(target.column.name != column.name for target in targets)


def _inputs(
    offered: list[Input], targets: list[Attribute], draw: Draw, most: int, notes: list[Note]
) -> list[Input]:
    if not 0 < most < (count := count_of(offered)):
        return offered
    from oddsmith.mining.selection import best_inputs

    progress.stage("Selecting features")
    kept = best_inputs(offered, targets, draw.scored(), most)
    dropped = list(islice(left_out(offered, kept), 10))
    notes.append(remarks.on_selection("inputs", most, dropped, count - most))
    return kept


def _check_size(description: Description, targets: list[Attribute]) -> None:
    states = {c.name: c.fallback + 1 for c in description.inputs if isinstance(c, StateInput)}
    if (count := sum(states.values())) > MOST_STATES:
        widest = sorted(states, key=states.__getitem__, reverse=True)[:3]
        raise LimitError(
            f"The discrete inputs have {count:,} states in all, and the limit is {MOST_STATES:,}. "
            f"The widest are {listing(map(quoted, widest))}. Lower MAXIMUM_STATES or "
            "MAXIMUM_INPUT_ATTRIBUTES."
        )
    outputs = sum(1 if target.item else n_outputs(target.scalar) for target in targets)
    if (weights := outputs * (count + count_of(description.inputs))) > MOST_WEIGHTS:
        raise LimitError(
            f"This model needs about {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. "
            "Lower MAXIMUM_INPUT_ATTRIBUTES or MAXIMUM_OUTPUT_ATTRIBUTES."
        )
