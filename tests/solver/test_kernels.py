"""Each kernel against the plain dense expression."""

from itertools import combinations

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax, softmax

from oddsmith.encoding import kernels as column_kernels
from oddsmith.native import elementary, kernel
from oddsmith.solver import kernels
from oddsmith.solver.blocks import Block, Layout
from oddsmith.solver.dense import Dense, place_of
from oddsmith.solver.gram import Gram, QuadraticForms
from oddsmith.solver.sparse import Sparse, overlaid, stacked

# rows, numbers, states of each discrete column, sparse columns, classes
SHAPES = [
    (1, 1, (), 0, 2),
    (37, 0, (3,), 0, 2),
    (2500, 3, (2, 7, 4), 0, 2),
    (2100, 6, (5, 3), 4, 4),
    (700, 55, (4,), 0, 3),
    (500, 131, (4,), 0, 3),
    (300, 4, (), 3, 10),
    (401, 5, (3, 3, 40, 2, 4, 3, 3, 5, 3, 3, 2, 3, 3, 6), 0, 34),
]
STORAGE = ["loaded", "columns", "strided", "row-major", "column-major"]


def compressed(matrix):
    rows = sparse.csr_array(matrix)
    return Sparse(rows.indptr.astype(np.intp), rows.indices.astype(np.int32), rows.data)


def expanded(part, width):
    return sparse.csr_array(stacked([part]).arrays[::-1], shape=(len(part), width)).toarray()


def dense_part(numbers, storage, random):
    """The same centred numbers, held in one of the ways that a kernel reads."""
    if storage == "loaded":
        return Dense.of(np.vstack([np.ones(len(numbers)), numbers.T]).copy(order="C"))
    origins = random.normal(size=numbers.shape[1])
    raw = np.array(numbers + origins, order="F" if storage == "column-major" else "C")
    columns = [column.copy() if storage == "columns" else column for column in raw.T]
    places = np.array([place_of(column) for column in columns], np.intp).reshape(-1, 3)
    recipes = np.column_stack([np.ones_like(origins), -origins, np.zeros_like(origins)])
    dense = Dense(columns, places, recipes, np.zeros(len(columns), np.intp))
    return dense.as_matrix() if storage.endswith("major") else dense


@pytest.fixture(params=[(shape, storage) for shape in SHAPES for storage in STORAGE], ids=str)
def case(request):
    (rows, n_numbers, states, n_sparse, classes), storage = request.param
    random = np.random.default_rng(rows)
    layout = Layout(1 + n_numbers, states, n_sparse)
    numbers = random.normal(size=(rows, n_numbers))
    codes = np.array([random.integers(*bounds, rows) for bounds in layout.state_ranges], np.uint16)
    codes = np.ascontiguousarray(codes.reshape(-1, rows).T)
    extra = random.normal(size=(rows, n_sparse)) * (random.random((rows, n_sparse)) < 0.3)
    indicators = np.eye(layout.n_states)[codes].sum(axis=1)
    block = Block(
        layout,
        dense_part(numbers, storage, random),
        0,
        codes,
        compressed(extra) if n_sparse else None,
        random.integers(classes, size=rows).astype(np.uint16),
        random.uniform(0.5, 3, rows),
        random.normal(size=rows) if rows % 2 == 0 else None,
    )
    design = np.column_stack([np.ones(rows), numbers, indicators, extra])
    weights = random.normal(size=(classes - 1, layout.n_slots))
    logits = np.vstack([np.zeros(rows), weights @ design.T + (0 if rows % 2 else block.offset)])
    return block, design, weights, logits


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def test_logits_and_probabilities(case):
    block, design, weights, logits = case
    assert_close(block.logits(weights), logits - logits.max(axis=0))
    assert_close(block.probabilities(weights), softmax(logits, axis=0))
    assert_close(block.times(weights[0]), design @ weights[0])
    unshifted = np.vstack([np.zeros(len(block)), weights @ design.T])
    assert_close(block.widest_gap(weights), np.ptp(unshifted, axis=0).max())


def test_loss_and_gradient(case):
    block, design, weights, logits = case
    observed = np.arange(len(logits))[:, None] == block.labels
    gradient = np.ones_like(weights)
    loss, worst = block.add_gradient(weights, gradient)
    residuals = block.amounts * (softmax(logits, axis=0) - observed)
    assert_close(gradient, 1 + residuals[1:] @ design)
    assert_close(loss, -(block.amounts * observed * log_softmax(logits, axis=0)).sum())
    assert block.loss(weights) == loss
    assert_close(worst, (logits.max(axis=0) - logits)[observed].max())


def test_transposed_product(case):
    block, design, weights, logits = case
    out = np.zeros_like(weights)
    block.add_transposed(logits[1:], out)
    assert_close(out, logits[1:] @ design)
    block.squared().add_transposed(logits[1:], out)
    assert_close(out, logits[1:] @ (design + design**2))


def test_sparse_rows_are_cut_and_joined_like_dense_ones():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 30, 6)) * (random.random((2, 30, 6)) < 0.3)
    first, second, rows = compressed(a), compressed(b), np.array([2, 2, 7, 19])
    middle = first.rows(slice(5, 25))
    assert_close(expanded(middle.rows(rows), 6), a[5:25][rows])
    assert_close(expanded(stacked([middle, second]), 6), np.vstack([a[5:25], b]))
    assert_close(expanded(overlaid([middle, second.rows(slice(0, 20))]), 6), a[5:25] + b[:20])
    assert_close(expanded(first.where(first.values > 0), 6), np.maximum(a, 0))


@pytest.mark.parametrize("rows_in_all", [0, 10**6])
def test_gram_and_its_adjoint(case, rows_in_all):
    block, design, _, logits = case
    p = softmax(logits, axis=0)
    gram = Gram(block.layout, len(p), rows_in_all)
    gram.add(block, p, block.amounts)
    pairs = combinations(p, 2)
    expected = np.array([design.T * (block.amounts * a * b) @ design for a, b in pairs])
    assert_close(gram.matrices(), expected)
    forms = QuadraticForms(block.layout, expected).of(block, slice(0, len(expected)))
    assert_close(forms, ((design @ expected) * design).sum(axis=2))


def test_counts_by_class_and_state(case):
    block, design, weights, _ = case
    indicators = design[:, block.layout.states]
    counts = np.zeros((len(weights) + 1, block.layout.n_states))
    kernels.scatter_by_class(block.codes, block.labels, block.amounts, counts)
    assert_close(counts, np.eye(len(counts))[block.labels].T * block.amounts @ indicators)
    picked = np.zeros(len(block))
    kernels.gather_by_class(block.codes, block.labels, counts, picked)
    assert_close(picked, (counts[block.labels] * indicators).sum(axis=1))


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32"])
@pytest.mark.parametrize("step", [1, 3, -2])
def test_loading_any_type_and_stride(dtype, step):
    column = np.random.default_rng(0).normal(0, 50, 900).astype(dtype)[::step]
    if dtype.startswith("float"):
        column[5::7] = np.nan
    recipes = np.array([[1.0, -2.0, 0.5], [0.0, 0.0, 1.0]])
    dense = Dense([column] * 2, np.array([place_of(column)] * 2), recipes, np.zeros(2, np.intp))
    nulls = np.isnan(column)
    expected = np.array([np.ones(len(column)), np.where(nulls, 0.5, column - np.float64(2)), nulls])
    np.testing.assert_array_equal(dense.values(3, 290), expected[:, 3:290])
    assert dense.wild.tolist() == [nulls[3:290].sum()] * 2
    for rows in (np.array([4, 4, 5, 9]), np.array([0, 12, 250])):
        np.testing.assert_array_equal(dense.pick(rows), expected[:, rows])


def test_moments_skip_nulls_and_keep_the_digits_of_a_large_mean():
    random = np.random.default_rng(0)
    values, weights = 1e9 + random.normal(size=500), random.uniform(1, 2, 500)
    values[::9] = np.nan
    out, present = np.empty((5, 2)), ~np.isnan(values)
    column_kernels.moments(np.array([values, np.full(500, 0.1)]), weights, out)
    mean = np.average(values[present], weights=weights[present])
    squares = weights[present] @ (values[present] - mean) ** 2
    np.testing.assert_allclose(out[[0, 1, 2, 4], 0], [weights[present].sum(), mean, squares, 56])
    assert out[1:3, 1].tolist() == [0.1, 0.0]


def test_tally_and_recode():
    random = np.random.default_rng(0)
    codes, weights = random.integers(4, size=(2, 99)).astype(np.uint16), random.random(99)
    totals, recoded = np.zeros(8), np.zeros((99, 2), np.uint16)
    column_kernels.tally(codes, np.array([0, 4]), weights, totals)
    assert_close(totals, np.concatenate([np.bincount(column, weights) for column in codes]))
    table = np.array([7, 5, 9, 2], np.uint16)
    column_kernels.recode(codes[0], table, 1, recoded)
    np.testing.assert_array_equal(recoded, np.column_stack([np.zeros(99), table[codes[0]]]))


def test_exp_and_log1p_are_right_to_the_last_digits():
    exp, log1p = elementary.exp, elementary.log1p
    both = numba.njit(lambda xs: [(exp(-x), log1p(x)) for x in xs])
    xs = np.concatenate([[0.0], np.geomspace(1e-300, 707, 20_000), np.linspace(0, 30, 20_000)])
    np.testing.assert_allclose(both(xs), np.column_stack([np.exp(-xs), np.log1p(xs)]), rtol=7e-16)
    assert [pair[0] for pair in both(np.array([709.0, 1e300]))] == [0.0, 0.0]


def test_a_kernel_cannot_make_an_array_of_its_own():
    """Numba would free it after the last use of its name, while pointers into it live on."""

    def total(count):
        return np.zeros(count).sum()

    assert numba.njit(total)(3) == 0
    with pytest.raises(numba.NumbaError, match="zeros"):
        kernel(numba.intp)(total)
