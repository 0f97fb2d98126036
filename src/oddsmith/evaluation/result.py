"""What all results share: they are immutable, print as a summary, and turn into JSON."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import polars as pl

from oddsmith.forks import require_polars
from oddsmith.model.summary import Summary, as_html, as_text
from oddsmith.notes import Note


class Result(ABC):
    #: The attributes that are single numbers.
    MEASURES: ClassVar[tuple[str, ...]]

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"A {type(self).__name__} is immutable.")

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        return as_html(self.summary())

    @property
    @abstractmethod
    def notes(self) -> tuple[Note, ...]:
        """On the rows that were left out, and on why a measure is undefined."""

    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def _details(self) -> dict[str, Any]: ...

    def measures(self) -> dict[str, float]:
        """Every measure that is one number. An undefined one is NaN."""
        return {name: getattr(self, name) for name in self.MEASURES}

    def to_dict(self) -> dict[str, Any]:
        """The measures, the small tables and the notes, as JSON can hold them."""
        require_polars()
        notes = list(map(str, self.notes))
        return _for_json({**self.measures(), **self._details(), "notes": notes})


def _for_json(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        value = value.to_dicts()
    if isinstance(value, dict):
        return {name: _for_json(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
