"""Which cases are fitted, held out, or looked at by feature selection."""

import hashlib
import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

from oddsmith.encoding.statistics import Scan
from oddsmith.mining.parameters import Parameters
from oddsmith.partitions import Partitions

SCORED_CASES = 100_000


class Draw:
    """Each case draws a lot. The highest are held out, and the lowest are fitted."""

    def __init__(self, scans: Partitions[Scan], parameters: Parameters, name: str) -> None:
        self.scans, self.wants_holdout = scans, parameters.holdout_percentage > 0
        starts = np.cumsum([0, *(len(scan.batch) for scan in scans.parts)]).tolist()
        self.n_cases = count = starts[-1]
        self.n_held_out = math.floor(Fraction(str(parameters.holdout_percentage)) * count / 100)
        others = count - self.n_held_out
        self.n_fitted = min(others, parameters.sample_size or others)
        #: Selection must not see the holdout, or the noise that it keeps would look real there.
        self.n_scored = min(others, max(self.n_fitted, SCORED_CASES))

        text = f"seed {parameters.holdout_seed}" if parameters.holdout_seed else name.casefold()
        seed = int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest())
        # NumPy promises that these raw bits, unlike its distributions, never change.
        bits = np.random.PCG64(seed).random_raw((count + 1) // 2)
        self._lots = bits.astype("<u8", copy=False).view("<u4")[:count]
        self._runs = list(pairwise(starts))

    def fitted(self) -> Partitions[Scan]:
        return self._cases(self.n_fitted, lowest=True)

    def scored(self) -> Partitions[Scan]:
        return self._cases(self.n_scored, lowest=True)

    def held_out(self) -> Partitions[Scan]:
        return self._cases(self.n_cases - self.n_held_out, lowest=False)

    def _cases(self, count: int, lowest: bool) -> Partitions[Scan]:
        """The `count` cases with the lowest lots, or all the others."""
        # The last of them lies close to where it is expected, so only that stretch is sorted.
        lots, margin = self._lots, 10 * math.sqrt(self.n_cases) + 10
        low, high = (
            np.uint32(np.clip((count + side) / self.n_cases * 2**32, 0, 2**32 - 1))
            for side in (-margin, margin)
        )
        chosen, near = lots < low, np.flatnonzero(lots - low <= high - low)
        order = np.argsort(lots[near].astype(np.int64) * len(near) + np.arange(len(near)))
        chosen[near[order[: count - np.count_nonzero(chosen)]]] = True

        def subset(index: int) -> Scan:
            own = chosen[slice(*self._runs[index])]
            return self.scans.parts[index].subset(np.flatnonzero(own == lowest))

        scans = Partitions(range(len(self.scans.parts))).map(subset)
        return Partitions([scan for scan in scans.parts if len(scan.batch)])
