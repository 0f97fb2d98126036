"""`merge`: one model from several that were fitted apart."""

import os
from collections.abc import Iterable
from typing import Literal

from oddsmith.errors import DataError, warn
from oddsmith.merging.evidence import Summary
from oddsmith.merging.pooling import Pool
from oddsmith.merging.shards import Fitted, all_opened
from oddsmith.merging.targets import united_response
from oddsmith.merging.union import Union
from oddsmith.model.estimate import Penalty, check_ridge
from oddsmith.model.model import Model
from oddsmith.notes import Note
from oddsmith.partitions import single_threaded_blas

_HOW = {
    "corrected": "The estimates come close to one fit of all the rows",
    "hessian": "The estimates are IMSL's Hessian-weighted mean, which is biased toward zero",
}


def merge(
    models: Iterable[Model | str | os.PathLike[str]] | str | os.PathLike[str],
    method: Literal["corrected", "hessian"] = "corrected",
    *,
    penalty: Penalty | None = None,
) -> Model:
    """Combine models that were fitted to different rows, without reading those rows again.

    Where all the rows can be read, `fit` is exact. This comes close to it.

    Parameters
    ----------
    models
        Models from `fit`, `merge` or `update`, the paths of saved ones, or a glob. Their order
        does not matter. Columns, states and classes are matched by name.
    method
        "corrected" allows for the curve of each state's likelihood. "hessian" is IMSL's
        formula, which is biased toward zero and can give a rare state the wrong sign.
    penalty
        A ridge penalty for the result. The models' own penalties are not carried over.
    """
    if not isinstance(method, str):
        raise DataError("`merge` takes its models in one list, as in merge([january, february]).")
    if method not in ("corrected", "hessian"):
        raise DataError(f"`method` is 'corrected' or 'hessian', not {method!r}.")
    check_ridge(penalty)
    if penalty is not None and method == "hessian":
        raise DataError("A penalty cannot be combined with method='hessian'. Pass one of them.")
    parts = all_opened(models)
    if len(parts) == 1 and penalty is None:
        return parts[0].model
    message = (
        f"Merged from {len(parts):,} models. {_HOW[method]}, and the log-likelihood is approximate."
    )
    notes = [Note("merged", (), message)]
    # Naming one object twice asks for it, as IMSL allows. A copy that a glob has found does not.
    distinct = {id(part.model): part for part in parts}
    if len(distinct) < len(parts):
        notes.append(Note("repeated", (), "One model is named twice, so its rows count twice."))
        warn(str(notes[-1]))
    _refuse_overlaps(list(distinct.values()))
    response, orders = united_response(parts)
    union = Union([part.shard for part in parts], len(response.classes), notes)
    with single_threaded_blas:
        summaries = [
            Summary(part, union.to_shard(index, part.model.encoding), order, method != "hessian")
            for index, (part, order) in enumerate(zip(parts, orders, strict=True))
        ]
        pool = Pool(union, response, summaries)
        return pool.by_hessian() if method == "hessian" else pool.corrected(penalty)


def _refuse_overlaps(parts: list[Fitted]) -> None:
    holders: dict[str, Fitted] = {}
    for part in parts:
        for fingerprint in part.parts():
            other = holders.setdefault(fingerprint, part)
            if other is part:
                continue
            cause = "one was made from the other, or both from the same part"
            if other.digest() == part.digest():
                cause = "they are the same model"
            raise DataError(
                f"Cannot combine {other.shard.label} and {part.shard.label}: {cause}, whose rows "
                "would count twice. Leave one of them out. If the rows are meant to count twice, "
                "fit them with a weight of 2."
            )
