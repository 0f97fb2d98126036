"""The mining model's file, in the same envelope as a model's."""

from typing import Any

import msgspec
from msgspec import Struct

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NestedInput, NumberInput
from oddsmith.mining.fits import Mined, n_outputs
from oddsmith.mining.network import Network
from oddsmith.model import envelope

VERSION = 1


class _Document(Struct):
    format: str
    version: int
    model: Mined
    #: (outputs, slots) for each of the model's fits.
    weights: list[envelope.Packed]


def encode(network: Network) -> bytes:
    weights = [envelope.Packed.of(own) for _, own in network.trained.values()]
    return envelope.sealed(_Document(envelope.MINING_MODEL, VERSION, network.mined, weights))


def decode(fields: dict[str, Any], source: str) -> Network:
    envelope.check_seal(fields, source, VERSION)
    with envelope.validating(source):
        document = msgspec.convert(fields, _Document)
        encoding = Encoding(document.model.description)
        envelope.check_encoding(encoding)
        network = Network(document.model, [own.array() for own in document.weights], encoding)
        _check(network)
    return network


def _check(network: Network) -> None:
    columns, n_slots = network.mined.columns, network.encoding.layout.n_slots
    agree = (
        all(envelope.items_agree(c) for c in columns if isinstance(c, NestedInput))
        and len(network.kept_targets) == len(network.mined.fits) > 0
        and all(
            c.spread
            for c in (*columns, *network.encoding.by_name.values())
            if isinstance(c, NumberInput)
        )
        and all(
            network.fit_of(target)[1].shape == (n_outputs(target.scalar), n_slots)
            for target in network.kept_targets
        )
    )
    if not agree:
        raise ValueError("its parts disagree")
