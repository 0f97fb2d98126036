"""Recognising rows that a model has already."""

import json
import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NumberInput
from oddsmith.merging.rows import NewRows
from oddsmith.merging.shards import Fitted, hashed
from oddsmith.native import Floats
from oddsmith.solver.blocks import Block
from oddsmith.solver.design import Design
from oddsmith.solver.likelihood import derivatives

#: A table that other rows would match more often than this is never taken for a repeat.
_CHANCE = 1e-9


class _Signature(Struct, frozen=True):
    #: Over the rows, of a number that depends on each one's inputs and outcome together.
    total: float
    #: Roughly, the log of the chance that another draw has each distinct row as often.
    log_chance: float

    def __add__(self, other: _Signature) -> _Signature:
        return _Signature(self.total + other.total, min(self.log_chance, other.log_chance))


def _signature(
    weights: Floats, are_counts: bool, commonest: int, blocks: Iterable[Block]
) -> _Signature:
    columns: list[tuple[Any, Any, Any]] = [(np.empty(0), np.empty(0), np.empty(0))]
    for block in blocks:
        offset = 0.0 if block.offset is None else block.offset
        columns.append((block.times(weights) + block.labels + offset, block.amounts, block.labels))
    marks, amounts, labels = map(np.concatenate, zip(*columns, strict=True))
    # The inputs may be the same in every batch by design, so only the rarer outcomes are left to
    # chance. Each distinct row with one is about a Poisson count.
    rare = labels != commonest
    kinds = np.unique(marks[rare].round(9), return_inverse=True)[1]
    counts = np.bincount(kinds, amounts[rare] if are_counts else None)
    log_chance = -0.5 * np.log(2 * np.pi * counts.clip(1)).sum()
    return _Signature(float(amounts @ np.sin(marks)), float(log_chance))


def fingerprint_of(new: NewRows) -> str | None:
    """It depends on neither the model nor the order of the rows. None for rows so few or so much
    alike that others could match them."""
    description = new.shard.description
    inputs = tuple(sorted(description.inputs, key=lambda own: own.name))
    # A sparse matrix's empty columns would be dense here.
    varied = tuple(own for own in inputs if not isinstance(own, NumberInput) or own.scale)
    encoding = Encoding(replace(description, inputs=varied, interactions=()))
    scales = encoding.scales()
    weights = np.sin(np.arange(len(scales)) ** 1.5) / np.where(scales > 0, scales, 1)
    design = new.design(encoding)
    commonest = int(design.class_totals.argmax())
    found = design.sum(partial(_signature, weights, new.are_counts, commonest))
    if found.log_chance > math.log(_CHANCE):
        return None
    content = msgspec.json.encode([inputs, description.constants, new.shard.cases, found.total])
    return hashed(json.loads(content, parse_float=lambda text: f"{float(text):.8g}"))


def how_held(old: Fitted, new: NewRows, united: Design, fingerprint: str) -> str | None:
    if fingerprint in old.parts():
        return "The same rows were added before"
    return "These are the rows that the model was fitted to" if _are_own(old, new, united) else None


def _are_own(old: Fitted, new: NewRows, united: Design) -> bool:
    """Whether they have the counts, the likelihood and the score that the fit left."""
    model = old.model
    if (new.n_rows, united.layout.n_slots) != (model.n_rows, model.encoding.layout.n_slots):
        return False
    if not np.allclose(united.class_totals, model.estimate.class_totals, rtol=1e-9, atol=0):
        return False
    weights = np.zeros(old.matrices.score.shape)
    weights[:, model.estimate.active] = model.estimate.weights
    sums = derivatives(new.design(model.encoding), weights, False)
    gaps = (sums.gradient + old.matrices.score).ravel()
    has_score = (gaps**2 <= 1e-6 * old.matrices.information.diagonal() + 1e-12).all()
    return bool(has_score) and math.isclose(-sums.loss, model.log_likelihood, rel_tol=1e-8)
