"""From the columns that a statement declares or picks to their definitions."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx import syntax
from oddsmith.dmx.conditions import filter_text
from oddsmith.dmx.definitions import Column, required
from oddsmith.dmx.errors import NotSupportedError, ProgrammingError
from oddsmith.dmx.expressions import Scope
from oddsmith.notes import listing, names, quoted
from oddsmith.tables.table import loose

_USAGES = {"PREDICT": "predict", "PREDICT_ONLY": "predict_only"}
DISTRIBUTIONS = "NORMAL", "UNIFORM", "LOG_NORMAL"
CONTENTS = "KEY", "DISCRETE", "CONTINUOUS", "DISCRETIZED", "ORDERED", "CYCLICAL"
FLAGS = "MODEL_EXISTENCE_ONLY", "REGRESSOR"
_SUPPORTED = {*_USAGES, *DISTRIBUTIONS, *CONTENTS, *FLAGS, "NOT_NULL"}
_UNSUITED = {"BOOLEAN": ("KEY", "CONTINUOUS", "DISCRETIZED"), "TEXT": ("CONTINUOUS",)}


def structure_columns(
    declared: Sequence[syntax.Column], for_model: bool, owner: str = "structure"
) -> tuple[Column, ...]:
    """If they are declared `for_model`, they may have a model's traits, which are passed over."""
    columns = []
    for own in declared:
        words = {trait.word: trait for trait in own.traits}
        for word, trait in words.items():
            if word not in _SUPPORTED:
                what = word.replace("_OF", " OF") if "_OF" in word else word.replace("_", " ")
                raise NotSupportedError(f"Logistic regression does not take {what}.", trait.at)
            if not for_model and (word in _USAGES or word in FLAGS):
                raise ProgrammingError(
                    f"{word} belongs to a model. Give it in ALTER MINING STRUCTURE ... ADD MINING "
                    "MODEL.",
                    trait.at,
                )
        if own.filter is not None and not for_model:
            raise ProgrammingError("A FILTER belongs to a model, not a structure.", own.filter.at)
        if own.columns and owner != "structure":
            raise ProgrammingError("A nested table cannot hold another one.", own.at)
        if own.columns:
            nested = structure_columns(own.columns, for_model, "nested table")
            columns.append(Column(own.name.last, "TABLE", columns=nested))
        else:
            columns.append(_scalar(own))
    return _checked(columns, declared, owner)


def _one_of(column: syntax.Column, words: Any, what: str) -> syntax.Trait | None:
    found = list({own.word: own for own in column.traits if own.word in words}.values())
    if found[1:]:
        both = listing(own.word for own in found)
        raise ProgrammingError(f"A column has one {what}, not {both}.", found[1].at)
    return found[0] if found else None


def _scalar(own: syntax.Column) -> Column:
    content, name = _one_of(own, CONTENTS, "content type"), own.name.last
    if content is None:
        raise ProgrammingError(
            f"{quoted(name)} needs a content type: KEY, DISCRETE, CONTINUOUS or DISCRETIZED.",
            own.at,
        )
    if content.word in _UNSUITED.get(own.type or "", ()):
        raise ProgrammingError(f"A {own.type} column cannot be {content.word}.", content.at)
    if own.type == "TEXT" and content.method == "CLUSTERS":
        raise ProgrammingError("Text is discretized by EQUAL_AREAS, not CLUSTERS.", content.at)
    distribution = _one_of(own, DISTRIBUTIONS, "distribution")
    column = Column(
        name,
        own.type or "",
        content.word,
        content.method,
        content.buckets,
        distribution.word if distribution else "",
        any(trait.word == "NOT_NULL" for trait in own.traits),
    )
    try:
        column.spec()
    except errors.DataError as error:
        raise ProgrammingError(str(error), content.at) from None
    return column


def _checked(
    columns: list[Column], declared: Sequence[syntax.Column], owner: str
) -> tuple[Column, ...]:
    seen: set[str] = set()
    for column, own in zip(columns, declared, strict=True):
        if loose(column.name) in seen:
            raise ProgrammingError(f"The {owner} has two columns {quoted(column.name)}.", own.at)
        seen.add(loose(column.name))
    keys = [own for column, own in zip(columns, declared, strict=True) if column.is_key]
    if len(keys) != 1:
        found = f", not {names(own.name for own in keys)}" if keys else ", and has none"
        raise ProgrammingError(
            f"The {owner} needs one KEY column{found}.", (keys or declared)[-1].at
        )
    return tuple(columns)


def model_columns(
    picks: Sequence[syntax.Column], among: tuple[Column, ...], scope: Scope, owner: str = "model"
) -> tuple[Column, ...]:
    return _checked([_picked(own, among, scope) for own in picks], picks, owner)


def _picked(pick: syntax.Column, among: tuple[Column, ...], scope: Scope) -> Column:
    source, usage = required(among, pick.name), _one_of(pick, _USAGES, "usage")
    words, name = [trait.word for trait in pick.traits], quoted(source.name)
    if pick.columns and not source.columns:
        raise ProgrammingError(f"{name} is not a nested table, so it has no columns.", pick.at)
    if "KEY" in words and not source.is_key:
        raise ProgrammingError(f"{name} is not the structure's key.", pick.at)
    column = replace(
        source,
        name=pick.alias.last if pick.alias else source.name,
        source=source.name,
        usage=_USAGES[usage.word] if usage else "input",
        flags=tuple(flag for flag in FLAGS if flag in words),
        filter=filter_text(pick.filter, scope),
    )
    if not source.columns:
        return column
    nested = model_columns(
        pick.columns or all_of(source.columns), source.columns, scope, "nested table"
    )
    for own in nested:
        if own.is_predictable and not own.is_key:
            raise NotSupportedError(
                f"A nested value column, {quoted(own.name)}, cannot be predictable. Put PREDICT on "
                "its table, to predict which keys a case has.",
                pick.at,
            )
        if own.is_predictable and not usage:  # It says the same of the table.
            column = replace(column, usage=own.usage)
    return replace(column, columns=tuple(replace(own, usage="input") for own in nested))


def all_of(columns: tuple[Column, ...]) -> tuple[syntax.Column, ...]:
    """The picks that take every column as an input."""
    return tuple(syntax.Column(syntax.Name((column.name,)), None, ()) for column in columns)


def check_roles(columns: tuple[Column, ...], at: int) -> None:
    targets = [column for column in columns if column.is_predictable]
    if any(column.is_key for column in targets):
        raise ProgrammingError("The case key cannot be predictable.", at)
    if not targets:
        raise ProgrammingError(
            "A model needs a predictable column. List its columns, and mark one PREDICT or "
            "PREDICT_ONLY.",
            at,
        )
    inputs = [own for own in columns if not own.is_key and own.usage != "predict_only"]
    if not inputs or (inputs == targets == inputs[:1] and not inputs[0].columns):
        raise ProgrammingError("A model needs an input, besides its key and its target.", at)
