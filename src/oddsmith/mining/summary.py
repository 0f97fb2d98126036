"""What a mining model prints."""

import math

import numpy as np

from oddsmith.encoding.inputs import NumberInput, Scalar
from oddsmith.mining.attributes import Attribute, count_of
from oddsmith.mining.network import Network
from oddsmith.mining.neurons import by_output, neurons_of
from oddsmith.model.summary import Summary, printable
from oddsmith.notes import counted, listing, names, quoted

_MOST_ROWS, _MOST_DESCRIBED, _STRONGEST = 40, 40, 6
_HEADINGS = ["Target", "Content", "Ridge", "Loss, fitted", "Loss, holdout", "No inputs"]
_LEGEND = (
    "The loss is the mean log loss, or the root mean square error of a continuous target. The "
    "last column is what the holdout's would be with no inputs, or the fitted cases' if there is "
    "no holdout."
)


def summarise(network: Network) -> Summary:
    mined = network.mined
    unused = mined.n_cases - mined.n_fitted - mined.n_held_out
    offered = count_of(column for column in mined.columns if column.name in mined.offered)
    cases = f"{mined.n_fitted:,} fitted, {mined.n_held_out:,} held out, {unused:,} unused"
    inputs = _kept(count_of(mined.description.inputs), offered)
    facts = [
        ("Cases", f"{mined.n_cases:,}: {cases}"),
        ("Inputs", f"{inputs}, from {names(network.encoding.by_name, 15)}"),
        ("Targets", _kept(len(mined.fits), count_of(network.predictable.values()))),
        ("Parameters", str(mined.parameters)),
    ]
    facts += [
        (title, printable(text))
        for title, text in (("Key", mined.key), ("Filter", mined.filter))
        if text
    ]

    targets = network.kept_targets
    rows = [_HEADINGS, *(_cells(network, target) for target in targets[:_MOST_ROWS])]
    legend = _LEGEND
    if len(targets) > _MOST_ROWS:
        legend += f" {counted(len(targets) - _MOST_ROWS, 'more target')} are not shown."
    scalars = [target for target in targets if target.item is None][:_MOST_DESCRIBED]
    measures = [
        (f"Strongest for {printable(target.name)[:30]}", strongest)
        for target in scalars
        if (strongest := _strongest(network, target))
    ]
    title = f"Mining model {quoted(mined.name)}"
    return Summary(title, facts, [("Targets", rows)], legend, measures, list(map(str, mined.notes)))


def _kept(kept: int, whole: int) -> str:
    if kept == whole:
        return counted(whole, "attribute")
    return f"{kept:,} of {counted(whole, 'attribute')} (feature selection dropped {whole - kept:,})"


def _content_type(column: Scalar) -> str:
    if isinstance(column, NumberInput):
        return "continuous"
    if column.kind == "existence":
        return "existence"
    return counted(column.n_present, "bucket" if column.buckets else "state")


def _cells(network: Network, target: Attribute) -> list[str]:
    (fit, _), column = network.fit_of(target), target.scalar
    held, baseline = fit.holdout_losses or (None, fit.losses[1])
    losses = [
        ""
        if loss is None
        else f"{math.sqrt(loss):.5g}"
        if isinstance(column, NumberInput)
        else f"{loss:.4f}"
        for loss in (fit.losses[0], held, baseline)
    ]
    ridge = "" if fit.strength is None else f"{fit.strength:.2g}"
    return [printable(target.name), _content_type(column), ridge, *losses]


def _strongest(network: Network, target: Attribute) -> str:
    weights = by_output(target.scalar, network.fit_of(target)[1])
    sizes = {}
    for layer in neurons_of(network.encoding, weights):
        column, coefficients = layer.column, layer.coefficients
        if isinstance(column, NumberInput):
            variances = coefficients[:, 0] ** 2
        else:  # How much the attribute's effect varies over the cases.
            shares = np.array(column.shares)
            effects = coefficients / np.sqrt(np.maximum(shares * (1 - shares), 1e-300))
            variances = effects**2 @ shares - (effects @ shares) ** 2
        sizes[column.name] = float(variances.sum())
    best = sorted((name for name in sizes if sizes[name] > 0), key=lambda name: -sizes[name])
    return listing(map(quoted, best[:_STRONGEST]))
