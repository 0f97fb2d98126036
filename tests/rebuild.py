"""Predictions from a CONTENT rowset alone, as Microsoft documents them. Nothing here comes from
the package."""

import math
import re

import numpy as np
from scipy.special import expit, softmax

MISSING, EXISTING, CONTINUOUS, DISCRETE, DISCRETIZED, COEFFICIENT = 1, 2, 3, 4, 5, 7


def nodes_of(content, kind):
    return content.filter(NODE_TYPE=kind).to_dicts()


def value_in(case, attribute):
    """A case is a dict. A nested table in it is a list of keys, or of dicts with `item`."""
    if attribute in case or not (nested := re.fullmatch(r"(\w+)\((.*)\)(?:\.(\w+))?", attribute)):
        return case.get(attribute)
    table, key, column = nested.groups()
    for row in case.get(table) or ():
        if str(row["item"] if isinstance(row, dict) else row) == key:
            return row[column] if column else True
    return None


def has_state(value, row):
    if value is None or row["VALUETYPE"] in (MISSING, EXISTING):
        return row["VALUETYPE"] == (MISSING if value is None else EXISTING)
    text = row["ATTRIBUTE_VALUE"]
    if row["VALUETYPE"] != DISCRETIZED:
        return str(value).removesuffix(".0") == text
    if text.startswith("< "):
        return value < float(text[2:])
    low, _, high = text.removeprefix(">= ").partition(" - ")
    return float(low) <= value < float(high or "inf")


def z_score(value, neuron, statistics):
    missing, *states = statistics
    if states[0]["VALUETYPE"] == CONTINUOUS:
        mean, deviation = float(states[0]["ATTRIBUTE_VALUE"]), math.sqrt(states[0]["VARIANCE"])
        if neuron["VALUETYPE"] == CONTINUOUS:
            if not deviation or (value is None and not missing["SUPPORT"]):
                return 0.0
            return -mean / deviation if value is None else (value - mean) / deviation
    elif not any(has_state(value, row) for row in states):
        if not missing["SUPPORT"]:
            return 0.0
        value = None
    label = neuron["ATTRIBUTE_VALUE"], neuron["VALUETYPE"]
    (p,) = (r["PROBABILITY"] for r in statistics if (r["ATTRIBUTE_VALUE"], r["VALUETYPE"]) == label)
    return (has_state(value, neuron) - p) / math.sqrt(p * (1 - p)) if p < 1 else 0.0


def rebuilt(content, cases):
    """By target: (cases, output nodes) of probabilities, or the estimates of a number."""
    statistics = {}
    for row in nodes_of(content, 24)[0]["NODE_DISTRIBUTION"]:
        statistics.setdefault(row["ATTRIBUTE_NAME"], []).append(row)
    z = {"": np.ones(len(cases))}
    for node in nodes_of(content, 21):
        name, (neuron,) = node["ATTRIBUTE_NAME"], node["NODE_DISTRIBUTION"]
        scores = [z_score(value_in(case, name), neuron, statistics[name]) for case in cases]
        z[node["NODE_UNIQUE_NAME"]] = np.array(scores)
    sums = {}
    for node in nodes_of(content, 23):
        weights = [row for row in node["NODE_DISTRIBUTION"] if row["VALUETYPE"] == COEFFICIENT]
        total = sum(float(row["ATTRIBUTE_VALUE"]) * z[row["ATTRIBUTE_NAME"]] for row in weights)
        sums.setdefault(node["ATTRIBUTE_NAME"], []).append(total)
    results = {}
    for name, own in sums.items():
        first = statistics[name][1]
        if first["VALUETYPE"] == CONTINUOUS:
            results[name] = float(first["ATTRIBUTE_VALUE"]) + math.sqrt(first["VARIANCE"]) * own[0]
        else:
            results[name] = (expit(own) if len(own) == 2 else softmax(own, axis=0)).T
    return results
