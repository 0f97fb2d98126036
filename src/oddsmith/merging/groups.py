"""What a model knows of groups of its rows: all of them, each state, and each side of a flag."""

import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.native import Floats
from oddsmith.solver.algebra import Cholesky

_NEGLIGIBLE = 1e-12  # of the information of all the rows
_OVERLAP_DAMPING = 1e-3
_WIDEST_GAP = 15.0  # logits


class Expansion(Struct, frozen=True):
    """A log-likelihood at one point, over all of a model's slots."""

    weights: Floats
    log_likelihood: float
    score: Floats
    information: Floats
    #: (classes, slots): the cases of each class, for the constant and the states.
    counts: Floats


def with_reference(modelled: int) -> Floats:
    """(classes, classes - 1). What the other classes' counts gain, the reference's loses."""
    return np.vstack([-np.ones(modelled), np.eye(modelled)])


class Groups:
    """The first is all the rows. Those that hold no information are left out."""

    def __init__(self, encoding: Encoding, at: Expansion) -> None:
        modelled, size = at.weights.shape
        whole, members = with_reference(modelled), _Members(encoding)
        slopes = members.sums(at.information.reshape(modelled, size, -1).swapaxes(0, 1))
        shared = members.sums(slopes.reshape(-1, modelled, modelled, size).transpose(3, 0, 1, 2))
        own = np.einsum("llab->lab", shared)
        variances = np.einsum("ka,lab,kb->lk", whole, own, whole)
        used = variances.min(axis=1) > _NEGLIGIBLE * variances[0].min()
        #: (groups, classes - 1, weights): how the expected counts start to change with a step.
        self.slopes = slopes[used]
        #: (groups, classes): the information on each class against the rest.
        self.variances = variances[used]
        #: (groups, classes - 1): the logits, averaged by information.
        self.logits = np.matvec(np.linalg.pinv(own[used]), self.slopes @ at.weights.ravel())
        #: (groups, classes): the expected counts, which are never below their variances.
        self.expected = np.maximum(
            members.sums((at.counts - whole @ at.score).T)[used], self.variances
        )
        self._guess(slice(int(used[: members.n_counted].sum()), None))

        overlaps = np.einsum("ab,lmab->lm", whole.T @ whole, shared)[np.ix_(used, used)]
        own_parts = overlaps / overlaps.diagonal()
        self._overlap = Cholesky(own_parts * own_parts.T, _OVERLAP_DAMPING)

    def shares(self) -> Floats:
        return self.expected / self.expected.sum(axis=1, keepdims=True)

    def likeness(self) -> Floats:
        """(groups, classes): the information, as a share of what rows all alike would have."""
        rest = self.expected @ (1 - np.eye(self.expected.shape[1]))
        return self.variances / (self.shares() * rest)

    def counted_once(self, wanted: Floats) -> Floats:
        """Factors for the groups' curves that together cover the wanted share of each group's
        information, though its rows are in other groups too. If all want 1 and the columns are
        independent, they are 1 for each state, and 1 less the number of columns for all the rows.
        """
        return self._overlap.solve(wanted)

    def _guess(self, flags: slice) -> None:
        """A flag's classes were not counted, but its logits tell how it differs from all rows."""
        likeness = self.likeness()[0].max()
        gaps = np.pad(self.logits[flags] - self.logits[0], ((0, 0), (1, 0)))
        odds = self.expected[0] * np.exp(np.clip(likeness * gaps, -_WIDEST_GAP, _WIDEST_GAP))
        shares = odds / odds.sum(axis=1, keepdims=True)
        spreads = likeness * shares * (shares @ (1 - np.eye(shares.shape[1])))
        self.expected[flags] = shares * (self.variances[flags] / spreads).max(axis=1, keepdims=True)


class _Members:
    """Each group as a multiple of one slot plus a multiple of the constant."""

    def __init__(self, encoding: Encoding) -> None:
        layout = encoding.layout
        found = [(slot, 1.0, 0.0) for slot in (0, *range(layout.n_dense, layout.sparse.start))]
        #: These come first, and the model has their class counts.
        self.n_counted = len(found)
        flags = [(encoding.first_slot(c), 0.0) for c in encoding.numbers if c.has_missing]
        for column in (*encoding.numbers, *encoding.sparse_numbers):
            spread = column.centre * (1 - column.centre)  # what a column of 0 and 1 would have
            if not column.has_missing and abs(column.scale**2 - spread) < 1e-9 * spread:
                flags.append((encoding.first_slot(column), encoding.origin(column)))
        for _, atoms in encoding.items():
            flags += [(encoding.positions[a,], 0.0) for a in atoms if a.role != "value"]
        for slot, origin in flags:
            found.append((slot, 1.0, origin))
            if slot < layout.n_dense:  # The rows without a sparse flag are nearly all the rows.
                found.append((slot, -1.0, 1 - origin))
        slots, self._signs, self._constants = np.array(found).T
        self._slots = slots.astype(np.intp)

    def sums(self, by_slot: Floats) -> Floats:
        """From sums over each slot's values, along the first axis, to sums over each group."""
        shape, flags = (-1, *[1] * (by_slot.ndim - 1)), slice(self.n_counted, None)
        sums = by_slot[self._slots]
        sums[flags] *= self._signs[flags].reshape(shape)
        sums[flags] += self._constants[flags].reshape(shape) * by_slot[0]
        return sums
