"""`mine`: from a raw table to a mining model."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding.encoding import Description, Encoding
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, Spread, StateInput
from oddsmith.encoding.learn import Learned, learn_inputs, refuse_no_inputs
from oddsmith.encoding.specs import ColumnSpec, Continuous, Spec
from oddsmith.errors import DataError
from oddsmith.fitting.arguments import needs_of
from oddsmith.fitting.declarations import declared
from oddsmith.mining import remarks
from oddsmith.mining.attributes import Attribute, as_target, attributes_of, count_of, left_out
from oddsmith.mining.fits import Mined, Usage
from oddsmith.mining.limits import check_size, check_states
from oddsmith.mining.model import MiningModel
from oddsmith.mining.network import Network
from oddsmith.mining.parameters import Parameters, parameters_of
from oddsmith.mining.sampling import Draw
from oddsmith.mining.structure import Structure, listed, structure_of
from oddsmith.mining.training import Trainer
from oddsmith.notes import Note, names, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.tables.sources import opened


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
    named = [*roles["predict"], *roles["predict_only"]]
    needs = needs_of(named, inputs, columns)
    needs = replace(
        needs, wanted=[*named, *map(str, columns if isinstance(columns, Mapping) else ())]
    )
    if filter is not None:  # It may name any column.
        needs = replace(needs, only=None, without=())

    with progress.shown("Reading"), single_threaded_blas, opened(data, needs) as dataset:
        notes = [note for note in dataset.head.notes if note.kind != "empty rows"]
        progress.stage("Looking at the columns")
        structure = structure_of(declared(dataset, columns), roles, inputs, filter, notes)
        return train(structure, settings, name or named[0].strip(), notes)


def train(structure: Structure, settings: Parameters, name: str, notes: list[Note]) -> MiningModel:
    table, usages = structure.data.head, structure.usages
    request = replace(structure.request, most_states=settings.maximum_states)
    learned = learn_inputs(structure.data, request, notes)
    check_states(learned.inputs, usages)
    constants = _constant_targets(learned, structure, notes)
    draw = Draw(learned.scans, settings, name)
    notes += remarks.on_sampling(draw)

    varied = [c for c in learned.inputs if usages[c.name] != "input" and c.name not in constants]
    targets = _targets(varied, draw, settings.maximum_output_attributes, notes)
    offered = [column for column in learned.inputs if _can_serve(column, usages, targets)]
    if not offered:
        refuse_no_inputs(notes)
    selected = _inputs(offered, targets, draw, settings.maximum_input_attributes, notes)
    check_size(selected, targets)
    notes += remarks.on_usage(selected, usages)

    description = Description(
        tuple(selected),
        array_width=len(table.columns) if table.positional else None,
        decimal_mark=table.decimal_mark if table.untyped else None,
        unseen_is_missing=True,
    )
    encoding = Encoding(description)
    progress.stage("Training")
    results = Trainer(encoding, targets, draw).train_all()
    notes += remarks.on_training(targets, results, draw)

    by_name = constants | {column.name: column for column in learned.inputs}
    mined = Mined(
        name=name,
        parameters=settings,
        key=structure.key,
        filter=structure.filter,
        notes=tuple(notes),
        n_cases=draw.n_cases,
        n_fitted=draw.n_fitted,
        n_held_out=draw.n_held_out,
        columns=tuple(by_name[own] for own in usages if own in by_name),
        usages={own: usage for own, usage in usages.items() if own in by_name},
        not_null=tuple(sorted(request.not_null)),
        float_labels=structure.float_labels,
        offered=tuple(column.name for column in offered),
        description=description,
        fits=tuple(result.fit for result in results),
    )
    return MiningModel(Network(mined, [result.weights for result in results], encoding))


def _constant_targets(
    learned: Learned, structure: Structure, notes: list[Note]
) -> dict[str, Input]:
    """Beside targets that vary, one that does not is predicted as its one value."""
    by_name, constants = {column.name: column for column in learned.inputs}, dict[str, Input]()
    wanted = [name for name, usage in structure.usages.items() if usage != "input"]
    for name in wanted:
        column, value = by_name.get(name), learned.constants.get(name)
        if isinstance(column, NumberInput) and column.spread and not column.spread.variance:
            constants[name], value = column, column.centre
        elif column is None and value is not None:
            kind = learned.data.head.columns[name].kind
            constants[name] = _constant(name, value, kind, structure.request.specs[name])
        elif column is not None:
            continue
        if value is None or len(constants) == len(wanted):
            what = "no value" if value is None else f"only one value, {quoted(value)},"
            raise DataError(
                f"The predictable column {quoted(name)} has {what} in the cases that are used. "
                "There is nothing to learn of it."
            )
    if constants:
        message = f"Predicted as the one value that it has: {names(constants)}."
        notes.append(Note("constant", tuple(constants), message))
    return constants


def _constant(name: str, value: Any, kind: Any, spec: Spec | None) -> Input:
    if isinstance(spec, Continuous) or (spec is None and kind == "date"):
        return NumberInput(
            name, value, 1.0, False, kind == "date", spread=Spread(0, 0, value, value)
        )
    return StateInput(name, kind, (value,), (1.0,), 0)


def _targets(columns: list[Input], draw: Draw, most: int, notes: list[Note]) -> list[Attribute]:
    targets = list(attributes_of(map(as_target, columns)))
    if not 0 < most < len(targets):
        return targets
    from oddsmith.mining.selection import best_targets

    kept = best_targets(targets, draw.scored(), most)
    subjects = {target.subject for target in kept}
    dropped = [target for target in targets if target.subject not in subjects]
    notes.append(remarks.on_selection("targets", most, dropped, len(dropped)))
    notes += remarks.on_common_keys(kept, dropped)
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
