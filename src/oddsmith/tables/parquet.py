"""A large Parquet file, a run of rows at a time.

Polars reads a whole row group at once and many more ahead of it, which takes gigabytes.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from oddsmith.errors import DataError
from oddsmith.tables.columns import Column, PolarsColumn, coded
from oddsmith.tables.packing import PackedText
from oddsmith.tables.table import Table

_CODED_BYTES = 3  # for a cell of a column whose dictionary has all its values


def large_parquet(path: Path, used: list[str], n_rows: int) -> Iterator[Table]:
    try:
        with pq.ParquetFile(path) as file:
            metadata, schema = file.metadata, file.schema_arrow
        plain = {field.name for field in schema if _is_text(field.type)}
        with pq.ParquetFile(
            path,
            metadata=metadata,
            read_dictionary=sorted(plain & _coded(metadata)),
            buffer_size=1 << 18,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            for batch in file.iter_batches(n_rows, columns=used):
                columns = {name: _column(batch[name], name in plain) for name in used}
                yield Table(columns, batch.num_rows)
    except pa.ArrowException as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0]}") from error


def _is_text(dtype: Any) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def _coded(metadata: Any) -> set[str]:
    """The columns whose codes can be taken from the file, which spares hashing their text."""
    group = metadata.row_group(0)
    return {
        own.path_in_schema
        for own in map(group.column, range(group.num_columns))
        if own.has_dictionary_page and own.total_uncompressed_size < _CODED_BYTES * own.num_values
    }


def _column(cells: Any, is_plain: bool) -> Column:
    if not (pa.types.is_dictionary(cells.type) and _is_text(cells.type.value_type)):
        return PolarsColumn(pl.Series(cells))
    values, codes = cells.dictionary.to_pylist(), pl.Series(cells.indices)
    return PackedText.of(coded(codes, values), is_categorical=not is_plain)
