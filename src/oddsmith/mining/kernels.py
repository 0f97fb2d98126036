"""Loops for feature selection. These compile on their first use."""

import numpy as np
from numpy.typing import NDArray

from oddsmith.native import Floats, kernel, reads, writes

N_CUTS = 4


@kernel(reads("float64", 2), reads("float64", 2), writes("uint8", 2))
def bucket(values: Floats, cuts: Floats, out: NDArray[np.uint8]) -> None:
    """For (columns, cases), how many of its column's cuts a value has reached. A null gets the
    code after the last bucket's."""
    for j in range(len(values)):
        a, b, c, d = cuts[j, 0], cuts[j, 1], cuts[j, 2], cuts[j, 3]
        for i in range(values.shape[1]):
            x = values[j, i]
            out[j, i] = (x >= a) + (x >= b) + (x >= c) + (x >= d) + (x != x) * (N_CUTS + 1)
