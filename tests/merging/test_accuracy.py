"""Distances from one fit of all the rows, in that fit's standard errors."""

from functools import reduce

import numpy as np
import polars as pl
import pytest
from support import SHARED, PlainFit, customers, draw_labels, needs_shared, one_hot, shared_case

import oddsmith


def distances(model, pooled):
    return np.abs((model.coefficients - pooled.coefficients) / pooled.standard_errors)


def fitted(shards, target="y", **options):
    return [oddsmith.fit(shard, target, **options) for shard in shards]


def awkward(name):
    """The shards, and a function that measures a model against the published pooled fit."""
    folder, case = shared_case("awkward", name)
    shards = pl.read_csv(folder / "data.csv").partition_by("shard", include_key=False)
    coefficients, errors = (
        np.array([list(own.values()) for own in case["reference"][part].values()])
        for part in ("coef", "se")
    )
    return shards, lambda model: np.abs((model.coefficients - coefficients) / errors)


@needs_shared
def test_the_hessian_method_gives_imsls_published_aggregate():
    folder, case = shared_case("published", "imsl_aggregation")
    blocks = pl.read_csv(folder / "data.csv").partition_by("block", include_key=False)
    merged = oddsmith.merge(fitted(blocks, reference_class=4), method="hessian")
    for name in ("coefficients", "standard_errors"):
        published = case["published"][f"aggregated_{name}"]["value"]
        np.testing.assert_array_equal(getattr(merged, name).round(3), published)
    assert merged.log_likelihood == pytest.approx(-127.99, abs=0.005)  # The plain sum is -122.94.


def test_the_hessian_method_is_the_formula_and_is_associative():
    shards = list(customers(1200, 1, 3).iter_slices(400))
    models = fitted(shards)
    hessian = sum(model.hessian for model in models)
    expected = np.linalg.solve(hessian, sum(m.hessian @ m.coefficients.ravel() for m in models))
    in_steps = oddsmith.merge([oddsmith.merge(models[:2], "hessian"), models[2]], "hessian")
    for merged in (oddsmith.merge(models, "hessian"), in_steps):
        np.testing.assert_allclose(merged.coefficients.ravel(), expected, rtol=1e-7)
        np.testing.assert_allclose(merged.hessian, hessian, rtol=1e-7, atol=1e-6)
        np.testing.assert_allclose(merged.covariance, np.linalg.inv(-hessian), rtol=1e-6)


@needs_shared
def test_a_shard_that_lacks_a_class_is_refused_but_can_be_added():
    (whole, lacking), distance = awkward("merge-missing-class")
    with pytest.raises(oddsmith.DataError, match=r"model 2 lacks the class 'silver'.*`update`"):
        oddsmith.merge(fitted([whole, lacking]))
    assert distance(oddsmith.update(oddsmith.fit(whole, "y"), lacking)).max() < 0.5


@needs_shared
def test_months_without_events_in_a_rare_state_still_count():
    shards, distance = awkward("merge-rare-level")
    gaps = distance(oddsmith.merge(fitted(shards)))[0]
    assert gaps.max() < 0.5
    assert gaps[-1] < 0.1


@pytest.mark.parametrize(("spelling", "runs"), [("state", 100), ("number", 20), ("null", 20)])
def test_a_rare_effect_is_unbiased_and_covered(spelling, runs):
    gaps, imsl, covered = [], [], []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        x, rare = random.normal(size=4800), random.random(4800) < 0.03
        y = draw_labels(random, -2.2 + 0.7 * x - 0.8 * rare)
        g = {"state": rare, "number": 1.0 * rare, "null": np.where(rare, np.nan, 0.0)}[spelling]
        models = fitted(pl.DataFrame({"x": x, "g": g, "y": y}).iter_slices(400))
        pooled = PlainFit(np.column_stack([np.ones(4800), x, rare]), one_hot(y))
        merged = oddsmith.merge(models)
        gaps.append(distances(merged, pooled)[0, 2])
        imsl.append(distances(oddsmith.merge(models, "hessian"), pooled)[0, 2])
        covered.append(abs(merged.coefficients[0, 2] + 0.8) < 1.96 * merged.standard_errors[0, 2])
    assert np.median(gaps) < 0.1 < 0.8 < np.median(imsl)
    assert np.mean(covered) >= (0.92 if runs >= 100 else 0.85)


@pytest.fixture(scope="module")
def adult():
    frame = pl.read_parquet(SHARED / "real" / "adult.parquet").drop("split")
    return frame, oddsmith.fit(frame, "income")


@needs_shared
@pytest.mark.parametrize("order", ["as published", "shuffled", "occupation"])
def test_adult_in_twelve_shards_and_twelve_updates(adult, order):
    frame, pooled = adult
    if order != "as published":
        frame = frame.sample(fraction=1, shuffle=True, seed=41)
        frame = frame if order == "shuffled" else frame.sort(order, maintain_order=True)
    shards = list(frame.iter_slices(4071))
    models = fitted(shards, "income")
    merged, updated = oddsmith.merge(models), reduce(oddsmith.update, shards[1:], models[0])
    assert merged.terms == updated.terms == pooled.terms
    by_merge, by_update = distances(merged, pooled), distances(updated, pooled)
    assert np.median(by_update) <= np.median(by_merge) < 0.2
    assert by_update.max() <= by_merge.max() < 1.5


@pytest.mark.parametrize(
    ("data", "n_shards"), [pytest.param("adult", 40, marks=needs_shared), (4, 12), (3, 40)]
)
def test_many_shards_or_classes_are_no_further_than_imsls_formula(data, n_shards, request):
    if data == "adult":
        (frame, pooled), target = request.getfixturevalue("adult"), "income"
    else:
        frame, target = customers(9600, 5, data, nulls=True), "y"
        pooled = oddsmith.fit(frame, target)
    models = fitted((frame.gather_every(n_shards, i) for i in range(n_shards)), target)
    default, imsl = (distances(oddsmith.merge(models, m), pooled) for m in ("corrected", "hessian"))
    assert np.median(default) <= np.median(imsl) + 0.05
    assert default.max() <= imsl.max() + 0.05


@needs_shared
def test_a_state_whose_estimate_rests_on_one_far_out_row(adult, tmp_path):
    """Of Adult's first 32,561 rows, those with only preschool have no event, and one has a huge
    capital gain. Firth's estimate for them is near -12."""
    frame, pooled = adult
    first, second = fitted([frame[:32_561], frame[32_561:]], "income")
    with pytest.warns(oddsmith.OddsmithWarning, match="Only one or two rows"):
        first.save(tmp_path / "first.json")
    assert first.coefficients[0, first.terms.index("education=Preschool")] < -8
    merged = oddsmith.merge([tmp_path / "first.json", second])
    for model in (merged, oddsmith.update(first, frame[32_561:])):
        assert distances(model, pooled).max() < 0.5


def test_slopes_shrink_less_than_under_imsls_formula():
    random = np.random.default_rng(0)
    x = random.normal(size=(10_000, 5))
    y = draw_labels(random, x @ [1, -1, 0.5, -0.5, 0.25] - 1)
    models = [oddsmith.fit(x[i::50], y[i::50]) for i in range(50)]
    pooled = PlainFit(np.column_stack([np.ones(len(x)), x]), one_hot(y))
    default, imsl = (distances(oddsmith.merge(models, m), pooled) for m in ("corrected", "hessian"))
    assert np.median(default) < np.median(imsl) / 2
