"""The model file: versioned JSON, with readable coefficients and packed matrices."""

import math
import os
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Description, Encoding
from oddsmith.encoding.response import Response
from oddsmith.model import envelope
from oddsmith.model.envelope import MODEL, Packed, check_encoding, check_seal, sealed, validating
from oddsmith.model.estimate import Anchor, Estimate, Matrices, Method, Penalty
from oddsmith.notes import Note

VERSION = 3
#: Only a merged model needs the newest version. Others keep one that earlier releases can open.
_UNMERGED_VERSION = 2


class Parts(NamedTuple):
    encoding: Encoding
    response: Response
    estimate: Estimate
    matrices: Matrices | None
    notes: tuple[Note, ...]


class _Term(Struct):
    """One number for each class but the reference."""

    term: str
    slot: int
    estimate: list[float]
    standard_error: list[float | None]


class _Anchor(Struct):
    weights: Packed
    log_likelihood: float
    score: Packed
    information: Packed


class _Matrices(Struct, omit_defaults=True):
    thin_states: list[str]
    covariance: Packed
    information: Packed
    score: Packed
    state_counts: Packed
    aliases: Packed
    anchor: _Anchor | None = None


class _Document(Struct, omit_defaults=True):
    format: str
    version: int
    method: Method
    penalty: Penalty | None
    notes: tuple[Note, ...]
    n_rows: int
    class_totals: list[float]
    log_likelihood: float
    null_log_likelihood: float
    n_parameters: float | None
    coefficients: list[_Term]
    response: Response
    encoding: Description
    active_slots: list[int]
    weights: Packed
    matrices: _Matrices | None
    merged_with_prior: bool = False
    parts: tuple[str, ...] = ()


def write(path: str | os.PathLike[str], parts: Parts) -> None:
    envelope.write(path, encode(parts))


def encode(parts: Parts) -> bytes:
    encoding, response, estimate, matrices, notes = parts
    columns = zip(
        estimate.terms,
        estimate.coefficients.T.tolist(),
        [list(map(_known, errors)) for errors in estimate.standard_errors.T.tolist()],
        strict=True,
    )
    packed = None
    if matrices is not None:
        packed = _Matrices(
            matrices.thin_states,
            Packed.of(matrices.covariance, symmetric=True),
            Packed.of(matrices.information, symmetric=True),
            Packed.of(matrices.score),
            Packed.of(matrices.state_counts),
            Packed.of(matrices.aliases),
        )
        if (anchor := matrices.anchor) is not None:
            packed.anchor = _Anchor(
                Packed.of(anchor.weights),
                anchor.log_likelihood,
                Packed.of(anchor.score),
                Packed.of(anchor.information, symmetric=True),
            )
    document = _Document(
        MODEL,
        VERSION if estimate.method == "merged" else _UNMERGED_VERSION,
        estimate.method,
        estimate.penalty,
        notes,
        estimate.n_rows,
        estimate.class_totals.tolist(),
        estimate.log_likelihood,
        estimate.null_log_likelihood,
        _known(estimate.n_parameters),
        [_Term(encoding.name(slot), slot, value, error) for slot, value, error in columns],
        response,
        encoding.description,
        estimate.active,
        Packed.of(estimate.weights),
        packed,
        estimate.merged_with_prior,
        estimate.parts,
    )
    return sealed(document)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def decode(fields: dict[str, Any], source: str) -> Parts:
    check_seal(fields, source, VERSION)
    with validating(source):
        parts = _parts(msgspec.convert(fields, _Document))
        _check_sizes(parts)
    return parts


def _check_sizes(parts: Parts) -> None:
    encoding, response, estimate, matrices, _ = parts
    check_encoding(encoding)
    layout, modelled = encoding.layout, len(response.classes) - 1
    free = modelled * len(estimate.active)
    agree = (
        0 <= response.target.reference <= modelled
        and all(0 <= slot < layout.n_slots for slot in estimate.active + estimate.terms)
        and estimate.weights.shape == (modelled, len(estimate.active))
        and estimate.coefficients.shape == (modelled, len(estimate.terms))
        and (matrices is None or matrices.covariance.shape == (free, free))
    )
    if matrices is not None:
        by_slot, size = (modelled, layout.n_slots), modelled * layout.n_slots
        own = matrices.anchor or matrices
        agree = (
            agree
            and matrices.score.shape == own.score.shape == by_slot
            and matrices.information.shape == own.information.shape == (size, size)
            and matrices.state_counts.shape == (modelled + 1, layout.n_states)
            and (matrices.anchor is None or matrices.anchor.weights.shape == by_slot)
        )
    if not agree:
        raise ValueError("its parts disagree")


def _anchor(packed: _Anchor) -> Anchor:
    score, information = packed.score.array(), packed.information.array()
    return Anchor(packed.weights.array(), packed.log_likelihood, score, information)


def _parts(document: _Document) -> Parts:
    terms, packed = document.coefficients, document.matrices
    estimate = Estimate(
        method=document.method,
        penalty=document.penalty,
        active=document.active_slots,
        weights=document.weights.array(),
        terms=[term.slot for term in terms],
        coefficients=np.column_stack([term.estimate for term in terms]),
        standard_errors=np.array([term.standard_error for term in terms], float).T,
        log_likelihood=document.log_likelihood,
        null_log_likelihood=document.null_log_likelihood,
        n_parameters=math.nan if document.n_parameters is None else document.n_parameters,
        n_rows=document.n_rows,
        class_totals=np.array(document.class_totals),
        merged_with_prior=document.merged_with_prior,
        parts=document.parts,
    )
    matrices = None
    if packed is not None:
        matrices = Matrices(
            packed.covariance.array(),
            packed.information.array(),
            packed.score.array(),
            packed.state_counts.array(),
            packed.aliases.array(),
            packed.thin_states,
            None if packed.anchor is None else _anchor(packed.anchor),
        )
    return Parts(Encoding(document.encoding), document.response, estimate, matrices, document.notes)
