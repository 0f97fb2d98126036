"""Reading a column in PMML: its data field, and the derived fields for its value and its code."""

import string
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement

from oddsmith.export.patterns import literally
from oddsmith.export.refusals import as_floats, text_buckets
from oddsmith.solver.dense import LARGEST
from oddsmith.steps.description import BLANKS, Number, Presence, Ranges, Reading, Values, Words
from oddsmith.tables.columns import MICROSECONDS_PER_DAY

# These patterns have no square brackets, at which PMML4S cuts a constant short.
_BLANK = "(?:" + "|".join(f"{literally(own)}++" for own in BLANKS) + ")"
#: The model does not know whether a column holds dates or timestamps, and PMML has no type for
#: both, so they come as text. The groups run from the year to the seconds.
_MOMENT = (
    r"^(\d{4})-(?!00|..-00|02-3|(?:04|06|09|11)-31)(0\d|10|11|12)-((?:0|1|2)\d|30|31)"
    r"(?:(?:T| )(\d\d):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:Z|\+00:?(?:00)?)?)?\z"
)
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468.0


def node(tag: str, /, *children: Element, **attributes: object) -> Element:
    element = Element(tag, {key: str(value) for key, value in attributes.items()})
    element.extend(children)
    return element


def constant(value: str | float) -> Element:
    element = node("Constant", dataType={str: "string", int: "integer"}.get(type(value), "double"))
    element.text = str(value)
    return element


def ref(name: str) -> Element:
    return node("FieldRef", field=name)


def apply(function: str, *arguments: Element | str | float, **attributes: object) -> Element:
    children = (own if isinstance(own, Element) else constant(own) for own in arguments)
    return node("Apply", *children, function=function, **attributes)


def mapped(
    field: str, pairs: Iterable[tuple[object, object]], data_type: str, **attributes: object
) -> Element:
    table = node("InlineTable")
    for key, value in pairs:
        row = SubElement(table, "row")
        SubElement(row, "key").text, SubElement(row, "value").text = str(key), str(value)
    pair = node("FieldColumnPair", field=field, column="key")
    return node("MapValues", pair, table, outputColumn="value", dataType=data_type, **attributes)


class Fields:
    """Derived fields are named with a `prefix` that no column's name starts with."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.data: dict[str, Element] = {}
        self.derived: list[Element] = []

    def derive(self, role: str, data_type: str, expression: Element) -> str:
        name = f"{self.prefix}{len(self.derived)}_{role}"
        optype = "continuous" if data_type == "double" else "categorical"
        self.derived.append(
            node("DerivedField", expression, name=name, optype=optype, dataType=data_type)
        )
        return name

    def number(self, name: str, is_bounded: bool = True) -> str:
        field = node("DataField", name=name, optype="continuous", dataType="double")
        if is_bounded:
            limits = {"leftMargin": -LARGEST, "rightMargin": LARGEST}
            field.append(node("Interval", closure="closedClosed", **limits))
        field.append(node("Value", value="NaN", property="missing"))
        self.data[name] = field
        return name

    def _text(self, name: str) -> str:
        self.data[name] = node("DataField", name=name, optype="categorical", dataType="string")
        return name

    def cell(self, reading: Reading) -> str:
        """The field of its number, its days, or its text with any trimming done."""
        if isinstance(reading, Ranges) and reading.type == "text":
            raise text_buckets(reading.name, "PMML")
        if not isinstance(reading, Presence | Words) and reading.type == "number":
            return self.number(reading.name, isinstance(reading, Number))
        raw = self._text(reading.name)
        if isinstance(reading, Words) and not reading.trim:
            return raw
        is_filled = apply("not", apply("matches", ref(raw), rf"^{_BLANK}*\z"))
        trimmed = apply("replace", ref(raw), rf"(?s)^{_BLANK}*(.*?){_BLANK}*\z", "$1")
        text = self.derive("trimmed", "string", _unless_null(raw, apply("if", is_filled, trimmed)))
        return text if isinstance(reading, Presence | Words) else self._days(text)

    def _days(self, text: str) -> str:
        """By arithmetic, since evaluators differ on turning text into a date."""
        is_date = apply("matches", ref(text), _MOMENT)
        checked = self.derive("date", "string", apply("if", is_date, ref(text), "not an ISO date"))

        def part(role: str, group: int) -> Element:
            return ref(
                self.derive(role, "double", apply("replace", ref(checked), _MOMENT, f"0${group}"))
            )

        def floor(dividend: Element, divisor: float) -> Element:
            return apply("floor", apply("/", dividend, divisor))

        # Years are counted from March, so that a leap day comes last.
        months = apply("sum", apply("*", part("year", 1), 12.0), part("month", 2), -3.0)
        months = ref(self.derive("months", "double", months))
        years = ref(self.derive("years", "double", floor(months, 12.0)))
        month = apply("-", months, apply("*", years, 12.0))
        days = apply(
            "sum",
            floor(apply("*", years, 1461.0), 4.0),
            apply("-", floor(years, 400.0), floor(years, 100.0)),
            floor(apply("+", apply("*", month, 153.0), 2.0), 5.0),
            part("day", 3),
            -1 - _DAYS_FROM_MARCH_OF_YEAR_0,
        )
        microseconds = apply(
            "sum",
            apply("*", days, float(MICROSECONDS_PER_DAY)),
            apply("*", part("hours", 4), 3600e6),
            apply("*", part("minutes", 5), 60e6),
            apply("round", apply("*", part("seconds", 6), 1e6)),
        )
        moment = apply("/", microseconds, float(MICROSECONDS_PER_DAY))
        return self.derive("days", "double", _unless_null(text, moment))

    def value(self, reading: Number, cell: str) -> str:
        fill = reading.fill - reading.origin
        return self.derive(
            "value", "double", apply("-", ref(cell), reading.origin, mapMissingTo=fill)
        )

    def code(self, reading: Reading, cell: str) -> str:
        null = 1 if isinstance(reading, Number) else reading.null
        filled: Element | int = 0
        if isinstance(reading, Presence):
            filled = reading.filled
        elif isinstance(reading, Words):
            filled = self._matched(reading, cell)
        elif isinstance(reading, Ranges):
            filled = _bucket(reading, cell)
        elif isinstance(reading, Values):
            pairs = ((value, code) for code, value in enumerate(as_floats(reading)))
            # Adding zero turns -0.0, which Java tells from 0.0, into that.
            plain = self.derive("state", "double", apply("+", ref(cell), 0.0))
            filled = mapped(plain, pairs, "integer", defaultValue=reading.unseen)
        return self.derive(
            "code", "integer", apply("if", apply("isMissing", ref(cell)), null, filled)
        )

    def _matched(self, reading: Words, text: str) -> Element:
        found = constant(reading.unseen)
        tables = [(text, reading.exact)]
        if reading.folded or reading.whole:
            # PMML's `lowercase` would fold other letters too.
            used, folding = set("".join(word for word, _ in reading.folded)), ref(text)
            for letter in sorted(used.intersection(string.ascii_lowercase)):
                folding = apply("replace", folding, letter.upper(), letter)
            tables.append((self.derive("folded", "string", folding), reading.folded))
        if reading.whole:
            is_whole = apply("matches", ref(text), r"\.0+\z")
            whole = apply("if", is_whole, apply("replace", ref(text), r"(?s)^(.*)\.0+\z", "$1"))
            tables.append((self.derive("whole", "string", whole), reading.whole))
        for field, table in reversed(tables):
            if table:
                own = self.derive("match", "integer", mapped(field, table, "integer"))
                found = apply("if", apply("isMissing", ref(own)), found, ref(own))
        return found


def _unless_null(field: str, expression: Element) -> Element:
    return apply("if", apply("isNotMissing", ref(field)), expression)


def _bucket(reading: Ranges, cell: str) -> Element | int:
    if not reading.cuts:
        return reading.codes[0]
    bins = []
    for code, left, right in zip(
        reading.codes, [None, *reading.cuts], [*reading.cuts, None], strict=True
    ):
        margins = {"leftMargin": left, "rightMargin": right}
        given = {side: margin for side, margin in margins.items() if margin is not None}
        closure = "openOpen" if left is None else "closedOpen"
        bins.append(
            node("DiscretizeBin", node("Interval", closure=closure, **given), binValue=code)
        )
    return node("Discretize", *bins, field=cell, dataType="integer")
