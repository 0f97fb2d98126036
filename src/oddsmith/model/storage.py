"""The model file: versioned JSON, with readable coefficients and packed matrices."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Description, Encoding
from oddsmith.encoding.response import Response
from oddsmith.errors import ModelFileError
from oddsmith.files import replacing
from oddsmith.model.estimate import Estimate, Matrices, Method, Penalty
from oddsmith.native import Floats
from oddsmith.notes import Note

FORMAT, VERSION = "oddsmith-model", 1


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
    standard_error: list[float]


class _Packed(Struct):
    """Little-endian float64 by rows; of a symmetric matrix, the lower triangle."""

    shape: tuple[int, int]
    symmetric: bool
    values: bytes

    @classmethod
    def of(cls, matrix: Floats, symmetric: bool = False) -> "_Packed":
        values = matrix[np.tri(len(matrix), dtype=bool)] if symmetric else matrix
        return cls((matrix.shape[0], matrix.shape[1]), symmetric, values.astype("<f8").tobytes())

    def array(self) -> Floats:
        values = np.frombuffer(self.values, "<f8").astype(np.float64)
        if not self.symmetric:
            return values.reshape(self.shape)
        matrix, lower = np.empty(self.shape), np.tri(self.shape[0], dtype=bool)
        matrix[lower] = matrix.T[lower] = values
        return matrix


class _Matrices(Struct):
    thin_states: list[str]
    covariance: _Packed
    information: _Packed
    score: _Packed
    state_counts: _Packed
    aliases: _Packed


class _Document(Struct):
    format: str
    version: int
    method: Method
    penalty: Penalty | None
    notes: tuple[Note, ...]
    n_rows: int
    class_totals: list[float]
    log_likelihood: float
    null_log_likelihood: float
    n_parameters: float
    coefficients: list[_Term]
    response: Response
    encoding: Description
    active_slots: list[int]
    weights: _Packed
    matrices: _Matrices | None


def write(path: str | os.PathLike[str], parts: Parts) -> None:
    content = encode(parts)
    with replacing(path) as stream:
        stream.write(content)


def read(path: str | os.PathLike[str]) -> Parts:
    try:
        return decode(Path(path).expanduser().read_bytes(), str(path))
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error


def encode(parts: Parts) -> bytes:
    encoding, response, estimate, matrices, notes = parts
    columns = zip(
        estimate.terms,
        estimate.coefficients.T.tolist(),
        estimate.standard_errors.T.tolist(),
        strict=True,
    )
    packed = None
    if matrices is not None:
        packed = _Matrices(
            matrices.thin_states,
            _Packed.of(matrices.covariance, symmetric=True),
            _Packed.of(matrices.information, symmetric=True),
            _Packed.of(matrices.score),
            _Packed.of(matrices.state_counts),
            _Packed.of(matrices.aliases),
        )
    document = _Document(
        FORMAT,
        VERSION,
        estimate.method,
        estimate.penalty,
        notes,
        estimate.n_rows,
        estimate.class_totals.tolist(),
        estimate.log_likelihood,
        estimate.null_log_likelihood,
        estimate.n_parameters,
        [_Term(encoding.name(slot), slot, *numbers) for slot, *numbers in columns],
        response,
        encoding.description,
        estimate.active,
        _Packed.of(estimate.weights),
        packed,
    )
    fields = msgspec.to_builtins(document)
    return msgspec.json.format(msgspec.json.encode(fields | {"sha256": _digest(fields)})) + b"\n"


def decode(content: bytes, source: str) -> Parts:
    fields = _fields(content, source)
    try:
        parts = _parts(msgspec.convert(fields, _Document))
        _check_sizes(parts)
    except (msgspec.ValidationError, ValueError, LookupError) as error:
        raise ModelFileError(f"{source} is not a valid model: {error}. Fit it again.") from error
    return parts


def _check_sizes(parts: Parts) -> None:
    """The kernels trust these sizes, and anyone can work out a digest."""
    encoding, response, estimate, matrices, _ = parts
    layout, modelled = encoding.layout, len(response.classes) - 1
    free = modelled * len(estimate.active)
    agree = (
        len(encoding.by_name) == len(encoding.description.inputs)
        and layout.n_states < 2**16
        and all(0 <= c.reference < len(c.states) for c in [response.target, *encoding.discrete])
        and all(0 <= slot < layout.n_slots for slot in estimate.active + estimate.terms)
        and estimate.weights.shape == (modelled, len(estimate.active))
        and estimate.coefficients.shape == (modelled, len(estimate.terms))
        and (matrices is None or matrices.covariance.shape == (free, free))
    )
    if not agree:
        raise ValueError("its parts disagree")


def _parts(document: _Document) -> Parts:
    terms, packed = document.coefficients, document.matrices
    estimate = Estimate(
        method=document.method,
        penalty=document.penalty,
        active=document.active_slots,
        weights=document.weights.array(),
        terms=[term.slot for term in terms],
        coefficients=np.column_stack([term.estimate for term in terms]),
        standard_errors=np.column_stack([term.standard_error for term in terms]),
        log_likelihood=document.log_likelihood,
        null_log_likelihood=document.null_log_likelihood,
        n_parameters=document.n_parameters,
        n_rows=document.n_rows,
        class_totals=np.array(document.class_totals),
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
        )
    return Parts(Encoding(document.encoding), document.response, estimate, matrices, document.notes)


def _fields(content: bytes, source: str) -> dict[str, Any]:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{source} is not an Oddsmith model, or is cut short: it is not valid JSON. "
            "Check the path, or save the model again."
        ) from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ModelFileError(f"{source} is JSON, but not an Oddsmith model. Check the path.")
    if fields.get("version") != VERSION:
        raise ModelFileError(
            f"{source} has format version {fields.get('version')!r}, and this release reads "
            f"version {VERSION}. Upgrade Oddsmith to open it."
        )
    # Scoring uses the packed weights, so an edit to the readable part would silently do nothing.
    if fields.pop("sha256", None) != _digest(fields):
        raise ModelFileError(
            f"{source} was edited or damaged after it was saved. Restore it, or fit again."
        )
    return fields


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
