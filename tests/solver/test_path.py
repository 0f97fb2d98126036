"""The ridge path against scikit-learn, with and without a Hessian."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from support import draw_labels

from oddsmith.partitions import Partitions
from oddsmith.solver import likelihood, path
from oddsmith.solver.blocks import Block, Layout
from oddsmith.solver.dense import Dense
from oddsmith.solver.design import Design
from oddsmith.solver.objective import Problem
from oddsmith.solver.sparse import Sparse

STRENGTHS = [300.0, 30.0, 3.0, 0.3]


@pytest.mark.parametrize("hessian", [True, False])
@pytest.mark.parametrize("classes", [2, 4, None])
def test_each_fit_is_the_ridge_estimate(classes, hessian, monkeypatch):
    random, rows = np.random.default_rng(0), 2000
    numbers = np.vstack([np.ones(rows), random.normal(size=(3, rows)).cumsum(axis=0)])
    codes = random.integers(5, size=(rows, 1)).astype(np.uint16)
    listed = sparse.random_array((rows, 60), density=0.03, format="csr", rng=random)
    matrix = np.column_stack([numbers[1:].T, np.eye(5)[codes[:, 0]], listed.toarray()])
    logits = matrix @ random.normal(0, 0.5, (68, (classes or 2) - 1))
    labels, values = draw_labels(random, logits), logits[:, 0] + random.normal(size=rows)
    layout, part = (
        Layout(4, [5], 60),
        Sparse(listed.indptr.astype(np.intp), listed.indices, listed.data),
    )
    offset = None if classes else -values
    block = Block(
        layout, Dense.of(numbers), 0, codes, part, labels.astype(np.uint16), np.ones(rows), offset
    )
    design = Design(layout, Partitions([[block]]), rows, np.bincount(labels) * 1.0, 2.0)
    if not hessian:
        monkeypatch.setattr(path, "LARGEST_HESSIAN", 0)
        monkeypatch.setattr(likelihood, "Gram", None)

    problem = Problem(np.arange(69), 1.0 * (np.arange(69) > 0), least_squares=not classes)
    stages = path.walk(design, problem, np.zeros((logits.shape[1], 69)), STRENGTHS, 1e-9)
    found = {stage.strength: stage.weights for stage in stages}
    assert list(found) == STRENGTHS
    for strength, weights in found.items():
        if classes:
            # Our prior is on the differences between classes, which for over two is twice theirs.
            peer = LogisticRegression(
                alpha=strength * (1 + (classes > 2)), solver="newton-cg", tol=1e-12
            )
            expected = peer.fit(matrix, labels).predict_proba(matrix)
            np.testing.assert_allclose(block.probabilities(weights).T, expected, atol=1e-4)
        else:
            expected = Ridge(strength).fit(matrix, values).predict(matrix)
            np.testing.assert_allclose(block.times(weights[0]), expected, atol=2e-4)
