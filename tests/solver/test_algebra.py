"""Eliminating a column's many states, against NumPy on the whole matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith.solver.algebra import bordered, dependence

RANDOM, ROWS = np.random.default_rng(0), np.arange(3000)
STATES = np.eye(500)[ROWS % 500][:, 1:]
# The wide column's last state never meets the next one's first, so the run of zeros goes on.
NEXT = np.eye(3)[RANDOM.integers(3, size=3000) * (ROWS % 500 < 499)][:, 1:]
DESIGN = np.c_[np.ones(3000), RANDOM.normal(size=(3000, 4)), STATES, NEXT]
GRAM = DESIGN.T @ DESIGN


def test_the_factor_solves_and_inverts():
    factor, inverse, right = bordered(GRAM), np.linalg.inv(GRAM), RANDOM.normal(size=(506, 2))
    assert factor.states.tolist() == list(range(5, 504))
    assert_allclose(factor.solve(right), inverse @ right, atol=1e-10)
    assert_allclose(factor.solve(right[:, 0]), inverse @ right[:, 0], atol=1e-10)
    assert_allclose(factor.inverse(), inverse, atol=1e-11)
    assert factor.trace_of_inverse() == pytest.approx(np.trace(inverse))
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(GRAM)[1])
    assert not factor.is_nearly_singular()


def test_other_matrices_are_left_to_the_plain_factor():
    empty, indefinite = GRAM.copy(), GRAM.copy()
    empty[9] = empty[:, 9] = indefinite[0, 0] = 0
    assert [bordered(own) for own in (GRAM + 1, np.eye(500), empty, indefinite)] == [None] * 4


def test_the_later_of_two_aliased_terms_is_still_the_one_found():
    assert not len(dependence(GRAM).dependent)
    design = DESIGN.copy()
    design[:, 2] = STATES[:, 7] - STATES[:, 300]
    assert dependence(design.T @ design).dependent.tolist() == [305]
