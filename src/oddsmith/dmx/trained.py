"""A trained model in the catalog, and the definition of one that was made in Python."""

from functools import cached_property

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith.dmx import definitions
from oddsmith.dmx.conversions import ANY
from oddsmith.dmx.definitions import LOGISTIC_REGRESSION, Column, Structure, as_picked, now
from oddsmith.dmx.errors import NotSupportedError, ProgrammingError
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput
from oddsmith.encoding.text_types import kind_of
from oddsmith.loading import decoded
from oddsmith.mining.fits import Fit, Mined
from oddsmith.mining.model import MiningModel
from oddsmith.mining.network import Network
from oddsmith.mining.parameters import Parameters
from oddsmith.model.model import Model
from oddsmith.notes import names
from oddsmith.tables.table import loose

_TYPES = {"number": "DOUBLE", "date": "DATE", "boolean": "BOOLEAN"}


class Trained:
    def __init__(self, model: Model | MiningModel) -> None:
        self.model = model
        self.network = model.network if isinstance(model, MiningModel) else _network_of(model)

    @classmethod
    def of_bytes(cls, content: bytes) -> Trained:
        return cls(decoded(content, "a model"))

    def as_bytes(self) -> bytes:
        return bytes(self.model)

    @property
    def mining(self) -> MiningModel:
        if not isinstance(self.model, MiningModel):
            raise NotSupportedError(
                "This model comes from `fit`, so it has no content graph. It can predict; for its "
                "coefficients, take it out with `get_model`."
            )
        return self.model

    @cached_property
    def content(self) -> pl.DataFrame:
        return self.mining.content()

    def called(self, name: str) -> Model | MiningModel:
        if not isinstance(self.model, MiningModel) or self.model.name == name:
            return self.model
        network = self.network
        weights = [own for _, own in network.trained.values()]
        return MiningModel(Network(replace(network.mined, name=name), weights, network.encoding))


def _network_of(model: Model) -> Network:
    """With its own probabilities: as for a NOT NULL target, there is no smoothing."""
    response, estimate, encoding = model.response, model.estimate, model.encoding
    if response.has_offset:
        raise NotSupportedError("A model that has an offset cannot be used in DMX.")
    target, order = response.target, np.argsort(response.solver_order)
    logits = np.zeros((len(order), encoding.layout.n_slots))
    logits[1:, estimate.active] = estimate.weights
    totals = estimate.class_totals[order]
    target = replace(target, shares=tuple((totals / totals.sum()).tolist()))
    inputs = encoding.description.inputs
    mined = Mined(
        name=target.name,
        parameters=Parameters(),
        key=None,
        filter=None,
        notes=model.notes,
        n_cases=round(totals.sum()),
        n_fitted=round(totals.sum()),
        n_held_out=0,
        columns=(*inputs, target),
        usages={**{column.name: "input" for column in inputs}, target.name: "predict_only"},
        not_null=(target.name,),
        float_labels=(target.name,) * response.float_labels,
        offered=tuple(column.name for column in inputs),
        description=encoding.description,
        fits=(Fit((target.name, -1), None, totals.tolist(), (0.0, 0.0)),),
    )
    return Network(mined, [logits[order][1:] - logits[order][0]], encoding)


def structure_for(name: str, trained: Trained, part: str) -> Structure:
    mined = trained.network.mined
    columns = [Column(mined.key, ANY, "KEY")] if mined.key else []
    columns += [
        replace(_column(own, own.name in mined.float_labels), not_null=own.name in mined.not_null)
        for own in mined.columns
    ]
    spellings = [loose(column.name) for column in columns]
    if len(set(spellings)) < len(spellings):
        alike = (own.name for own in columns if spellings.count(loose(own.name)) > 1)
        raise ProgrammingError(f"DMX cannot tell apart the columns {names(alike)}. Rename one.")
    picked = (replace(as_picked(own), usage=mined.usages.get(own.name, "input")) for own in columns)
    model = definitions.Model(
        name, tuple(picked), LOGISTIC_REGRESSION, mined.parameters, "", now(), now()
    )
    model = replace(
        model, filter=mined.filter, processed=now(), n_cases=mined.n_cases, trained=part
    )
    structure = Structure(f"{name}_Structure", tuple(columns), "", now(), now(), processed=now())
    return replace(structure, is_implicit=True, is_from_python=True, models=(model,))


def _column(own: Input, has_floats: bool = False) -> Column:
    if isinstance(own, NestedInput):
        nested = replace(_column(own.keys), content="KEY"), *map(_column, own.values)
        return Column(own.name, "TABLE", columns=nested)
    type = _TYPES.get(kind_of(own), ANY if kind_of(own) == "existence" else "TEXT")
    if isinstance(own, NumberInput):
        return Column(own.name, type, "CONTINUOUS")
    assert isinstance(own, StateInput)
    if own.buckets is not None:
        return Column(own.name, type, "DISCRETIZED", buckets=len(own.buckets.cuts) + 1)
    is_whole = not has_floats and all(isinstance(state, int | None) for state in own.states)
    return Column(own.name, "LONG" if type == "DOUBLE" and is_whole else type, "DISCRETE")
