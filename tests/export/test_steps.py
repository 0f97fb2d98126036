"""The steps mean what their docstrings say: this follows them, from the JSON alone."""

import datetime as dt
import json
import math
import re
import string

import msgspec
import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import softmax
from support import customers, orders, with_lists

import oddsmith
from oddsmith import DataError, Nested
from oddsmith.steps import Steps, steps_of

LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def cleaned(cell):
    if isinstance(cell, dt.date):
        moment = dt.datetime.fromisoformat(cell.isoformat())
        return (moment - dt.datetime(1970, 1, 1)) / dt.timedelta(1)
    if isinstance(cell, bool):
        return str(cell).lower()
    return None if cell != cell else cell


def code_of(step, cell):
    if step["step"] == "number":
        return int(cell is None)
    if isinstance(cell, str) and step.get("trim", True):
        cell = cell.strip() or None
    if cell is None:
        return step["null"]
    if step["step"] == "presence":
        return step["filled"]
    if step["step"] == "values":
        return step["values"].index(cell) if cell in step["values"] else step["unseen"]
    folded = cell.translate(LOWER) if isinstance(cell, str) else cell
    if step["step"] == "ranges":
        return step["codes"][sum(cut <= folded for cut in step["cuts"])]
    whole = re.fullmatch(r"(.*)\.0+", cell)
    for table, key in [("exact", cell), ("folded", folded), ("whole", whole and whole[1])]:
        if key in dict(step[table]):
            return dict(step[table])[key]
    return step["unseen"]


def nested_effects(table, lines):
    for line in lines or []:
        key = code_of(table["keys"], line[table["keys"]["name"]])
        for entry in (entry for entry in table["entries"] if entry["key"] == key):
            if entry["value"] is None:
                yield entry["weights"]
                continue
            step = table["values"][entry["value"]]
            cell = line[step["name"]]
            if step["step"] != "number":
                yield dict(entry["states"]).get(code_of(step, cell), 0)
            elif cell is not None:
                yield entry["weights"] + np.multiply(entry["slope"], cell - entry["origin"])


def followed(steps, row):
    inputs, scores = steps["inputs"], np.array(steps["intercept"])
    cells = [cleaned(row[step["name"]]) for step in inputs]
    for term in steps["terms"]:
        cell = 0
        for i in term["by"]:
            cell = cell * len(inputs[i].get("labels", "01")) + code_of(inputs[i], cells[i])
        values = [
            (inputs[i]["fill"] if cells[i] is None else cells[i]) - inputs[i]["origin"]
            for i in term["times"]
        ]
        scores += np.multiply(term["weights"][cell], math.prod(values))
    for table in steps["nested"]:
        for effect in nested_effects(table, row[table["name"]]):
            scores += effect
    scores += 0 if steps["offset"] is None else row[steps["offset"]]
    if steps["target"]["step"] == "quantity":
        return scores
    return softmax(np.insert(scores, steps["target"]["reference"], 0))


def by_hand(model, rows, column=None):
    steps = json.loads(msgspec.json.encode(steps_of(model, column)))
    return [followed(steps, row) for row in rows.iter_rows(named=True)]


def test_the_steps_give_the_models_scores(case):
    case.check(by_hand(*case))


def test_they_come_back_from_json(cases):
    steps = steps_of(cases("everything 0").model)
    assert msgspec.json.decode(msgspec.json.encode(steps), type=Steps) == steps


@pytest.mark.parametrize("values", [[], ["qty", "size"]])
def test_nested_tables(values):
    frame = with_lists(*orders(), "qty", "size").drop("order")
    model = oddsmith.fit(frame, "y", columns={"items": Nested(key="item", values=values)})
    np.testing.assert_allclose(by_hand(model, frame), model.predict_proba(frame), atol=1e-12)


def test_a_key_of_a_nested_table_as_the_target():
    frame = with_lists(*orders(), "qty").drop("order")
    mining = oddsmith.mine(frame, "items", columns={"items": Nested(key="item")})
    expected = mining["items(p1)"].predict_proba(frame)
    np.testing.assert_allclose(by_hand(mining, frame, "items(p1)"), expected, atol=1e-12)


def test_a_sparse_matrix():
    matrix = sparse.random_array((400, 30), density=0.1, rng=0, format="csr")
    model = oddsmith.fit(matrix, np.arange(400) % 2, penalty=oddsmith.Penalty(0.01, l1_ratio=1))
    frame = pl.DataFrame(matrix.toarray(), schema=[f"x{i}" for i in range(30)])
    np.testing.assert_allclose(by_hand(model, frame), model.predict_proba(matrix), atol=1e-12)


def test_columns_without_an_effect_are_not_read(cases):
    assert "region" not in [step.name for step in steps_of(cases("lasso").model).inputs]
    assert "size" not in [step.name for step in steps_of(cases("mined size").model, "size").inputs]


def test_an_offset_from_an_array_gets_a_name_of_its_own():
    frame = customers().rename({"age": "offset"})
    assert steps_of(oddsmith.fit(frame, "y", offset=np.arange(600) / 600)).offset == "offset_"


def test_the_target_must_be_clear(cases):
    with pytest.raises(DataError, match="Name one with `column=`, or --column"):
        steps_of(cases("mined size").model)
    with pytest.raises(DataError, match="predicts 'y', not 'age'"):
        steps_of(cases("lasso").model, "age")
    with pytest.raises(DataError, match=r"oddsmith\.load"):
        steps_of("model.json")
