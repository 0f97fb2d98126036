"""A large Parquet file, a run of rows at a time.

Polars reads a whole row group at once and many more ahead of it, which takes gigabytes. Arrow also
serves for the timestamps that Polars would misread or refuse.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from oddsmith.errors import DataError
from oddsmith.tables.columns import Column, PolarsColumn, coded
from oddsmith.tables.foreign import arrow_column
from oddsmith.tables.packing import PackedText
from oddsmith.tables.sizes import chunk_rows
from oddsmith.tables.table import Table

_CODED_BYTES = 3  # for a cell of a column whose dictionary has all its values


@contextmanager
def _opened(path: Path, **options: Any) -> Iterator[Any]:
    try:
        # INT96 is Spark's timestamp. In nanoseconds, 9999-12-31 would wrap round to 1816.
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us", **options) as file:
            yield file
    except pa.ArrowException as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0]}") from error


def types_in(path: Path, only: Collection[str] = ()) -> dict[str, pl.DataType]:
    with _opened(path) as file:
        fields = [own for own in file.schema_arrow if not only or own.name in only]
    return {own.name: arrow_column(pa.nulls(0, own.type)).dtype() for own in fields}


def large_parquet(path: Path, used: Mapping[str, pl.DataType]) -> Iterator[Table]:
    with _opened(path) as file:
        metadata = file.metadata
    if not metadata.num_rows:
        return
    plain = {name for name, dtype in used.items() if dtype == pl.String}
    with _opened(
        path,
        metadata=metadata,
        read_dictionary=sorted(plain & _coded(metadata)),
        buffer_size=1 << 18,
        pre_buffer=False,
        page_checksum_verification=True,
    ) as file:
        for batch in file.iter_batches(chunk_rows(len(used)), columns=list(used)):
            columns = {name: _column(batch[name], dtype) for name, dtype in used.items()}
            yield Table(columns, batch.num_rows)


def _coded(metadata: Any) -> set[str]:
    """The columns whose codes can be taken from the file, which spares hashing their text."""
    group = metadata.row_group(0)
    return {
        own.path_in_schema
        for own in map(group.column, range(group.num_columns))
        if own.has_dictionary_page and own.total_uncompressed_size < _CODED_BYTES * own.num_values
    }


def _column(cells: Any, dtype: pl.DataType) -> Column:
    if not (pa.types.is_dictionary(cells.type) and dtype in (pl.String, pl.Categorical, pl.Enum)):
        return PolarsColumn(arrow_column(cells).series())
    values, codes = cells.dictionary.to_pylist(), pl.Series(cells.indices)
    return PackedText.of(coded(codes, values), dtype)
