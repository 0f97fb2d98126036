"""How much of a source is in memory at a time."""

from oddsmith.partitions import MOST_ROWS, split

#: A source with more cells than this goes to scratch files.
HELD_CELLS = 5_000_000
#: Of a text file, parsed at once.
BLOCK_BYTES = 1 << 24
CHUNK_ROWS, CHUNK_CELLS = 2 * MOST_ROWS, 4_000_000


def chunk_rows(width: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, width)))


def chunk_ranges(n_rows: int, width: int) -> list[range]:
    return split(n_rows, -(-n_rows // chunk_rows(width)))
