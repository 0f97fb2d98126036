"""Each parameter, flag and usage changes the model as documented."""

import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from rebuild import nodes_of
from scipy import sparse
from scipy.special import gammaln
from support import customers, draw_labels, needs_shared, notes_of, orders, shared_case, with_lists

import oddsmith
from oddsmith import Continuous, DataError, Discrete, Nested, Parameters
from oddsmith.mining import training

ROW = pl.int_range(pl.len())
FRAME = customers(1000, nulls=True)


def mine(frame=FRAME, predict="y", columns=None, name=None, **parameters):
    return oddsmith.mine(frame, predict, columns=columns, name=name, parameters=parameters)


def weights(mining):
    return mining["y"].coefficients.ravel().tolist()


def noisy(rows, planted, noise, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, planted + noise))
    y = draw_labels(random, 0.6 * values[:, :: 1 + noise // planted].sum(axis=1))
    return pl.DataFrame(values, [f"x{i}" for i in range(planted + noise)]).with_columns(y=y)


def log_loss(mining, frame):
    return -np.log(mining["y"].predict_proba(frame)[np.arange(frame.height), frame["y"]]).mean()


def test_the_defaults_are_microsofts():
    assert str(Parameters()) == (
        "HOLDOUT_PERCENTAGE=30, HOLDOUT_SEED=0, MAXIMUM_INPUT_ATTRIBUTES=255, "
        "MAXIMUM_OUTPUT_ATTRIBUTES=255, MAXIMUM_STATES=100, SAMPLE_SIZE=10000"
    )


@pytest.mark.parametrize(
    ("parameters", "counts"),
    [
        ({}, (700, 300, 0)),
        ({"HOLDOUT_PERCENTAGE": 12.5}, (875, 125, 0)),
        ({"holdout_percentage": 0}, (1000, 0, 0)),
        ({"holdout_percentage": 99.9}, (1, 999, 0)),
        ({"sample_size": 200}, (200, 300, 500)),
        ({"sample_size": 900}, (700, 300, 0)),
    ],
    ids=str,
)
def test_how_the_cases_are_shared_out(parameters, counts):
    mining = mine(**parameters)
    assert (mining.n_fitted, mining.n_held_out, mining.n_unused) == counts
    assert mining["y"].estimate.class_totals.sum() == counts[0]
    assert "{:,} fitted, {:,} held out, {:,} unused".format(*counts) in str(mining)


def test_the_sample_size_is_a_cap_only_when_it_is_set():
    frame = customers(150_000).sort("y")
    capped, whole = mine(frame), mine(frame, sample_size=0)
    assert (capped.n_fitted, whole.n_fitted) == (10_000, 105_000)
    assert "95,000 cases" in notes_of(capped, "sample")
    # The sample comes from all over a sorted table.
    assert capped["y"].estimate.class_totals[1] / 10_000 == pytest.approx(
        frame["y"].mean(), abs=0.02
    )
    assert whole.holdout_loss["y"] < capped.holdout_loss["y"] + 1e-5


def test_the_holdout_and_the_fitted_cases_make_up_the_table():
    mining = mine()
    total = 300 * mining.holdout_loss["y"] - mining["y"].log_likelihood
    assert total == pytest.approx(1000 * log_loss(mining, FRAME), rel=1e-12)


def test_the_seed_comes_from_the_name_unless_it_is_set():
    assert weights(mine(name="a")) == weights(mine(name="A")) != weights(mine(name="b"))
    seeded = weights(mine(name="a", holdout_seed=1))
    assert (
        seeded
        == weights(mine(name="b", holdout_seed=1))
        != weights(mine(name="a", holdout_seed=-1))
    )


def test_the_seed_is_the_same_in_every_process(tmp_path, monkeypatch):
    FRAME.write_parquet(path := tmp_path / "cases.parquet")
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    code = f"import oddsmith; print(oddsmith.mine({str(path)!r}, 'y', name='n').holdout_loss['y'])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert float(printed) == mine(name="n").holdout_loss["y"]


@pytest.mark.parametrize("predict", ["y", "items"])
def test_threads_change_no_bit(predict, monkeypatch):
    """The lines are many enough, and so are the keys as targets, for the threads to share."""
    cases, lines = orders(90_000, keys=12)
    lines = lines if predict == "y" else lines.sample(fraction=1, shuffle=True, seed=0)
    columns, results = {"items": Nested(lines, "item", "order", "qty")}, []
    for threads in "127":
        monkeypatch.setenv("ODDSMITH_THREADS", threads)
        results.append(pickle.dumps(mine(cases, predict, columns, maximum_input_attributes=9)))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("seed", range(3))
def test_on_wide_noisy_data_the_holdout_rule_beats_running_to_convergence(seed):
    frame = noisy(5600, 5, 195, seed)
    train, test = frame[:600], frame[600:]
    stopped, converged = mine(train), mine(train, holdout_percentage=0)
    assert converged["y"].penalty.strength == pytest.approx(1e-6)
    assert stopped["y"].penalty.strength > 0.01
    assert log_loss(stopped, test) < log_loss(converged, test) - 0.3


def test_the_walk_stops_at_the_first_rise(monkeypatch):
    frame = noisy(600, 5, 95)
    strengths, mining = training.STRENGTHS, mine(frame)
    stop = strengths.index(mining["y"].penalty.strength)
    losses = []
    for strength in strengths[: stop + 2]:
        monkeypatch.setattr(training, "STRENGTHS", [strength])
        losses.append(mine(frame).holdout_loss["y"])
    assert np.sign(np.diff(losses)).tolist() == [-1] * stop + [1]
    assert losses[stop] == pytest.approx(mining.holdout_loss["y"], rel=1e-6)


def test_a_chance_rise_under_strong_ridge_does_not_end_the_walk():
    """Only the difference of two close columns tells anything, and strong ridge hides it."""
    random = np.random.default_rng(0)
    a, gap = random.normal(size=(2, 14_000))
    frame = pl.DataFrame({"a": a, "b": a + 0.03 * gap, "y": draw_labels(random, 3 * gap)})
    assert max(mine(frame, holdout_seed=seed).holdout_loss["y"] for seed in range(1, 31)) < 0.4


def test_dropping_the_commonest_keys_is_remarked_on():
    lists = [[0] * (row % 2) + [1 + row % 30] for row in range(600)]
    frame = pl.DataFrame({"x": np.arange(600) % 7, "items": lists})
    mining = mine(frame, "items", maximum_output_attributes=5)
    assert "commonest keys, such as 'items(0)'" in notes_of(mining, "selection")


@pytest.mark.parametrize("classes", [2, 3])
def test_without_a_holdout_it_is_the_ridge_fit(classes):
    frame = customers(800, classes=classes, nulls=True)
    mined = mine(frame, holdout_percentage=0)["y"]
    fitted = oddsmith.fit(frame, "y", penalty=oddsmith.Penalty(1e-6))
    assert mined.terms == fitted.terms
    assert np.abs((mined.coefficients - fitted.coefficients) / fitted.standard_errors).max() < 1e-4


def test_a_small_holdout_is_remarked_on():
    assert "too small" in notes_of(mine(FRAME[:100]), "holdout")
    assert not notes_of(mine(), "holdout")
    assert not notes_of(mine(FRAME[:100], holdout_percentage=0), "holdout")


def test_selection_keeps_the_planted_columns_among_2000_of_noise():
    frame, planted = noisy(3000, 10, 2000), {f"x{i}" for i in range(0, 2010, 201)}
    mining = mine(frame)
    assert (len(mining.inputs), len(mining.dropped_inputs)) == (255, 1755)
    assert planted < set(mining.inputs)
    assert "feature selection dropped 1,755" in str(mining)
    assert repr(mining.dropped_inputs[0]) in notes_of(mining, "selection")
    assert set(mine(frame, maximum_input_attributes=10).inputs) == planted
    assert len(mine(frame, maximum_input_attributes=0).inputs) == 2010


def bdeu_gain(states, classes):
    def score(states):
        q, r, cells = (
            len(set(states)),
            len(set(classes)),
            Counter(zip(states, classes, strict=True)),
        )
        a = 1 / (q * r)
        by_state = sum(gammaln(r * a) - gammaln(r * a + n) for n in Counter(states).values())
        return by_state + sum(gammaln(a + n) - gammaln(a) for n in cells.values())

    return score(states) - score([0] * len(states))


def five_buckets(values):
    ordered = sorted(value for value in values if value is not None)
    cuts = [ordered[j * len(ordered) // 5] for j in range(1, 5)]
    return [v if v is None else (v > ordered[0]) * sum(v >= cut for cut in cuts) for v in values]


@pytest.mark.parametrize("values", [(), ["qty", "size"]], ids=str)
def test_inputs_are_ranked_by_their_best_bdeu_gain(values):
    cases, lines = orders(1000)
    frame = (
        FRAME.rename({"y": "z", "region": "area"})
        .hstack(cases)
        .with_columns(flag=(ROW % 11 == 0) * pl.col("y"))
    )
    attributes = {name: frame[name].to_list() for name in ("plan", "area", "region")}
    attributes |= {name: five_buckets(frame[name].to_list()) for name in ("age", "income", "flag")}
    for (key,), own in lines.group_by("item"):
        wide = cases.join(own, on="order", how="left", maintain_order="left")
        if values:
            attributes[f"items({key}).qty"] = five_buckets(wide["qty"].to_list())
        attributes[f"items({key})" + ".size" * bool(values)] = wide[
            "size" if values else "item"
        ].to_list()
    gains = {
        n: max(bdeu_gain(own, frame[t].to_list()) for t in "yz") for n, own in attributes.items()
    }
    ranked = sorted(gains, key=gains.get, reverse=True)
    columns = {"items": Nested(lines, key="item", on="order", values=values)}
    for count in range(1, len(ranked)):
        parameters = Parameters(0, maximum_input_attributes=count)
        mining = oddsmith.mine(
            frame, predict_only=["y", "z"], columns=columns, parameters=parameters
        )
        assert set(mining.inputs) == set(ranked[:count])


def test_selection_among_the_columns_of_a_sparse_matrix():
    random = np.random.default_rng(0)
    dense = random.integers(1, 4, (3000, 300)) * (random.random((3000, 300)) < 0.05)
    dense[:, 0] = draw_labels(random, dense[:, 7] - dense[:, 250])
    assert mine(sparse.csr_array(dense), "x0", maximum_input_attributes=2).inputs == ("x7", "x250")


def test_a_target_earns_no_place_by_predicting_itself():
    frame = FRAME.select("y", "age", noise=ROW % 7 == 0)
    assert "noise" not in mine(frame, ["y", "noise"], maximum_input_attributes=1).inputs


def test_targets_are_ranked_by_interestingness_and_the_rest_predicted_from_their_statistics():
    # The entropies are 0.06, 0.33, 0.5, 0.69 and 1.61 (five buckets), and their mean is 0.64.
    frame = FRAME.select(
        "age",
        a=ROW % 100 == 0,
        b=ROW % 10 == 0,
        c=pl.col("age") > pl.col("age").quantile(0.8),
        d=ROW % 2,
        e=pl.col("age") * 2,
    )
    parameters = Parameters(maximum_output_attributes=2)
    mining = oddsmith.mine(frame, predict_only=list("abcde"), parameters=parameters)
    assert (mining.targets, mining.dropped_targets) == (("c", "d"), ("a", "b", "e"))
    assert {node["ATTRIBUTE_NAME"] for node in nodes_of(mining.content(), 23)} == {"c", "d"}
    predictions = mining.predict(frame)
    np.testing.assert_allclose(predictions["b_probability"], 0.9)
    np.testing.assert_allclose(predictions["e"], frame["e"].mean())
    assert mining.histogram(frame[0], "e")["variance"][0] == pytest.approx(frame["e"].var(0))
    assert (predictions["c"] == frame["c"]).mean() > 0.95
    assert "'a', 'b' and 'e'" in notes_of(mining, "selection")


def states_of(mining, name):
    nodes = nodes_of(mining.content(), 21) + nodes_of(mining.content(), 23)
    return [n["NODE_DESCRIPTION"].partition("=")[2] for n in nodes if n["ATTRIBUTE_NAME"] == name]


def test_surplus_states_become_missing_with_ties_broken_by_value():
    frame = FRAME.with_columns(
        shop=pl.format("s{}", pl.when(ROW < 200).then(999).otherwise(100 + ROW % 200))
    )
    assert states_of(mine(frame, maximum_states=3), "shop") == ["s100", "s101", "s999", "Missing"]
    assert len(states_of(mine(frame), "shop")) == 101
    assert len(states_of(mine(frame, maximum_states=0), "shop")) == 201
    assert len(states_of(mine(frame, columns={"shop": Discrete(150)}), "shop")) == 151
    assert states_of(mine(frame, "plan", maximum_states=2), "plan")[-1] == "Missing"


def test_maximum_states_holds_for_each_key_of_a_nested_table():
    cases, lines = orders()
    lines = lines.with_columns(size=pl.col("size") + pl.col("item"))
    mining = mine(
        cases, columns={"items": Nested(lines, "item", "order", "size")}, maximum_states=2
    )
    assert [len(states_of(mining, f"items(p{k}).size")) for k in range(8)] == [3] * 8


def test_a_column_of_very_many_states_is_narrowed_and_an_identifier_left_out():
    frame = customers(90_000).with_columns(
        zip=pl.format("z{}", ROW % 25_000), ref=pl.format("r{}", ROW)
    )
    mining = mine(frame)
    assert len(states_of(mining, "zip")) == 101
    assert "'ref'" in notes_of(mining, "identifier")


@pytest.mark.parametrize("spec", [Continuous(existence_only=True), "existence_only"], ids=str)
def test_existence_only_leaves_two_states(spec):
    mining = mine(columns={"income": spec})
    assert states_of(mining, "income") == ["Existing", "Missing"]
    doubled = FRAME.with_columns(pl.col("income") * 2)
    assert mining.predict(doubled).equals(mining.predict(FRAME))
    assert not mine().predict(doubled).equals(mine().predict(FRAME))


def test_an_existence_only_target_is_whether_it_is_filled():
    frame = FRAME.with_columns(income=pl.when(pl.col("age") + ROW % 20 > 55).then("income"))
    predictions = mine(frame, "income", {"income": "existence_only"}).predict(frame)
    assert predictions["income_probability"].mean() == pytest.approx(
        frame["income"].count() / 1000, abs=0.03
    )


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("income", Continuous(not_null=True)),
        ("income", oddsmith.Discretized(not_null=True)),
        ("income", "not_null"),
        ("region", Discrete(not_null=True)),
    ],
    ids=str,
)
def test_not_null_refuses_a_null(name, spec):
    for target in ("y", name):
        with pytest.raises(DataError, match=rf"'{name}' is declared not_null \(NOT NULL\)"):
            mine(predict=target, columns={name: spec})
    assert mine(FRAME.drop_nulls(), columns={name: spec}).targets == ("y",)


def test_predict_is_an_input_to_other_targets_and_predict_only_is_not():
    frame = FRAME.with_columns(twin=pl.col("y") ^ (ROW % 10 == 0).cast(int))
    assert oddsmith.mine(frame, "twin", "y").holdout_loss["y"] < 0.4
    mining = oddsmith.mine(frame, ["twin", "y"])
    assert "`predict_only`" in notes_of(mining, "usage")
    with pytest.warns(oddsmith.OddsmithWarning, match="read as null: 'twin'"):
        mining.predict(frame.drop("twin"))
    both = mining.holdout_loss
    assert 0.2 < min(both.values()) < max(both.values()) < 0.4
    assert oddsmith.mine(frame, "y", "twin").holdout_loss["y"] > 0.5


def test_a_nested_table_is_an_input_to_its_own_keys_only_under_predict():
    frame = with_lists(*orders(2000)).drop("order", "y")
    used, unused = (
        oddsmith.mine(frame, **{usage: "items"}).holdout_loss["items(p1)"]
        for usage in ("predict", "predict_only")
    )
    assert 0.3 < used < unused - 0.15


@needs_shared
@pytest.mark.parametrize("seed", range(1, 21))
def test_a_class_of_one_case_on_either_side_of_the_split(seed):
    folder, case = shared_case("awkward", "class-only-in-holdout")
    mining = oddsmith.mine(
        folder / "data.csv", **case["mine"], parameters=Parameters(holdout_seed=seed)
    )
    probabilities = mining["y"].predict_proba(folder / "data.csv")
    assert probabilities.shape == (120, 3)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert 0 < mining.holdout_loss["y"] < 2
    assert "fraud" in notes_of(mining, "class")
    assert 0.002 < probabilities[:, 0].mean() < 0.02
    assert ("fraud" in notes_of(mining, "unfitted")) == (mining["y"].estimate.class_totals[0] == 0)


def test_with_one_class_among_the_fitted_cases_the_shares_are_predicted():
    frame = FRAME.with_columns(y=ROW == 5)
    found = [
        mining
        for seed in range(1, 12)
        if notes_of(mining := mine(frame, holdout_seed=seed), "marginal")
    ]
    assert found
    np.testing.assert_allclose(found[0].predict(frame)["y_probability"], 0.999)
