"""VBA's Format, for numbers and dates."""

import re
from itertools import pairwise

import polars as pl

from oddsmith.dmx.conversions import as_date, as_number, as_text, computed, kind_of
from oddsmith.dmx.errors import NotSupportedError
from oddsmith.notes import quoted

_NAMED = {
    "currency": "$#,##0.00",
    "fixed": "0.00",
    "standard": "#,##0.00",
    "percent": "0.00%",
    "scientific": "0.00E+00",
    "short date": "m/d/yyyy",
    "medium date": "dd-mmm-yy",
    "long date": "dddd, mmmm d, yyyy",
    "short time": "hh:nn",
    "medium time": "hh:nn AM/PM",
    "long time": "h:nn:ss AM/PM",
}
_WORDS = {"yes/no": ("Yes", "No"), "true/false": ("True", "False"), "on/off": ("On", "Off")}
_LITERAL = r'"[^"]*"|\\.'
_AROUND = rf"(?:{_LITERAL}|[^0#.,;])*+"
_SECTION = re.compile(rf"((?:{_LITERAL}|[^;])*+);", re.DOTALL)
_NUMBER = re.compile(rf"({_AROUND})([#0,]*)(\.0*#*)?(?:([eE])([+-])(0+))?({_AROUND})", re.DOTALL)
_DATE_PART = re.compile(
    rf"{_LITERAL}|am/pm|yyyy|yy|m{{1,4}}|d{{1,4}}|hh?|nn?|ss?|.", re.I | re.DOTALL
)
_STRFTIME = {
    "yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "m": "%-m",
    "dddd": "%A", "ddd": "%a", "dd": "%d", "d": "%-d", "hh": "%H", "h": "%-H",
    "nn": "%M", "n": "%-M", "ss": "%S", "s": "%-S", "am/pm": "%p", "q": "%q",
}  # fmt: skip
_MOST_DIGITS = 15


def formatted(values: pl.Series, pattern: str) -> pl.Series:
    name = pattern.strip().lower()
    if name in ("", "general number", "general date"):
        return as_text(values)
    if name in ("<", ">"):
        text = as_text(values)
        return text.str.to_lowercase() if name == "<" else text.str.to_uppercase()
    if name in _WORDS:
        return pl.Series(_WORDS[name]).gather((as_number(values) == 0).cast(pl.UInt8))
    pattern = _NAMED.get(name, pattern)
    if kind_of(values) == "date" or not re.search("[0#]", pattern):
        return as_date(values).dt.to_string(_for_dates(pattern))
    return _in_sections(as_number(values), pattern)


def _in_sections(values: pl.Series, pattern: str) -> pl.Series:
    """A second section is for negative numbers, and a third for zero."""
    first, *others = _SECTION.findall(f"{pattern};")
    text = _numbers(values, first)
    for section, applies in zip(others, (values < 0, values == 0), strict=False):
        if section:
            sizes = values.cast(pl.Float64).abs()
            text = _numbers(sizes, section).zip_with(applies.fill_null(False), text)
    return text


def _plain(text: str) -> str:
    return re.sub(_LITERAL, lambda own: own[0][1:].removesuffix('"' * (own[0][0] == '"')), text)


def _for_dates(pattern: str) -> str:
    parts = _DATE_PART.findall(pattern)
    codes = [part.lower() for part in parts]
    fields = [place for place, code in enumerate(codes) if code in _STRFTIME]
    for before, place in pairwise(fields):
        # After hours or before seconds, m is minutes.
        if codes[before] in ("h", "hh") and codes[place] in ("m", "mm"):
            codes[place] = "n" * len(codes[place])
        elif codes[before] in ("m", "mm") and codes[place] in ("s", "ss"):
            codes[before] = "n" * len(codes[before])
    known = _STRFTIME | ({"hh": "%I", "h": "%-I"} if "am/pm" in codes else {})
    pairs = zip(codes, parts, strict=True)
    return "".join(known.get(code) or _plain(part).replace("%", "%%") for code, part in pairs)


def _numbers(values: pl.Series, pattern: str) -> pl.Series:
    if re.fullmatch(_AROUND, pattern, re.DOTALL):  # It has no place for a digit.
        return as_text(values).str.head(0) + _plain(pattern)
    match = _NUMBER.fullmatch(pattern)
    if match is None or len(match[3] or "") > _MOST_DIGITS or match[2].endswith(","):
        raise NotSupportedError(
            f"Format does not take {quoted(pattern)}. Use 0, #, commas, a point and "
            f"up to {_MOST_DIGITS - 1} decimals, with any text around it."
        )
    before, whole, fraction, letter, plus, power, after = match.groups("")
    places, kept = len(fraction[1:]), fraction.count("0")
    scale = 100.0 ** min(2, re.sub(_LITERAL, "", before + after).count("%"))
    numbers = values.cast(pl.Float64) * scale
    exponents = numbers.abs().round_sig_figs(places + 1).log10().floor().replace(-float("inf"), 0)
    sizes = numbers.abs() / (10.0**exponents if letter else 1)
    # VBA rounds the decimal digits, so 1.005 is 1.01.
    units = (sizes * 10.0**places).round_sig_figs(_MOST_DIGITS).round(mode="half_away_from_zero")
    digits = units.cast(pl.Int128, strict=False).cast(pl.String).str.zfill(places + 1)
    head = digits.str.head(-places) if places else digits
    head = head.str.strip_chars_start("0").str.zfill(whole.count("0"))
    if "," in whole:
        groups = head.str.reverse().str.replace_all(r"\d{3}", "${0},")
        head = groups.str.strip_chars_end(",").str.reverse()
    if fraction:
        tail = digits.str.tail(places) if places else digits.str.head(0)
        head += "." + tail.str.strip_chars_end("0").str.pad_end(kept, "0")
    if letter:
        signs = pl.Series([plus.strip("-"), "-"]).gather((exponents < 0).cast(pl.UInt8))
        spelt = exponents.abs().cast(pl.Int64, strict=False).cast(pl.String).str.zfill(len(power))
        head += letter + signs + spelt
    return computed(
        lambda own, number, unit: pl.when((number < 0) & (unit > 0)).then("-" + own).otherwise(own),
        _plain(before) + head + _plain(after),
        numbers,
        units,
    )
