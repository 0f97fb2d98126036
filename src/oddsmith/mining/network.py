"""A trained model, arranged for looking things up: its targets, their fits and their weights."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Input, NestedInput
from oddsmith.encoding.maps import to_scoring_slots
from oddsmith.errors import DataError
from oddsmith.mining.attributes import Attribute, as_target, attributes_of
from oddsmith.mining.fits import Fit, Mined, Ownership, marginal
from oddsmith.model.reading import Reader
from oddsmith.native import Floats
from oddsmith.notes import names, quoted
from oddsmith.tables.table import spelling_in


class Network:
    def __init__(self, mined: Mined, weights: Sequence[Floats], encoding: Encoding) -> None:
        self.mined, self.encoding = mined, encoding
        #: Of the targets that feature selection kept, by subject.
        self.trained = {
            fit.subject: (fit, own) for fit, own in zip(mined.fits, weights, strict=True)
        }
        for own in weights:
            own.setflags(write=False)

    @cached_property
    def predictable(self) -> dict[str, Input]:
        usages = self.mined.usages
        return {c.name: as_target(c) for c in self.mined.columns if usages[c.name] != "input"}

    @cached_property
    def targets(self) -> list[Attribute]:
        return list(attributes_of(self.predictable.values()))

    @cached_property
    def kept_targets(self) -> list[Attribute]:
        return [target for target in self.targets if target.subject in self.trained]

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self.encoding)

    @cached_property
    def reader(self) -> Reader:
        tables = [column for column in self.mined.columns if isinstance(column, NestedInput)]
        return Reader(self.encoding, list(self.encoding.by_name), tables)

    @cached_property
    def _to_slots(self) -> Floats:
        return to_scoring_slots(self.encoding, list(range(self.encoding.layout.n_slots)))

    @cached_property
    def _by_name(self) -> dict[str, Attribute]:
        return {target.name: target for target in self.targets}

    def fit_of(self, target: Attribute) -> tuple[Fit, Floats]:
        return self.trained.get(target.subject) or marginal(
            target.scalar, target.subject, self.mined.n_fitted, self.encoding.layout.n_slots
        )

    def for_scoring(self, weights: Floats) -> Floats:
        """With weights for the fall-back slots."""
        return np.ascontiguousarray((self._to_slots @ weights.T).T)

    def find(self, name: object) -> Attribute | NestedInput:
        """A predictable column, nested table, or key of one, as in 'Products(Helmet)'."""
        found = _named(self.predictable, str(name)) or _named(self._by_name, str(name))
        if found is not None:
            return found if isinstance(found, Attribute | NestedInput) else Attribute(found)
        raise NotPredictableError(
            f"{quoted(name)} is not predictable in this model. Choose among "
            f"{names(dict.fromkeys([*self.predictable, *self._by_name]))}."
        )

    def target(self, name: object) -> Attribute:
        found = self.find(name)
        if isinstance(found, NestedInput):
            raise DataError(
                f"{quoted(name)} is a nested table, with a target for each key. Name one, as in "
                f"{quoted(found.name_of(found.items[0]))}."
            )
        return found


def _named(options: Mapping[str, Input | Attribute], name: str) -> Input | Attribute | None:
    own = spelling_in(options, name)
    return None if own is None else options[own]


class NotPredictableError(DataError, KeyError):
    __str__ = DataError.__str__
