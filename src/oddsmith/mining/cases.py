"""The fitted cases, or the holdout: encoded once, and given each target's outcomes in turn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.statistics import Scan
from oddsmith.mining.attributes import Attribute, Observed
from oddsmith.native import Floats
from oddsmith.partitions import Partitioned, Partitions, Streamed
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design, regrouped
from oddsmith.tables.table import ONES

#: More cells than this are stored, if the cases come from a store.
MOST_HELD = 16_000_000


class Observations(NamedTuple):
    labels: NDArray[Any]
    amounts: Floats | None = None
    offset: Floats | None = None


#: Takes a target's values in some cases.
type Observer = Callable[[NDArray[Any]], Observations]


class _Group(NamedTuple):
    """Cases that are in memory together."""

    parts: Partitions[list[Block]]
    observed: Observed

    @classmethod
    def of(cls, encoder: Encoder, scans: Partitioned[Scan], targets: list[Attribute]) -> _Group:
        def encode(scan: Scan) -> list[Block]:
            part = EncodedBatch(encoder, scan, None, 2)
            return list(part.blocks(part.dense()))

        observed = Observed(targets, scans)  # first, since encoding uses up a scan's codes
        return cls(Partitions(list(scans.results(encode))), observed)

    def with_outcomes(self, target: Attribute, reading: Observer) -> Partitions[list[Block]]:
        labels, amounts, offset = reading(self.observed[target])
        parts, start = [], 0
        for blocks in self.parts.parts:
            parts.append(own := list[Block]())
            for block in blocks:
                run = slice(start, start := start + len(block))
                own.append(
                    replace(
                        block,
                        labels=labels[run],
                        amounts=_ones(len(block)) if amounts is None else amounts[run],
                        offset=None if offset is None else offset[run],
                    )
                )
        return Partitions(parts)


def _ones(count: int) -> Floats:
    return ONES[:count] if count <= len(ONES) else np.ones(count)


class EncodedCases:
    def __init__(
        self,
        encoder: Encoder,
        scans: Partitioned[Scan],
        n_rows: int,
        targets: list[Attribute],
        regroup: bool,
    ) -> None:
        layout = self.layout = encoder.layout
        self.n_rows, self.sparse_width = n_rows, 0.0
        self.groups: Partitioned[_Group]
        width = layout.n_dense + len(layout.state_counts) // 4 + len(targets)
        if isinstance(scans, Streamed) and n_rows * width > MOST_HELD:
            self.groups = scans.map(lambda s: _Group.of(encoder, Partitions([s]), targets)).kept()
            return
        group = _Group.of(encoder, scans, targets)
        blocks = [block for part in group.parts.parts for block in part]
        if regroup and 2 * n_rows < len(blocks) * layout.block_rows(2):
            group = group._replace(parts=regrouped(blocks, 2))
        entries = [b.sparse.starts[-1] - b.sparse.starts[0] for b in blocks if b.sparse is not None]
        self.groups, self.sparse_width = Partitions([group]), float(sum(entries)) / max(1, n_rows)

    def sum(self, target: Attribute, function: Callable[[NDArray[Any]], Any]) -> Floats:
        """`function` takes the target's values in some of the cases."""
        return self.groups.reduce(lambda group: function(group.observed[target]))

    def design(self, target: Attribute, totals: Floats, reading: Observer) -> Design:
        parts = self.groups.spread(lambda group: group.with_outcomes(target, reading))
        return Design(self.layout, parts, self.n_rows, totals, self.sparse_width)
