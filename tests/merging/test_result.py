"""A merged model is a model like any other, in Python and on the command line."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import customers, plain_fit_of

import oddsmith
from oddsmith.cli import main
from oddsmith.merging.evidence import Summary
from oddsmith.merging.shards import opened

FRAME = customers(3000, 4, 3, nulls=True)
SHARDS = list(FRAME.iter_slices(1000))
MODELS = [oddsmith.fit(shard, "y") for shard in SHARDS]
MERGED = oddsmith.merge(MODELS)


def test_matrices_and_intervals_are_close_to_the_pooled_ones():
    expected = plain_fit_of(MERGED, FRAME)
    for name in ("hessian", "covariance"):
        own, wanted = getattr(MERGED, name), getattr(expected, name)
        roots = np.sqrt(np.abs(wanted.diagonal()))
        assert np.abs((own - wanted) / roots / roots[:, None]).max() < 0.02
    limits = oddsmith.fit(FRAME, "y").predict_interval(FRAME[:50])
    np.testing.assert_allclose(MERGED.predict_interval(FRAME[:50]), limits, atol=0.01)
    assert ", approximate" in str(MERGED)
    assert MERGED.log_likelihood < sum(model.log_likelihood for model in MODELS) - 5


@pytest.mark.parametrize("penalty", [None, oddsmith.Penalty(0.01)])
def test_it_is_saved_and_combined_again_bit_for_bit(tmp_path, penalty):
    trial = pl.when(pl.col("y") == 0, pl.col("age") > 60).then(pl.lit("trial")).otherwise("plan")
    models = [oddsmith.fit(shard.with_columns(plan=trial), "y") for shard in SHARDS[:2]]
    merged = oddsmith.merge(models, penalty=penalty)
    merged.save(tmp_path / "merged.json")
    assert json.loads((tmp_path / "merged.json").read_text())["version"] == 3
    for copy in (oddsmith.load(tmp_path / "merged.json"), pickle.loads(pickle.dumps(merged))):
        assert str(copy) == str(merged)
        np.testing.assert_array_equal(copy.predict_proba(FRAME), merged.predict_proba(FRAME))
        for again in (
            lambda m: oddsmith.merge([m, MODELS[2]]),
            lambda m: oddsmith.update(m, SHARDS[2]),
        ):
            np.testing.assert_array_equal(again(copy).coefficients, again(merged).coefficients)


def test_files_of_earlier_versions_can_be_combined():
    """The file was fitted to `customers(300, 0, 3, nulls=True)`."""
    path, old = (
        Path(__file__).parents[1] / "model/stored/version-1.json",
        customers(300, 0, 3, True),
    )
    updated = oddsmith.update(path, old[:30])
    expected = plain_fit_of(updated, pl.concat([old, old[:30]]))
    assert (
        np.abs((updated.coefficients - expected.coefficients) / expected.standard_errors).max()
        < 0.05
    )


def test_only_states_that_are_still_thin_are_named():
    shards = [shard.clone() for shard in SHARDS]
    for shard in shards:
        shard[0, "plan"] = "royal"
    shards[1][1, "region"], shards[2][1, "age"] = "moon", None
    models = [oddsmith.fit(shard, "y") for shard in shards]
    updated = oddsmith.update(models[0], pl.concat(shards[1:]))
    for model in (oddsmith.merge(models), updated):
        assert model.matrices.thin_states == ["age=(missing)", "region=moon"]


def test_a_summarys_derivatives_are_those_of_its_loss():
    random, model = np.random.default_rng(0), oddsmith.fit(FRAME[:150], "y")
    summary = Summary(opened(model, ""), np.eye(model.encoding.layout.n_slots), [0, 1, 2])
    move, direction = (
        random.normal(0, 0.2, (2, *summary.own.weights.shape)) / model.encoding.scales()
    )
    below, at, above = (
        summary.at(summary.own.weights + move + h * direction, 1) for h in (-1e-5, 0, 1e-5)
    )
    assert (above.loss - below.loss) / 2e-5 == pytest.approx(np.vdot(at.gradient, direction))
    change = (above.gradient - below.gradient).ravel() / 2e-5
    np.testing.assert_allclose(at.information @ direction.ravel(), change, rtol=1e-5, atol=1e-7)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, (shard, model) in enumerate(zip(SHARDS, MODELS, strict=True)):
        shard.write_csv(f"{number}.csv")
        model.save(f"part{number}.json")
    return tmp_path


@pytest.mark.usefixtures("folder")
def test_the_merge_command(capfd):
    main(["merge", "part2.json", "part0.json", "part1.json", "-o", "all.json"])
    assert capfd.readouterr().out == f"{MERGED}\n" == f"{oddsmith.load('all.json')}\n"
    assert str(oddsmith.merge("part*.json")) == str(MERGED)
    main(["merge", "part*.json", "--method", "hessian"])
    assert capfd.readouterr().out == f"{oddsmith.merge(MODELS, 'hessian')}\n"


def test_the_update_command_can_replace_its_model_and_nothing_else(folder):
    before = (folder / "part0.json").read_bytes()
    SHARDS[1].drop("age").write_csv("short.csv")
    for line, message in (
        ("short.csv -o part0.json", "no column 'age'"),
        ("1.csv -o 1.csv", "is an input of this command"),
        ("1.csv -o part0.json --scoring-only", "is an input of this command"),
    ):
        with pytest.raises(SystemExit, match=message):
            main(["update", "part0.json", *line.split()])
    assert (folder / "part0.json").read_bytes() == before
    main(["update", "part0.json", "1.csv", "2.csv", "-o", "part0.json"])
    expected = oddsmith.update(MODELS[0], FRAME[1000:])
    np.testing.assert_allclose(oddsmith.load("part0.json").coefficients, expected.coefficients)
