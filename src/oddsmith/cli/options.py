"""The options that say how columns are read, which `fit` and `mine` share."""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

from cyclopts import CycloptsError, Parameter

import oddsmith
from oddsmith.files import is_named_like_a_table

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
FOR_MINING = Parameter(group="For a mining model")

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_CUT = rf"(?:\d{{4}}-\d\d-\d\d|{_NUMBER})"
_CUTS = rf"=(?:cuts:|(?={_CUT},{_CUT}))({_CUT}(?:,{_CUT})*)(?=,|\Z)"


@Parameter(name="*", group="Columns")
@dataclass(frozen=True)
class Columns:
    """How columns are read.

    Parameters
    ----------
    inputs
        The columns to use. By default, all the others.
    key
        The column that names the cases.
    ignore
        Columns to leave out.
    discrete
        Columns to read as states. COLUMN=N keeps the N commonest.
    continuous
        Columns to read as numbers or dates.
    discretized
        Columns to cut into buckets: COLUMN, COLUMN=N, COLUMN=equal_areas:N or COLUMN=clusters:N.
        To give the cuts, COLUMN=600,650,700, or for only one COLUMN=cuts:700.
    not_null
        Columns in which a null is an error.
    existence_only
        Columns of which only being filled counts.
    nested
        A nested table, as NAME=FILE or a column of lists. With several, put NAME= in those below.
    nested_key
        The nested table's column that names its items.
    nested_on
        Its column that refers to the case key, if the two are not named alike.
    nested_values
        Its further columns to use. The options above take them as NAME.COLUMN.
    nested_filter
        A condition that its rows must meet, such as "Quantity > 1".
    """

    inputs: Names = None
    key: str | None = None
    ignore: Names = None
    discrete: Names = None
    continuous: Names = None
    discretized: Names = None
    not_null: Names = None
    existence_only: Names = None
    nested: list[str] | None = None
    nested_key: list[str] | None = None
    nested_on: list[str] | None = None
    nested_values: list[str] | None = None
    nested_filter: list[str] | None = None

    def children(self) -> dict[str, str]:
        for item in self.nested or ():
            if "=" not in item and (is_named_like_a_table(item) or item.endswith(".txt")):
                wrong_usage(f"--nested takes a name before the file, as in Items={item}.")
        items = [item if "=" in item else f"{item}=" for item in self.nested or ()]
        return pairs(items, "--nested", "NAME=FILE")

    def files(self) -> list[str]:
        return list(filter(None, self.children().values()))

    def specs(self) -> dict[str, Any]:
        typed = [(name, oddsmith.Continuous()) for name in names(self.continuous)]
        typed += [
            *map(_discrete, names(self.discrete)),
            *map(_discretized, names([_joined_cuts(own) for own in self.discretized or ()])),
        ]
        specs: dict[str, Any] = dict(typed)
        if twice := [name for name, spec in typed if specs[name] != spec]:
            wrong_usage(f"{twice[0]!r} is given two types. Choose one.")
        tables: dict[str, dict[str, Any]] = {name: {} for name in self.children()}
        for option in ("key", "on", "values", "filter"):
            for item in getattr(self, f"nested_{option}") or ():
                name, value = _for_table(item, list(tables), option)
                if option == "values":
                    tables[name].setdefault(option, {}).update(dict.fromkeys(names([value])))
                else:
                    tables[name][option] = value
        for name, file in self.children().items():
            specs[name] = oddsmith.Nested(file or None, **tables[name])
        for name in names(self.existence_only):
            specs[name] = replace(specs.get(name, oddsmith.Discrete()), existence_only=True)
        for name in names(self.not_null):
            specs[name] = replace(specs[name], not_null=True) if name in specs else "not_null"
        for name in tables:
            own = [column for column in specs if column.startswith(f"{name}.")]
            values = {column.removeprefix(f"{name}."): specs.pop(column) for column in own}
            specs[name] = replace(specs[name], values=tables[name].get("values", {}) | values)
        specs |= dict.fromkeys(names(self.ignore), "ignore")
        return specs if self.key is None else specs | {self.key: "key"}


PLAIN_COLUMNS = Columns()


def _discrete(item: str) -> tuple[str, Any]:
    name, _, count = item.rpartition("=")
    if name and count.isdecimal():
        return name, oddsmith.Discrete(int(count))
    return item, oddsmith.Discrete()


def _joined_cuts(item: str) -> str:
    """The commas between cuts do not end a name."""
    return re.sub(_CUTS, lambda cuts: cuts[0].replace(",", r"\,"), item)


def _discretized(item: str) -> tuple[str, Any]:
    from oddsmith.encoding.specs import MOST_BUCKETS

    if listed := re.fullmatch(f"(.+?){_CUTS}", item, re.DOTALL):
        cuts = [float(own) if re.fullmatch(_NUMBER, own) else own for own in listed[2].split(",")]
        if len(set(map(type, cuts))) > 1:
            wrong_usage(f"The cuts in {item!r} mix numbers and dates. Give one kind.")
        return listed[1], oddsmith.Discretized(cuts=cuts)
    found: Any = re.fullmatch(r"(.+?)(?:=([A-Za-z_]*):?(\d{0,9}))?", item, re.DOTALL)
    name, method, count = found.groups() if found else (item, None, None)
    if not method and int(count or 0) > MOST_BUCKETS:
        wrong_usage(f"{count} buckets are too many. For a cut there, write {name}=cuts:{count}.")
    return name, oddsmith.Discretized(method or "automatic", int(count or 0))


def _for_table(item: str, tables: list[str], option: str) -> tuple[str, str]:
    name, _, value = item.partition("=")
    if name in tables and value:
        return name, value
    if len(tables) != 1:
        need = "must start with a nested table's name and =" if tables else "needs --nested"
        wrong_usage(f"--nested-{option} {need}.")
    return tables[0], item


def source(data: tuple[str, ...], query: str | None) -> Any:
    if query is None:
        return data
    if len(data) != 1:
        wrong_usage("--query takes one database.")
    return oddsmith.Query(data[0] if "://" in data[0] else f"sqlite:///{data[0]}", query)


def cases_of(rows: Any, nested: list[str] | None, rename: list[str] | None) -> Any:
    children = pairs(nested, "--nested", "NAME=FILE")
    renamed = pairs(names(rename), "--rename", "HERE=TRAINING")
    return oddsmith.Cases(rows, children, rename=renamed)


def outcome_of(target: list[str] | None, trials: str | None) -> Any:
    if not target:
        return None if trials is None else wrong_usage("--trials needs --target.")
    return oddsmith.Counts(*target, trials=trials) if trials or len(target) > 1 else target[0]


def weights_of(name: str | None, unweighted: bool) -> str | int | None:
    if name is not None and unweighted:
        wrong_usage("Choose one of --weights and --unweighted.")
    return 1 if unweighted else name


def given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def penalty_of(strength: float | None) -> Any:
    return None if strength is None else oddsmith.Penalty(strength)


def names(items: list[str] | None) -> list[str]:
    """Names come as separate words or between commas. A comma within one is written \\,"""
    return [
        name.replace(r"\,", ",") for item in items or () for name in re.split(r"(?<!\\),", item)
    ]


def split(item: str, separator: str, option: str, form: str) -> tuple[str, str]:
    left, found, right = item.partition(separator)
    if not found:
        wrong_usage(f"{option} takes {form}, not {item!r}.")
    return left, right


def pairs(items: list[str] | None, option: str, form: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for left, right in (split(item, "=", option, form) for item in items or ()):
        if found.setdefault(left, right) != right:
            wrong_usage(f"{option} pairs {left!r} with {found[left]!r} and {right!r}. Choose one.")
    return found


def wrong_usage(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    raise CycloptsError
