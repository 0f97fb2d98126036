"""The warning about values that training never saw, which adds up across chunks."""

from collections import Counter
from typing import Any, Self

from msgspec import Struct

from oddsmith.encoding.spellings import plain
from oddsmith.notes import counted, listing, quoted

#: Rows, by column and value.
type Unseen = Counter[tuple[str, Any]]

_MOST_VALUES = 100_000


class UnseenValues(Struct, frozen=True):
    rows: Unseen
    #: What is done with such a value, for each column in order.
    fates: dict[str, str]

    def __iadd__(self, other: Self) -> Self:
        self.fates.update(other.fates)
        firsts: dict[str, tuple[str, Any]] = {}
        for key, count in other.rows.items():
            # Past the limit only the rows are counted, under a value that is listed already.
            is_listed = key in self.rows or len(self.rows) < _MOST_VALUES
            self.rows[key if is_listed else firsts.setdefault(key[0], key)] += count
        return self

    def __str__(self) -> str:
        by_column: dict[str, Counter[Any]] = {}
        for (name, value), count in self.rows.items():
            by_column.setdefault(name, Counter())[plain(value)] += count
        parts: dict[str, list[str]] = {}
        for name, fate in self.fates.items():
            if values := by_column.get(name):
                spelt = ("null" if v is None else quoted(v) for v, _ in values.most_common())
                parts.setdefault(fate, []).append(
                    f"{quoted(name)} in {counted(values.total(), 'row')} ({listing(spelt, 5)})"
                )
        return " ".join(
            f"Values that training never saw {fate}: {listing(own, 30)}."
            for fate, own in parts.items()
        )
