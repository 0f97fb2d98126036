"""What every model file has: a format, a version, a digest, and packed matrices."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NestedInput, NumberInput
from oddsmith.errors import ModelFileError
from oddsmith.files import expanded, is_named_like_a_table, replacing
from oddsmith.native import Floats

MODEL, MINING_MODEL = "oddsmith-model", "oddsmith-mining-model"


class Packed(Struct):
    """Little-endian float64 by rows; of a symmetric matrix, the lower triangle."""

    shape: tuple[int, int]
    symmetric: bool
    values: bytes

    @classmethod
    def of(cls, matrix: Floats, symmetric: bool = False) -> Packed:
        values = matrix[np.tri(len(matrix), dtype=bool)] if symmetric else matrix
        return cls((matrix.shape[0], matrix.shape[1]), symmetric, values.astype("<f8").tobytes())

    def array(self) -> Floats:
        values = np.frombuffer(self.values, "<f8").astype(np.float64)
        if not self.symmetric:
            return values.reshape(self.shape)
        matrix, lower = np.empty(self.shape), np.tri(self.shape[0], dtype=bool)
        matrix[lower] = matrix.T[lower] = values
        return matrix


def sealed(document: Struct) -> bytes:
    fields = msgspec.to_builtins(document)
    return msgspec.json.format(msgspec.json.encode(fields | {"sha256": _digest(fields)})) + b"\n"


def check_destination(path: str | os.PathLike[str]) -> None:
    """A model takes neither a table's name, nor the place of any file that is not JSON."""
    file, fault = expanded(path), None
    if is_named_like_a_table(file):
        fault = "that is a name for a table"
    elif file.suffix.lower() != ".json":
        with suppress(OSError):  # Writing will report it.
            if file.is_file():
                with file.open("rb") as stream:
                    if stream.read(1) not in (b"", b"{"):
                        fault = "it would replace a file that is not a model"
    if fault:
        raise ModelFileError(f"Cannot save a model as {path}: {fault}. End the name in .json.")


def write(path: str | os.PathLike[str], content: bytes) -> None:
    check_destination(path)
    with replacing(path) as stream:
        stream.write(content)


def parsed(content: bytes, source: str) -> dict[str, Any]:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{source} is not an Oddsmith model, or is cut short: it is not valid JSON. "
            "Check the path, or save the model again."
        ) from error
    if not isinstance(fields, dict) or fields.get("format") not in (MODEL, MINING_MODEL):
        raise ModelFileError(f"{source} is JSON, but not an Oddsmith model. Check the path.")
    return fields


def check_seal(fields: dict[str, Any], source: str, newest: int) -> None:
    if fields.get("version") not in range(1, newest + 1):
        raise ModelFileError(
            f"{source} has format version {fields.get('version')!r}, and this release reads "
            f"up to version {newest}. Upgrade Oddsmith to open it."
        )
    # Scoring uses the packed weights, so an edit to the readable part would silently do nothing.
    if fields.pop("sha256", None) != _digest(fields):
        raise ModelFileError(
            f"{source} was edited or damaged after it was saved. Restore it, or fit again."
        )


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


@contextmanager
def validating(source: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, ValueError, LookupError) as error:
        raise ModelFileError(f"{source} is not a valid model: {error}. Fit it again.") from error


def check_encoding(encoding: Encoding) -> None:
    """The kernels trust these sizes, and anyone can work out a digest."""
    agree = (
        len(encoding.by_name) == len(encoding.description.inputs)
        and encoding.layout.n_states < 2**16
        and all(0 <= column.reference < len(column.states) for column in encoding.discrete)
        and not any(column.has_missing for column in encoding.sparse_numbers)
        and all(map(items_agree, encoding.nested))
        and not any(
            isinstance(column, NestedInput) or getattr(column, "is_sparse", False)
            for pair in encoding.pairs
            for column in pair
        )
    )
    if not agree:
        raise ValueError("its parts disagree")


def items_agree(column: NestedInput) -> bool:
    n_keys, values = len(column.keys.states), dict(enumerate(column.values))
    return len(column.keys.shares) == n_keys and all(
        0 <= item.key < n_keys
        and (item.value in values if values else item.value is None)
        and (item.spread is not None) == isinstance(values.get(item.value or 0), NumberInput)
        and bool(item.states) == (item.value is not None and item.spread is None)
        for item in column.items
    )
