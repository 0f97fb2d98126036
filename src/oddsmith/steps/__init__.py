"""How a model scores a raw row, as data. `description` says what the steps mean."""

from oddsmith.steps.building import steps_of
from oddsmith.steps.description import Steps

__all__ = ["Steps", "steps_of"]
