"""A column's code in ONNX."""

import string
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np
from onnx import TensorProto, numpy_helper

from oddsmith.export.onnx_graph import ML_DOMAIN, Graph
from oddsmith.export.patterns import BLANK, literally
from oddsmith.export.refusals import ExportError, as_floats, text_buckets
from oddsmith.notes import quoted
from oddsmith.steps.description import Number, Presence, Ranges, Reading, Words

#: Characters of states in one pattern. RE2 refuses a pattern that needs much memory.
_LONGEST_PATTERN = 5000
_BLANKS = f"{BLANK}*"


def element_type(reading: Reading) -> int:
    """A boolean comes as a number, so that it can be null."""
    is_text = isinstance(reading, Presence) or reading.type == "text"
    return TensorProto.STRING if is_text else TensorProto.DOUBLE


def code(graph: Graph, reading: Reading) -> str:
    name = reading.name
    if isinstance(reading, Number):
        return graph("Cast", graph("IsNaN", name), to=TensorProto.INT64)
    if isinstance(reading, Presence):
        return graph("Where", _matches(graph, name, _BLANKS), reading.null, reading.filled)
    if isinstance(reading, Words) and reading.type == "text":
        return _of_text(graph, reading)
    if isinstance(reading, Ranges):
        filled = _bucket(graph, reading)
    elif isinstance(reading, Words):
        codes = dict(reading.folded)
        truths = [codes.get(word, reading.unseen) for word in ("false", "true")]
        filled = _looked_up(graph, name, [0.0, 1.0], truths, reading.unseen)
    else:
        values = as_floats(reading)
        filled = _looked_up(graph, name, values, list(range(len(values))), reading.unseen)
    return graph("Where", graph("IsNaN", name), reading.null, filled)


def _looked_up(graph: Graph, name: str, keys: list[float], codes: list[int], unseen: int) -> str:
    return graph(
        "LabelEncoder",
        name,
        domain=ML_DOMAIN,
        keys_tensor=numpy_helper.from_array(np.array(keys, np.float64)),
        values_tensor=numpy_helper.from_array(np.array(codes, np.int64)),
        default_tensor=numpy_helper.from_array(np.array([unseen], np.int64)),
    )


def _bucket(graph: Graph, reading: Ranges) -> str:
    if reading.type == "text":
        raise text_buckets(reading.name, "ONNX")
    reached = graph("GreaterOrEqual", graph.as_column(reading.name), [-np.inf, *reading.cuts])
    count = graph("ReduceSum", graph("Cast", reached, to=TensorProto.INT64), [1], keepdims=0)
    return graph("Gather", [reading.null, *reading.codes], count)


def _of_text(graph: Graph, reading: Words) -> str:
    """ONNX cannot trim, and its lower case follows the locale, so text is matched by patterns."""
    if any(text == "" for text, _ in reading.exact):
        raise ExportError(
            f"In ONNX the empty string is a null, but in {quoted(reading.name)} it is a state. "
            "Fit with those cells as nulls, or without exact=True."
        )
    blanks = _BLANKS if reading.trim else ""
    found: str | int = reading.unseen
    rules: list[tuple[tuple[tuple[str, int], ...], Callable[[str], str], str]] = [
        (reading.whole, literally, r"\.0+"),
        (reading.folded, _in_any_case, ""),
        (reading.exact, literally, ""),
    ]
    for table, spelt, ending in rules:
        if table:
            patterns = [(spelt(text), own + 1) for text, own in table]
            own = _numbered(graph, reading.name, patterns, f"{blanks}(?:{{}}){ending}{blanks}")
            found = graph("Where", graph("Equal", own, 0), found, graph("Sub", own, 1))
    return graph("Where", _matches(graph, reading.name, f"(?:{blanks})"), reading.null, found)


def _numbered(graph: Graph, name: str, patterns: list[tuple[str, int]], frame: str) -> str:
    """The number of the one pattern that matches, or 0. There is a match for each of its bits,
    since one for each state would be slow."""
    bits = []
    for bit in range(max(own for _, own in patterns).bit_length()):
        if having := [pattern for pattern, own in patterns if own >> bit & 1]:
            runs = (_matches(graph, name, frame.replace("{}", run)) for run in _joined(having))
            bits.append(graph("Where", reduce(partial(graph, "Or"), runs), 1 << bit, 0))
    return reduce(partial(graph, "Add"), bits)


def _joined(patterns: list[str]) -> Iterator[str]:
    start, size = 0, 0
    for stop, pattern in enumerate(patterns, 1):
        if (size := size + len(pattern)) > _LONGEST_PATTERN or stop == len(patterns):
            yield "|".join(patterns[start:stop])
            start, size = stop, 0


def _matches(graph: Graph, name: str, pattern: str) -> str:
    return graph("RegexFullMatch", name, pattern=pattern)


def _in_any_case(text: str) -> str:
    letters = string.ascii_lowercase
    return "".join(f"[{own}{own.upper()}]" if own in letters else literally(own) for own in text)
