"""The trained mining model."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import polars as pl

from oddsmith import progress
from oddsmith.encoding.inputs import NumberInput
from oddsmith.forks import require_polars
from oddsmith.mining import results, storage
from oddsmith.mining.attributes import attributes_of, left_out
from oddsmith.mining.network import Network
from oddsmith.mining.parameters import Parameters
from oddsmith.mining.single import model_of
from oddsmith.mining.summary import summarise
from oddsmith.model import envelope
from oddsmith.model.model import Model
from oddsmith.model.summary import as_html, as_text
from oddsmith.notes import Note
from oddsmith.partitions import single_threaded_blas


class MiningModel:
    """What `mine` returns. It is immutable, and holds no training rows.

    An attribute of a nested table is named after its key, as in 'Products(Helmet)'.
    """

    network: Network

    def __init__(self, network: Network) -> None:
        vars(self)["network"] = network

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError("A MiningModel is immutable.")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (bytes(self),)

    def __bytes__(self) -> bytes:
        return storage.encode(self.network)

    def __repr__(self) -> str:
        return as_text(summarise(self.network))

    def _repr_html_(self) -> str:
        return as_html(summarise(self.network))

    @property
    def name(self) -> str:
        return self.network.mined.name

    @property
    def parameters(self) -> Parameters:
        return self.network.mined.parameters

    @property
    def notes(self) -> tuple[Note, ...]:
        """Every decision that was made for the user."""
        return self.network.mined.notes

    @property
    def n_cases(self) -> int:
        """Those that passed the filter. They are fitted, held out or unused."""
        return self.network.mined.n_cases

    @property
    def n_fitted(self) -> int:
        return self.network.mined.n_fitted

    @property
    def n_held_out(self) -> int:
        return self.network.mined.n_held_out

    @property
    def n_unused(self) -> int:
        return self.n_cases - self.n_fitted - self.n_held_out

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The attributes that have weights."""
        return tuple(own.name for own in attributes_of(self.network.mined.description.inputs))

    @cached_property
    def dropped_inputs(self) -> tuple[str, ...]:
        """Those that feature selection dropped."""
        mined = self.network.mined
        offered = [column for column in mined.columns if column.name in mined.offered]
        return tuple(own.name for own in left_out(offered, mined.description.inputs))

    @cached_property
    def targets(self) -> tuple[str, ...]:
        """The predictable attributes that were trained."""
        return tuple(target.name for target in self.network.kept_targets)

    @cached_property
    def dropped_targets(self) -> tuple[str, ...]:
        """Those that feature selection dropped. They are predicted from their own statistics."""
        network = self.network
        return tuple(own.name for own in network.targets if own.subject not in network.trained)

    @property
    def holdout_loss(self) -> dict[str, float]:
        """By target that has a holdout: the mean log loss, or for a continuous one the root mean
        square error. Training stopped where it was least, so it flatters the model a little."""
        found = {}
        for target in self.network.kept_targets:
            if losses := self.network.fit_of(target)[0].holdout_losses:
                is_number = isinstance(target.column, NumberInput)
                found[target.name] = math.sqrt(losses[0]) if is_number else losses[0]
        return found

    def __getitem__(self, column: str) -> Model:
        """A discrete or discretized target as a `Model`, without standard errors or p-values."""
        with single_threaded_blas:
            return model_of(self.network, self.network.target(column))

    def __contains__(self, name: object) -> bool:
        try:
            self.network.find(name)
        except KeyError:
            return False
        return True

    def __iter__(self) -> Iterator[str]:
        return iter(self.targets)

    def predict(self, data: Any, keep: str | Iterable[str] = ()) -> pl.DataFrame:
        """The `keep` columns, then `<column>` and `<column>_probability` for each predictable one.

        The value is the likeliest state, a bucket's midpoint, a continuous estimate, or the
        likeliest key that a case's nested table lacks. The probability is not smoothed.
        """
        return self._scored(data, keep, results.predictions)

    def histogram(
        self, data: Any, column: str, top: int | None = None, *, keep: str | Iterable[str] = ()
    ) -> pl.DataFrame:
        """For each row of `data`, a target's `top` values from the likeliest down, then Missing.
        For a nested table, its keys. Probabilities have Microsoft's add-one smoothing."""
        return self._scored(data, keep, partial(results.histogram, name=column, top=top))

    def recommend(
        self,
        data: Any,
        column: str,
        top: int = 5,
        *,
        exclusive: bool = True,
        keep: str | Iterable[str] = (),
    ) -> pl.DataFrame:
        """The `top` keys of a nested table for each row of `data`, with their probabilities.
        If `exclusive`, those that a case already has are passed over."""
        result = partial(results.recommendations, name=column, top=top, exclusive=exclusive)
        return self._scored(data, keep, result)

    def _scored(self, data: Any, keep: str | Iterable[str], result: Any) -> pl.DataFrame:
        with progress.shown("Scoring"):
            return pl.concat(results.in_frames(self.network, data, keep, result))

    def discrimination(
        self, column: str, first: Any, second: Any = ..., *, given: Mapping[str, Any] | None = None
    ) -> pl.DataFrame:
        """How far each input state favours one value of a target over a second, or over all the
        others. `given` pins some inputs to values."""
        from oddsmith.mining.discrimination import discrimination

        require_polars()
        with single_threaded_blas:
            return discrimination(self.network, column, first, second, given)

    def content(self) -> pl.DataFrame:
        """The nodes of the model, with the columns of Analysis Services' CONTENT rowset."""
        from oddsmith.mining.content import content

        require_polars()
        with single_threaded_blas:
            return content(self.network)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON, which `oddsmith.load` opens."""
        envelope.write(path, bytes(self))


def _from_bytes(content: bytes) -> MiningModel:
    source = "The pickled model"
    return MiningModel(storage.decode(envelope.parsed(content, source), source))
