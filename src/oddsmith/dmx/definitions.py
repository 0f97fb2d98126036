"""Structures and models as the catalog keeps them. This is a stored format: only add fields."""

import datetime as dt
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from oddsmith.dmx.errors import unknown
from oddsmith.dmx.syntax import Name
from oddsmith.encoding.specs import Continuous, Discrete, Discretized, Nested, Spec
from oddsmith.mining.fits import Usage
from oddsmith.mining.parameters import Parameters
from oddsmith.tables.table import loose

LOGISTIC_REGRESSION, NEURAL_NETWORK = "Microsoft_Logistic_Regression", "Microsoft_Neural_Network"
HIDDEN_NODE_RATIO = "HIDDEN_NODE_RATIO"


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC).replace(tzinfo=None, microsecond=0)


class Column(Struct, frozen=True, omit_defaults=True):
    """A model's column is a copy of its structure's, with the fields from `source` on."""

    name: str
    type: str
    #: Empty for a nested table.
    content: str = ""
    method: str = "AUTOMATIC"
    buckets: int = 0
    distribution: str = ""
    not_null: bool = False
    columns: tuple[Column, ...] = ()
    source: str = ""
    usage: Usage = "input"
    flags: tuple[str, ...] = ()
    filter: str | None = None

    @property
    def is_key(self) -> bool:
        return self.content == "KEY"

    @property
    def is_predictable(self) -> bool:
        return self.usage != "input"

    def spec(self) -> Spec | None:
        """As `mine` takes it. None for a key."""
        flags: Any = {"existence_only": "MODEL_EXISTENCE_ONLY" in self.flags}
        if self.columns:
            values: Any = {own.name: own.spec() for own in self.columns if not own.is_key}
            return Nested(key=key_of(self.columns).name, values=values, filter=self.filter, **flags)
        if self.content == "DISCRETIZED":
            return Discretized(self.method.lower(), self.buckets, **flags)  # type: ignore[arg-type]
        kind = Continuous if self.content == "CONTINUOUS" else Discrete
        return None if self.is_key else kind(**flags)


class Model(Struct, frozen=True, omit_defaults=True):
    name: str
    columns: tuple[Column, ...]
    service: str
    parameters: Parameters
    statement: str
    created: dt.datetime
    modified: dt.datetime
    drillthrough: bool = False
    filter: str | None = None
    processed: dt.datetime | None = None
    n_cases: int | None = None
    #: The catalog's names for what training left, and for the columns' states.
    trained: str | None = None
    states: str | None = None

    def untrained(self) -> Model:
        return replace(self, trained=None, processed=None, n_cases=None)


class Structure(Struct, frozen=True, omit_defaults=True):
    name: str
    columns: tuple[Column, ...]
    statement: str
    created: dt.datetime
    modified: dt.datetime
    holdout_percent: int = 0
    holdout_cases: int = 0
    holdout_seed: int = 0
    is_session: bool = False
    #: Made by CREATE MINING MODEL; or, so that it cannot be trained, for a model from Python.
    is_implicit: bool = False
    is_from_python: bool = False
    processed: dt.datetime | None = None
    n_test_cases: int = 0
    #: The catalog's names for the cached cases, and for the states from COLUMN_VALUES.
    cases: str | None = None
    states: str | None = None
    binding: Binding | None = None
    models: tuple[Model, ...] = ()

    def with_model(self, model: Model) -> Structure:
        """In place of the one that has its name, or else as a new one."""
        models = {loose(own.name): own for own in (*self.models, model)}
        return replace(self, models=tuple(models.values()))

    def parts(self) -> set[str]:
        own = (part for model in self.models for part in (model.trained, model.states))
        return set(filter(None, (self.cases, self.states, *own)))


class Binding(Struct, frozen=True):
    """An INSERT that reads only named data sources, and so can be run again."""

    statement: str
    #: Those that its list names: a model's, or the structure's as if picked.
    columns: tuple[Column, ...]


def key_of(columns: Iterable[Column]) -> Column:
    return next(column for column in columns if column.is_key)


def named(columns: Iterable[Column], name: str) -> Column | None:
    return next((column for column in columns if loose(column.name) == loose(name)), None)


def required(columns: tuple[Column, ...], name: Name, what: str = "column") -> Column:
    if (found := named(columns, name.last)) is None:
        raise unknown(what, name.last, (column.name for column in columns), name.at)
    return found


def as_picked(column: Column) -> Column:
    """A structure's column as a model's input of the same name."""
    return replace(column, source=column.name, columns=tuple(map(as_picked, column.columns)))
