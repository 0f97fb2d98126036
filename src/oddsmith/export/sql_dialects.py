"""Where the databases differ in ways that sqlglot does not bridge.

Each template is an expression in the dialect's own SQL, about the column x.
"""

from string import ascii_lowercase, ascii_uppercase
from typing import Literal

from msgspec import Struct

from oddsmith.export.patterns import BLANK
from oddsmith.export.refusals import ExportError
from oddsmith.notes import names, quoted
from oddsmith.tables.numerals import NULL_WORDS

_TRANSLATED = f"TRANSLATE(x, '{ascii_uppercase}', '{ascii_lowercase}')"


class Dialect(Struct, frozen=True, kw_only=True):
    #: As sqlglot and people know it.
    name: str
    title: str
    #: A double, with null for NaN.
    number: str
    #: The same, for comparing: a float32 0.07 must not fall below a cut at 0.07.
    decimal: str | None = None
    #: Microseconds since 1970, whatever the session's time zone.
    microseconds: str
    #: Text that compares by code point, whatever the column's collation.
    text: str
    #: Of such text: with A-Z, and no other letters, in lower case; and trimmed, if TRIM is slow.
    folded: str = _TRANSLATED
    trimmed: str | None = None
    #: Of a column of any type.
    is_nan: str | None = None
    is_boolean: str | None = None
    #: How a character that cannot be seen is written: by its code in a function, or as an escape.
    character: Literal["CHR", "CHAR", "NCHAR", "'", "E'"]
    #: It reads 1e0 as a decimal.
    casts_literals: bool = False
    #: What stops it from inlining a subquery, and so repeating its work at each use of a column.
    fence: Literal["", "offset", "limit"] = ""
    most_columns: int | None = None
    longest_name: int | None = None
    #: A pattern that no name may hold.
    forbidden: str = r"\x00"
    ignores_case: bool = True


_NULL_WORDS = ", ".join(f"'{word}'" for word in NULL_WORDS)

# SQLite casts any text to a number without complaint. What it cannot read is made infinite, and
# so gets no score. Its own date functions stop at milliseconds.
_SQLITE_NUMBER = f"""CASE WHEN TYPEOF(x) <> 'text' OR CAST(x AS REAL) = x THEN CAST(x AS REAL)
    WHEN LOWER(TRIM(x)) IN ({_NULL_WORDS}) THEN NULL ELSE 9e999 END"""
_SQLITE_MICROSECONDS = f"""CASE WHEN x IS NULL OR LOWER(TRIM(x)) IN ({_NULL_WORDS}) THEN NULL
    WHEN NOT x LIKE '____-__-__%' THEN 9e999
    ELSE COALESCE(1000000 * STRFTIME('%s', SUBSTR(x, 1, 19) || LTRIM(SUBSTR(x, 20), '.0123456789'))
        + CASE SUBSTR(x, 20, 1) WHEN '.' THEN ROUND(1e6 * SUBSTR(x, 20)) ELSE 0 END, 9e999) END"""
_NOT_NAN = "NULLIF(CAST({} AS DOUBLE), CAST('NaN' AS DOUBLE))"
# DuckDB loads a CSV file's numbers as text if a cell among them is a space or NA.
_DUCKDB_NUMBER = f"""CASE WHEN TYPEOF(x) = 'VARCHAR'
    AND LOWER(TRIM(CAST(x AS TEXT))) IN ({_NULL_WORDS}) THEN NULL ELSE {_NOT_NAN} END"""

DIALECTS = (
    Dialect(
        name="tsql",
        title="T-SQL",
        number="CAST(x AS FLOAT)",
        microseconds="""DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIME2),
            CAST(SWITCHOFFSET(CAST(x AS DATETIMEOFFSET), 0) AS DATETIME2))""",
        text="CAST(x AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2",
        character="NCHAR",
        most_columns=4096,
        longest_name=128,
        forbidden=r"\x00|\$\(|[\r\n]",  # sqlcmd acts on $(name), and on GO at the start of a line.
    ),
    Dialect(
        name="postgres",
        title="PostgreSQL",
        number=_NOT_NAN.format("x"),
        decimal=_NOT_NAN.format("CAST(x AS TEXT)"),
        microseconds="EXTRACT(EPOCH FROM x) * 1000000",
        text='CAST(x AS TEXT) COLLATE "C"',
        folded="LOWER(x)",
        is_nan="""CAST(PG_TYPEOF(x) AS TEXT) IN ('real', 'double precision', 'numeric')
            AND CAST(x AS TEXT) = 'NaN'""",
        is_boolean="CAST(PG_TYPEOF(x) AS TEXT) = 'boolean'",
        character="E'",
        casts_literals=True,
        fence="offset",
        most_columns=1664,
        longest_name=63,
        ignores_case=False,
    ),
    Dialect(
        name="duckdb",
        title="DuckDB",
        number=_DUCKDB_NUMBER.format("x"),
        decimal=_DUCKDB_NUMBER.format("CAST(x AS TEXT)"),
        microseconds="EPOCH_US(x)",
        text='CAST(x AS TEXT) COLLATE "C"',
        folded=f"CASE WHEN STRLEN(x) = LENGTH(x) THEN LOWER(x) ELSE {_TRANSLATED} END",
        trimmed=f"REGEXP_REPLACE(x, '^{BLANK}+|{BLANK}+$', '', 'g')",
        is_nan="TYPEOF(x) IN ('FLOAT', 'DOUBLE') AND CAST(x AS TEXT) IN ('nan', '-nan')",
        is_boolean="TYPEOF(x) = 'BOOLEAN'",
        character="CHR",
    ),
    Dialect(
        name="sqlite",
        title="SQLite",
        number=_SQLITE_NUMBER,
        microseconds=_SQLITE_MICROSECONDS,
        text="CAST(x AS TEXT) COLLATE BINARY",
        folded="LOWER(x)",
        character="CHAR",
        fence="limit",
        most_columns=2000,
    ),
    Dialect(
        name="spark",
        title="Spark",
        number=_NOT_NAN.format("x"),
        decimal=_NOT_NAN.format("CAST(x AS STRING)"),
        # TIMESTAMPDIFF would move a time that the session's zone skips in spring.
        microseconds="""UNIX_MICROS(CASE TYPEOF(x) WHEN 'timestamp' THEN CAST(x AS TIMESTAMP)
            ELSE CAST(CAST(CAST(x AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP) END)""",
        text="CAST(x AS STRING)",
        is_nan="TYPEOF(x) IN ('float', 'double') AND CAST(x AS STRING) = 'NaN'",
        is_boolean="TYPEOF(x) = 'boolean'",
        character="'",
        forbidden=r"\x00|\$\{",  # It substitutes ${name} before it parses.
    ),
    Dialect(
        name="snowflake",
        title="Snowflake",
        number=_NOT_NAN.format("x"),
        microseconds="""CASE WHEN TYPEOF(TO_VARIANT(x)) IN ('TIMESTAMP_TZ', 'TIMESTAMP_LTZ')
            THEN DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_TZ))
            ELSE DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_NTZ)) END""",
        text="COLLATE(CAST(x AS VARCHAR), '')",
        is_nan="TYPEOF(TO_VARIANT(x)) = 'DOUBLE' AND CAST(x AS VARCHAR) = 'NaN'",
        is_boolean="TYPEOF(TO_VARIANT(x)) = 'BOOLEAN'",
        character="'",
        casts_literals=True,
        longest_name=255,
        ignores_case=False,
    ),
    Dialect(
        name="bigquery",
        title="BigQuery",
        number="IF(IS_NAN(CAST(x AS FLOAT64)), NULL, CAST(x AS FLOAT64))",
        microseconds="UNIX_MICROS(CAST(x AS TIMESTAMP))",
        text="COLLATE(CAST(x AS STRING), '')",
        is_nan="TYPEOF(x) = 'FLOAT64' AND LOWER(CAST(x AS STRING)) = 'nan'",
        is_boolean="TYPEOF(x) = 'BOOL'",
        character="'",
        most_columns=10_000,
        longest_name=300,
        forbidden=r"""[\x00-\x1f!"$()*,./;?@\[\\\]^`{}~]""",
    ),
)


def dialect_called(name: str) -> Dialect:
    for dialect in DIALECTS:
        if str(name).lower() in (dialect.name, dialect.title.lower()):
            return dialect
    known = names(dialect.name for dialect in DIALECTS)
    raise ExportError(f"There is no SQL dialect {quoted(name)}. Choose among {known}.")
