"""One discrete target of a mining model, as a `Model`."""

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Input, NestedInput, StateInput
from oddsmith.encoding.response import Response
from oddsmith.encoding.states import with_default_reference
from oddsmith.errors import DataError
from oddsmith.fitting.bare import BareModels
from oddsmith.mining.attributes import Attribute
from oddsmith.mining.network import Network
from oddsmith.mining.neurons import with_first_class
from oddsmith.model.estimate import Penalty
from oddsmith.model.model import Model
from oddsmith.notes import Note, quoted


def model_of(network: Network, target: Attribute) -> Model:
    column, mined = target.scalar, network.mined
    if not isinstance(column, StateInput):
        raise DataError(
            f"{quoted(column.name)} is continuous, and a Model has classes. Use `predict`, "
            "`histogram` or `content`, or train with the column discretized."
        )
    if len(column.states) < 2:
        raise DataError(f"Every case has {quoted(column.name)}, so it has no model.")
    response = response_of(network, target)

    fit, weights = network.fit_of(target)
    inputs = [own for source in mined.description.inputs if (own := _as_input(source, target))]
    encoding = Encoding(replace(mined.description, inputs=tuple(inputs)))
    active = encoding.symmetric_slots()
    logits = with_first_class(weights)[response.solver_order]
    weights = (logits[1:] - logits[0])[:, network.ownership.others(target.subject)][:, active]
    penalty = None if fit.strength is None else Penalty(fit.strength)
    fitted, null = (-loss * mined.n_fitted for loss in fit.losses)
    totals = np.array(fit.class_totals)[response.solver_order]
    bare = BareModels(encoding, response, active, mined.n_fitted, totals, null)
    message = (
        f"This is one target of the mining model {quoted(mined.name)}. Its estimates are shrunk "
        "toward zero, and have no standard errors or p-values. For those, use `fit`."
    )
    return bare.of(weights, fitted, penalty, (Note("penalty", (), message), *mined.notes))


def response_of(network: Network, target: Attribute) -> Response:
    column = target.scalar
    assert isinstance(column, StateInput)
    if column.kind == "existence":
        column = replace(column, reference=1)
    columns = (column.name,) if target.item is None else ()
    floats = column.name in network.mined.float_labels and column.kind == "number"
    return Response("labels", column, columns, float_labels=floats)


def _as_input(source: Input, target: Attribute) -> Input | None:
    name, key = target.subject
    if source.name != name:
        return with_default_reference(source, []) if isinstance(source, StateInput) else source
    if not isinstance(source, NestedInput):
        return None
    items = tuple(item for item in source.items if item.key != key)
    return replace(source, items=items) if items else None
