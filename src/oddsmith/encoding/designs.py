"""From surveyed rows and their outcomes to the design that the solver sums over."""

import numpy as np

from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.response import Outcomes
from oddsmith.encoding.statistics import Scan
from oddsmith.partitions import Partitioned, Partitions
from oddsmith.solver.design import Design


def design_of(
    encoding: Encoding,
    scans: Partitioned[Scan],
    outcomes: Outcomes,
    is_costly: bool,
    are_new: bool = False,
) -> Design:
    """Rows that `are_new` to the encoding are checked, and each part counts what it never saw."""
    encoder, n_classes = Encoder(encoding), len(outcomes.class_totals)

    def encode(scan: Scan) -> EncodedBatch:
        batch, attached = scan.batch, scan.batch.table.attached
        part = EncodedBatch(encoder, scan, attached.get("offset"), n_classes, are_new)
        if are_new:
            part.check_numbers(batch)
        if "counts" in attached:
            counts = batch.select(attached["counts"])
            rows, labels = np.nonzero(counts)
            part.observe(labels.astype(np.uint16), counts[rows, labels], rows)
        else:
            part.observe(batch.select(attached["labels"]), batch.weights(), None)
        if "folds" in attached:
            folds = batch.select(attached["folds"])
            part.folds = folds[rows] if "counts" in attached else folds
        return part

    parts, n_rows, entries = scans.map(encode), outcomes.n_observations, 0
    if isinstance(parts, Partitions):
        entries = sum(len(part.sparse.values) for part in parts.parts if part.sparse is not None)
    # On a cluster, storing a second copy costs more than encoding in every pass.
    elif parts.store.is_local or is_costly:
        parts = parts.map(EncodedBatch.detached).kept().map(lambda part: part.attach(encoder))
    return Design(encoding.layout, parts, n_rows, outcomes.class_totals, entries / n_rows)
