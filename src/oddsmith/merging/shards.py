"""The parts that are combined, and the checks that a model must pass to be one."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.encoding.encoding import Description, Encoding
from oddsmith.encoding.states import with_default_reference
from oddsmith.errors import DataError
from oddsmith.loading import load
from oddsmith.model.estimate import Matrices
from oddsmith.model.model import Model
from oddsmith.notes import Note, quoted
from oddsmith.tables.folders import paths_of

_FINGERPRINT = 16


def hashed(content: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:_FINGERPRINT]


class Shard(Struct, frozen=True):
    """How some rows were read: all that it takes to match their columns with another's."""

    #: What messages call it.
    label: str
    description: Description
    cases: float
    null_shares: Mapping[str, float]
    notes: tuple[Note, ...]
    #: The columns whose reference state the user chose.
    named_references: frozenset[str] = frozenset()

    def noted(self, *kinds: str) -> set[str]:
        """The columns that notes of some kinds are about."""
        return {name for note in self.notes if note.kind in kinds for name in note.columns}


class Fitted(Struct, frozen=True):
    model: Model
    matrices: Matrices
    shard: Shard

    def digest(self) -> bytes:
        digest = hashlib.sha256(msgspec.json.encode([self.shard.description, self.model.response]))
        for array in (self.model.estimate.weights, self.matrices.information.diagonal()):
            digest.update(array.tobytes())
        return digest.digest()

    def parts(self) -> tuple[str, ...]:
        return self.model.estimate.parts or (self.digest().hex()[:_FINGERPRINT],)


def opened(given: Any, label: str) -> Fitted:
    """From a model, or the path of one."""
    model = given
    if isinstance(given, str | os.PathLike):
        model, label = load(given), quoted(given)
    if not isinstance(model, Model):
        from oddsmith.mining.model import MiningModel

        if isinstance(model, MiningModel):
            raise DataError(
                f"Cannot combine {label}: it is a mining model, and `mine` keeps no Hessian. "
                "Fit each part with `fit`."
            )
        raise DataError(
            f"Cannot combine {label}: it is a {type(given).__name__}. Pass a model from `fit`, "
            "or the path of a saved one."
        )
    matrices = model.whole(f"Combining {label}")
    shard = Shard(
        label,
        model.encoding.description,
        model.n_cases,
        _null_shares(model, matrices),
        model.notes,
        _named_references(model.encoding),
    )
    return Fitted(model, matrices, shard)


def all_opened(models: Any) -> list[Fitted]:
    """The largest first, in an order that does not depend on the given one."""
    if isinstance(models, str | os.PathLike):
        models = paths_of(models)
    elif isinstance(models, Mapping):
        models = models.values()
    if not isinstance(models, Iterable):
        raise DataError("`merge` takes a list of models, as in merge([january, february]).")
    found = [opened(model, f"model {number}") for number, model in enumerate(models, 1)]
    if not found:
        raise DataError("There is no model to merge. Pass a list of models, or of their paths.")
    return sorted(found, key=lambda fitted: (-fitted.shard.cases, fitted.digest()))


def _named_references(encoding: Encoding) -> frozenset[str]:
    """A choice that agrees with the default cannot be told from none."""
    named = {
        column.name
        for column in encoding.discrete
        if column.reference != with_default_reference(replace(column, reference=0), []).reference
    }
    if (
        not encoding.intercept
    ):  # The first column with no named reference has a term for each state.
        columns = (column.name for column in encoding.discrete)
        named.update(takewhile(lambda name: name != encoding.full_factor, columns))
    return frozenset(named - {encoding.full_factor})


def _null_shares(model: Model, matrices: Matrices) -> dict[str, float]:
    """A model does not count a number's nulls, so their share of the information stands in.
    That moves only the centre and scale, which a prior is measured by."""
    encoding, diagonal = model.encoding, matrices.information.diagonal()
    return {
        column.name: min(max(float(diagonal[encoding.first_slot(column)] / diagonal[0]), 0), 0.999)
        for column in encoding.numbers
        if column.has_missing
    }
