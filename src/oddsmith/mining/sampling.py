"""Which cases are fitted, held out, or looked at by feature selection."""

import hashlib
import math
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith.encoding.statistics import Scan
from oddsmith.mining.parameters import Parameters
from oddsmith.partitions import Partitioned, Partitions

SCORED_CASES = 100_000


class _Lots(NamedTuple):
    scan: Scan
    #: How many cases come before the scan's.
    start: int
    lots: NDArray[np.uint32]


def lots_of(seed: int, name: str, size: int, start: int = 0) -> NDArray[np.uint32]:
    """Those of the cases from `start` on. With a seed of 0, they come from the name."""
    text = f"seed {seed}" if seed else name.casefold()
    stream = np.random.PCG64(int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()))
    # NumPy promises that these raw bits, unlike its distributions, never change.
    bits = stream.advance(start // 2).random_raw(size // 2 + 1)
    return bits.astype("<u8", copy=False).view("<u4")[start % 2 :][:size]


class Draw:
    """Each case draws a lot. The highest are held out, and the lowest are fitted."""

    def __init__(self, scans: Partitioned[Scan], parameters: Parameters, name: str) -> None:
        self.wants_holdout = parameters.holdout_percentage > 0
        sizes = dict(scans.results(lambda scan: (scan.batch.first_row, len(scan.batch))))
        starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self.n_cases = count = sum(sizes.values())
        self.n_held_out = math.floor(Fraction(str(parameters.holdout_percentage)) * count / 100)
        others = count - self.n_held_out
        self.n_fitted = min(others, parameters.sample_size or others)
        #: Selection must not see the holdout, or the noise that it keeps would look real there.
        self.n_scored = min(others, max(self.n_fitted, SCORED_CASES))

        def drawn(scan: Scan) -> _Lots:
            start = starts[scan.batch.first_row]
            return _Lots(
                scan, start, lots_of(parameters.holdout_seed, name, len(scan.batch), start)
            )

        self._drawn = scans.map(drawn)

    def fitted(self) -> Partitioned[Scan]:
        return self._cases(self.n_fitted, lowest=True)

    def scored(self) -> Partitioned[Scan]:
        return self._cases(self.n_scored, lowest=True)

    def held_out(self) -> Partitioned[Scan]:
        return self._cases(self.n_cases - self.n_held_out, lowest=False)

    def _cases(self, count: int, lowest: bool) -> Partitioned[Scan]:
        """The `count` cases with the lowest lots, or all the others."""
        last_lot, last_case = self._last_of(count)

        def subset(own: _Lots) -> Scan:
            chosen, ties = own.lots < last_lot, np.flatnonzero(own.lots == last_lot)
            chosen[ties] = own.start + ties <= last_case
            return own.scan.subset(np.flatnonzero(chosen == lowest))

        scans = self._drawn.map(subset)
        return scans.spread(lambda scan: Partitions([scan] if len(scan.batch) else []))

    def _last_of(self, count: int) -> tuple[int, int]:
        """The lot and the number of the last of those cases. Of equal lots the earlier is lower."""
        # It lies close to where it is expected, so only that stretch is sorted.
        margin = 10 * math.sqrt(self.n_cases) + 10
        low, high = (
            np.uint32(np.clip((count + side) / self.n_cases * 2**32, 0, 2**32 - 1))
            for side in (-margin, margin)
        )

        def stretch(own: _Lots) -> tuple[int, NDArray[np.uint32], NDArray[np.intp]]:
            near = np.flatnonzero(own.lots - low <= high - low)
            return int(np.count_nonzero(own.lots < low)), own.lots[near], own.start + near

        below, lots, cases = zip(*self._drawn.results(stretch), strict=True)
        if count == sum(below):
            return int(low), -1
        near = np.concatenate(lots)
        last = np.argsort(near.astype(np.int64) * len(near) + np.arange(len(near)))[
            count - sum(below) - 1
        ]
        return int(near[last]), int(np.concatenate(cases)[last])
