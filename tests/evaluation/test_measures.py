"""The measures of classes, against scikit-learn, statsmodels, SciPy and their definitions."""

import json
import math

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from statsmodels.stats.diagnostic_gen import test_chisquare_binning as binned_chi_square
from statsmodels.stats.proportion import proportion_confint
from support import customers

import oddsmith
from oddsmith import DataError
from oddsmith.evaluation.pipeline import evaluation_of
from oddsmith.evaluation.predictions import ClassPredictions, pooled

FRAME, MANY = customers(1000), customers(1200, classes=4)
TRAIN, TEST = FRAME[:600], FRAME[600:]
MODEL, MANY_MODEL = oddsmith.fit(TRAIN, "y"), oddsmith.fit(MANY[:600], "y")
COARSE = oddsmith.fit(TRAIN, "y", inputs=["plan", "region"])
WEIGHTS = np.random.default_rng(0).integers(0, 4, TEST.height)


def of_scores(labels, chances, weights=None, **options):
    both = np.c_[1 - np.array(chances), chances]
    own = ClassPredictions.of((0, 1), labels, probabilities=both, weights=weights)
    return evaluation_of(own, **options)


def scored(model, frame):
    return frame["y"].to_numpy() == model.classes[1], model.predict_proba(frame)[:, 1]


@pytest.mark.parametrize("model", [MODEL, COARSE], ids=["distinct", "tied"])
@pytest.mark.parametrize("weights", [None, WEIGHTS, WEIGHTS * 0.37], ids=["none", "whole", "real"])
def test_two_classes_agree_with_scikit_learn(model, weights):
    result, (y, p) = oddsmith.evaluate(model, TEST, weights=weights), scored(model, TEST)
    own = {"sample_weight": weights}
    false, true, _ = metrics.roc_curve(y, p, drop_intermediate=False, **own)
    expected = {
        "auc": metrics.roc_auc_score(y, p, **own),
        "gini": 2 * metrics.roc_auc_score(y, p, **own) - 1,
        "ks": np.abs(true - false).max(),
        "average_precision": metrics.average_precision_score(y, p, **own),
        "log_loss": metrics.log_loss(y, p, **own),
        "brier": metrics.brier_score_loss(y, p, **own),
        "accuracy": metrics.accuracy_score(y, p > 0.5, **own),
        "precision": metrics.precision_score(y, p > 0.5, **own),
        "recall": metrics.recall_score(y, p > 0.5, **own),
        "specificity": metrics.recall_score(~y, p <= 0.5, **own),
        "f1": metrics.f1_score(y, p > 0.5, **own),
    }
    found = result.measures()
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-10)
    assert {type(value) for value in found.values()} == {float}
    np.testing.assert_allclose(result.roc()[:, 2:], np.c_[false, true], atol=1e-12)
    precision, recall, _ = metrics.precision_recall_curve(y, p, **own)
    np.testing.assert_allclose(result.precision_recall()[:, 2:], np.c_[recall, precision][-2::-1])
    matrix = metrics.confusion_matrix(y, p > 0.3, **own)
    np.testing.assert_allclose(result.classification_matrix(0.3)[:, 1:], matrix.T)
    np.testing.assert_allclose(result.counts(0.3), matrix.ravel()[[3, 1, 0, 2]])
    assert result.at(0.3).accuracy == pytest.approx(metrics.accuracy_score(y, p > 0.3, **own))


@pytest.mark.parametrize("model", [MODEL, COARSE], ids=["distinct", "tied"])
def test_delong_and_ks_by_their_definitions(model):
    result, (y, p) = oddsmith.evaluate(model, TEST, level=0.9), scored(model, TEST)
    wins = (np.sign(p[y][:, None] - p[~y]) + 1) / 2
    error = math.sqrt(sum(wins.mean(axis=a).var(ddof=1) / wins.shape[1 - a] for a in (0, 1)))
    assert result.auc_standard_error == pytest.approx(error)
    assert (result.auc_lower, result.auc_upper) == pytest.approx(
        stats.norm.interval(0.9, wins.mean(), error)
    )
    assert result.ks == pytest.approx(stats.ks_2samp(p[y], p[~y]).statistic)
    at_peak = result.at(result.ks_threshold)
    assert abs(at_peak.recall + at_peak.specificity - 1) == pytest.approx(result.ks)


def test_many_classes_agree_with_scikit_learn():
    frame, weights = MANY[600:], np.random.default_rng(1).random(600)
    result, own = oddsmith.evaluate(MANY_MODEL, frame, weights=weights), {"sample_weight": weights}
    y, p, named = frame["y"].to_numpy(), MANY_MODEL.predict_proba(frame), MANY_MODEL.predict(frame)
    assert result.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr", **own))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, p, **own))
    assert result.brier == pytest.approx(metrics.brier_score_loss(y, p, **own))
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y, named, **own))
    means = metrics.precision_recall_fscore_support(
        y, named, average="macro", zero_division=0, **own
    )
    assert (result.precision, result.recall, result.f1) == pytest.approx(means[:3])
    matrix = metrics.confusion_matrix(y, named, **own)
    np.testing.assert_allclose(result.classification_matrix()[:, 1:], matrix.T)
    for k, label in enumerate(result.classes):
        one, auc = result.for_class(str(label)), metrics.roc_auc_score(y == label, p[:, k], **own)
        assert (one.auc, result.by_class()["auc"][k]) == pytest.approx((auc, auc))
        counts = metrics.confusion_matrix(y == label, p[:, k] > 0.2, **own).ravel()
        np.testing.assert_allclose(one.counts(0.2), counts[[3, 1, 0, 2]])
    assert result.lift()["class"].unique().len() == 4
    for call in (result.hosmer_lemeshow, result.counts, lambda: result.at(0.5)):
        with pytest.raises(DataError, match="positive="):
            call()


@pytest.mark.parametrize(("frame", "df"), [(TRAIN, 8), (TEST, 10)])
def test_hosmer_lemeshow_agrees_with_statsmodels(frame, df):
    result, (y, p) = oddsmith.evaluate(MODEL, frame), scored(MODEL, frame)
    expected = binned_chi_square(np.c_[~y, y] * 1.0, np.c_[1 - p, p], sort_var=p, bins=10, df=df)
    assert result.hosmer_lemeshow() == pytest.approx((expected.statistic, df, expected.pvalue))
    assert result.hosmer_lemeshow(5, fitted=True).df == 3


def test_lift_and_calibration_by_tenths():
    result, (y, p) = oddsmith.evaluate(MODEL, TEST), scored(MODEL, TEST)
    hits, chances = (own[p.argsort()].reshape(10, -1) for own in (y, p))
    calibration, lift = result.calibration(), result.lift()
    np.testing.assert_allclose(calibration["predicted"], chances.mean(axis=1))
    np.testing.assert_allclose(calibration["observed"], hits.mean(axis=1))
    limits = proportion_confint(hits.sum(axis=1), 40, method="wilson")
    np.testing.assert_allclose(calibration["lower", "upper"], np.transpose(limits), atol=1e-12)
    assert result.calibration_error == pytest.approx(np.abs((hits - chances).mean(axis=1)).mean())
    np.testing.assert_allclose(lift["lift"], hits.mean(axis=1)[::-1] / y.mean())
    np.testing.assert_allclose(lift["gain"], hits.sum(axis=1)[::-1].cumsum() / y.sum())
    np.testing.assert_allclose(lift["lowest"], chances[::-1, 0])


def test_microsofts_measures_by_their_definitions():
    result, frame = oddsmith.evaluate(MANY_MODEL, MANY), MANY
    p, y = MANY_MODEL.predict_proba(frame), np.searchsorted(result.classes, frame["y"])
    actual, is_right = p[np.arange(len(y)), y], p.argmax(axis=1) == y
    assert result.log_score == pytest.approx(np.log(actual).mean())
    assert result.log_lift == pytest.approx(np.log(actual * len(y) / np.bincount(y)[y]).mean())
    assert result.rmse == pytest.approx(np.sqrt(((1 - p.max(axis=1)) ** 2).mean()))
    passed = (is_right & (p.max(axis=1) > 0.45)).sum()
    assert result.pass_fail(0.45) == (passed, len(y) - passed)
    assert result.pass_fail().passed == is_right.sum()
    right = np.r_[0, is_right[p.max(axis=1).argsort()[::-1]].cumsum()] / len(y)
    np.testing.assert_allclose(result.correct()["correct"], right)
    assert result.lift_score == pytest.approx(np.trapezoid(right, dx=1 / len(y)) / 0.5)
    one = result.for_class(result.classes[2])
    gains = one.gains()
    areas = [np.trapezoid(gains[name], gains["share"]) for name in ("gain", "ideal")]
    assert one.lift_score == pytest.approx(areas[0] / areas[1])


def test_microsofts_published_lift_is_reproduced():
    """A fold of 500 with 249 actual positives, a log score of -0.61904 and a lift of 0.07410."""
    labels, chance = np.arange(500) < 249, math.exp(-0.619042807138345)
    result = of_scores(labels, np.where(labels, chance, 1 - chance))
    assert result.log_lift == pytest.approx(0.0740963734002671, rel=1e-12)


@pytest.mark.parametrize("model", [MODEL, COARSE], ids=["distinct", "tied"])
def test_the_best_profit_is_that_of_a_search(model):
    result, (y, p) = oddsmith.evaluate(model, TEST), scored(model, TEST)
    profit = result.profit(15, 7, fixed_cost=100, miss_cost=1, population=2000)

    def earned(acts):
        return 2000 * (15 * (acts & y) - 7 * acts - (~acts & y)).mean() - 100

    assert profit.profit == pytest.approx(max(earned(p > t) for t in [0, *p]))
    assert earned(p > profit.threshold) == pytest.approx(profit.profit)
    assert profit.share == pytest.approx((p > profit.threshold).mean())
    assert profit.table(10)["profit"].max() == profit.profit
    hopeless = result.profit(1, 2)
    assert (hopeless.profit, hopeless.threshold, len(hopeless.notes)) == (0, 1, 1)


def flat(result):
    tables = [result.lift(7), result.calibration(), result.roc(), result.gains(20)]
    cells = [own.drop("class").to_numpy().ravel() for own in [*tables, result.by_class()]]
    return np.concatenate([list(result.measures().values()), *cells])


@pytest.mark.parametrize("classes", [2, 3])
def test_weights_are_repeated_rows_in_any_order(classes):
    """With enough numbers that BLAS rounds equal rows differently."""
    random = np.random.default_rng(classes)
    x = random.normal(size=(31, 23))[random.integers(31, size=403)]
    y, weights = random.integers(classes, size=403), random.integers(0, 4, 403)
    model = oddsmith.fit(x, y)
    weighted = oddsmith.evaluate(model, x, target=y, weights=weights)
    assert weighted.roc().height == 32 * (1 if classes == 2 else 3)
    for _ in range(4):
        rows = random.permutation(np.arange(403).repeat(weights))
        repeated = oddsmith.evaluate(model, x[rows], target=y[rows])
        np.testing.assert_allclose(flat(repeated), flat(weighted), rtol=1e-9, atol=1e-12)


def test_a_tie_whose_middle_is_on_an_edge_stays_whole_at_any_scale():
    labels, chances = [0, 1, 0, 1, 1, 0], [0.9, 0.8, 0.5, 0.5, 0.2, 0.1]
    for scale in (1, 0.1, 0.7, 1e-200, 3e7):
        result = of_scores(labels, chances, np.full(6, scale))
        np.testing.assert_allclose(result.lift(2)["cases"], [2 * scale, 4 * scale])
        assert result.auc == pytest.approx(metrics.roc_auc_score(labels, chances))


def test_a_probability_must_exceed_the_threshold():
    result = of_scores([0, 1, 1, 0], [0.3, 0.3, 1.0, 0.0])
    assert result.counts(0.3) == (1, 0, 2, 1)
    assert result.counts(0) == (2, 1, 1, 0)
    assert result.counts(1) == (0, 0, 2, 2)
    assert result.auc == 0.875


def test_extreme_scores_keep_their_loss_and_their_order():
    model = oddsmith.fit(TRAIN, "y", inputs=["age"])
    (constant, slope), (no, yes) = model.coefficients[0], model.classes
    ages = (np.array([2000.0, 1000.0, 50.0, -900.0]) - constant) / slope
    result = oddsmith.evaluate(model, {"age": ages, "y": [yes, no, no, yes]})
    assert result.log_loss == pytest.approx((1000 + 50 + 900) / 4)
    assert result.auc == 0.5
    assert result.roc().height == 5
    sure = oddsmith.evaluate(model, {"age": ages[2:3], "y": [yes]})
    assert sure.log_loss == pytest.approx(math.exp(-50), rel=1e-9, abs=0)
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("label", MODEL.classes)
def test_one_class_gives_what_is_defined_and_says_why_not_the_rest(label):
    frame = TEST.filter(pl.col("y") == label)
    result, (y, p) = oddsmith.evaluate(MODEL, frame), scored(MODEL, frame)
    assert result.log_loss == pytest.approx(metrics.log_loss(y, p, labels=[False, True]))
    assert result.accuracy == pytest.approx(((p > 0.5) == y).mean())
    assert np.isnan([result.auc, result.auc_lower, result.ks, result.average_precision]).all()
    assert "Every case has the class" in str(result)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["auc"] is None
    assert result.roc().null_count().sum_horizontal().item() == result.roc().height
    with pytest.raises(DataError, match="rows that have both"):
        result.chart("roc")


def test_a_class_without_cases_is_left_out_of_the_means():
    frame = MANY.filter(pl.col("y") != MANY_MODEL.classes[0])
    result, p = oddsmith.evaluate(MANY_MODEL, frame), MANY_MODEL.predict_proba(frame)
    aucs = [metrics.roc_auc_score(frame["y"] == result.classes[k], p[:, k]) for k in (1, 2, 3)]
    assert result.auc == pytest.approx(np.mean(aucs))
    assert "leave it out" in str(result.notes[0])


def test_one_score_for_all():
    result = of_scores([0, 1, 1, 0, 0], [0.4] * 5)
    assert (result.auc, result.ks, result.auc_standard_error) == (0.5, 0, 0)
    assert result.lift()["cases"].to_list() == [5]
    assert math.isnan(result.precision)
    assert "precision is undefined" in str(result)


def test_pooled_parts_are_the_whole():
    y, p = scored(MODEL, TEST)
    weights = np.r_[np.ones(100), WEIGHTS[100:]]
    parts = [of_scores(y[:100], p[:100]), of_scores(y[100:], p[100:], weights[100:])]
    whole = evaluation_of(pooled([part.predictions for part in parts]))
    assert whole.measures() == pytest.approx(
        oddsmith.evaluate(MODEL, TEST, weights=weights).measures()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.at(50), "from 0 to 1"),
        (lambda r: r.at(math.nan), "from 0 to 1"),
        (lambda r: r.for_class("maybe"), "not a class"),
        (lambda r: r.lift(0), "`groups`"),
        (lambda r: r.roc(1.5), "`points`"),
        (lambda r: r.profit(10, -3), "`cost`"),
        (lambda r: r.chart("pie"), "Choose among"),
        (lambda r: of_scores([0, 2], [0.5, 0.5]), "row 2"),
        (lambda r: of_scores([0, 1], [0.5, 1.5]), "add up to 1"),
        (lambda r: of_scores([0, 1], [0.5, 0.5], [0, 0]), "no row"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(DataError, match=message):
        call(oddsmith.evaluate(MODEL, TEST))


def test_a_result_is_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        oddsmith.evaluate(MODEL, TEST).log_loss = 0
