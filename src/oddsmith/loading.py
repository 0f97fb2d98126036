"""`load`: opening either kind of model."""

import os
from typing import TYPE_CHECKING

from oddsmith.errors import ModelFileError
from oddsmith.files import expanded
from oddsmith.model import envelope, storage
from oddsmith.model.model import Model

if TYPE_CHECKING:
    from oddsmith.mining.model import MiningModel


def load(path: str | os.PathLike[str]) -> Model | MiningModel:
    """Open what a model's `save` wrote. No code in the file is run."""
    try:
        content = expanded(path).read_bytes()
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error
    return decoded(content, str(path))


def decoded(content: bytes, source: str) -> Model | MiningModel:
    fields = envelope.parsed(content, source)
    if fields["format"] == envelope.MODEL:
        return Model(*storage.decode(fields, source))
    from oddsmith.mining.model import MiningModel
    from oddsmith.mining.storage import decode

    return MiningModel(decode(fields, source))
