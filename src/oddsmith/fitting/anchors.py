"""A second point at which to describe the likelihood, where Firth's estimate hides some rows."""

import numpy as np

from oddsmith.fitting.start import Groundwork
from oddsmith.model.estimate import Anchor
from oddsmith.solver.likelihood import derivatives
from oddsmith.solver.schedule import Solution

_FAR_OUT, _NEAR = 4.0, 2.0  # logits
_FEW_ROWS = 3


def anchor_for(ground: Groundwork, firth: Solution) -> Anchor | None:
    """One odd row can take a rare state's estimate so far out that the state's other rows have
    no curvature there. A merge would know nothing of them, so it starts from nearer in."""
    states, counts = ground.design.layout.states, ground.state_counts
    variances = firth.information.diagonal().reshape(firth.weights.shape)[:, states]
    expected, sizes = counts[1:] - firth.score[:, states], counts.sum(axis=0)
    rarer = np.minimum(expected, sizes - expected)
    # As many rows as would give that mean and variance if they were all alike.
    are_few = rarer**2 < _FEW_ROWS * (rarer - variances)
    hidden = are_few & (np.abs(firth.weights[:, states]) > _FAR_OUT) & (sizes > 2 * _FEW_ROWS)
    if not hidden.any():
        return None
    weights = firth.weights.copy()
    weights[:, states][hidden] = _NEAR * np.sign(weights[:, states][hidden])
    sums = derivatives(ground.design, weights, information=True)
    assert sums.information is not None
    return Anchor(weights, -sums.loss, -sums.gradient, sums.information)
