"""The summary, as text and as HTML."""

import html
import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.encoding.inputs import MISSING, State, label
from oddsmith.model.estimate import LikelihoodRatio
from oddsmith.model.storage import Parts
from oddsmith.native import Indices
from oddsmith.notes import counted, listing, names, quoted

WIDTH = 100
_MOST_LISTED, _LARGEST = 1000, 50
_METHODS = {
    "ml": "maximum likelihood",
    "firth": "Firth's bias-reduced likelihood",
    "penalized": "penalized likelihood",
    "merged": "merged from parts",
}
_HEADINGS = ["Term", "Estimate", "Std. error", "z", "p", "Odds ratio", "95% limits"]


@dataclass(frozen=True)
class Summary:
    title: str
    facts: list[tuple[str, str]]
    #: A caption and rows of cells for each modelled class. The first row holds the headings.
    tables: list[tuple[str, list[list[str]]]]
    legend: str
    measures: list[tuple[str, str]]
    notes: list[str]


def summarise(
    parts: Parts, table: pl.DataFrame, test: LikelihoodRatio, aic: float, bic: float
) -> Summary:
    encoding, response, estimate, _, notes = parts
    classes = [MISSING if own is None else own for own in response.classes]
    reference, *modelled = (classes[k] for k in response.solver_order)
    totals = dict(zip([reference, *modelled], estimate.class_totals.tolist(), strict=True))
    cases = sum(totals.values())
    rows = f"{estimate.n_rows:,}"
    if response.has_weights or response.type != "labels":
        rows += f", standing for {counted(cases, 'case')}"
    meaning = " (1 is a success)" if response.type == "trials" else ""
    facts = [
        ("Models", f"the odds of {names(modelled)} against {quoted(reference)}{meaning}"),
        ("Rows used", rows),
        ("Classes", class_shares({c: totals[c] for c in classes})),
        ("Method", _METHODS[estimate.method]),
    ]
    if response.has_offset:
        facts.append(
            ("Offset", quoted(response.offset) if response.offset else "given as an array")
        )

    size = len(estimate.terms)
    shown, omitted = _shown(parts)
    tables = [
        (
            f"{quoted(c)} against {quoted(reference)}",
            _cells(
                [table.row(i * size + j, named=True) for j in shown.tolist()],
                test.p_value is not None,
            ),
        )
        for i, c in enumerate(modelled)
    ]
    bases = [
        f"{c.name}={label(c.states[c.reference])}"
        for c in encoding.discrete
        if c.name != encoding.full_factor
    ]
    legend = "An odds ratio above 1 raises the odds: it is per unit of a number"
    legend += f", and for a state it compares with {listing(bases, 50)}." if bases else "."

    numbers = {f"{c.name}={MISSING}" for c in encoding.numbers if c.has_missing}
    if any(row[0] in numbers for row in tables[0][1]):
        legend += (
            f" A number's {MISSING} term compares with a value of 0, so it can point the other way "
            "from a scorecard or a report, which compare with the average."
        )
    if encoding.nested:
        legend += " An item of a nested table compares with its absence."

    legend += omitted

    null = estimate.null_log_likelihood
    value = f"{estimate.log_likelihood:,.3f}" + (", approximate" * (estimate.method == "merged"))
    measures = [
        ("Log-likelihood", f"{value} (with no inputs {null:,.3f})"),
        ("McFadden's R2", f"{1 - estimate.log_likelihood / null:.4f}" if null else "undefined"),
    ]
    if not math.isnan(aic):
        measures.append(("AIC, BIC", f"{aic:,.2f}, {bic:,.2f}"))
    if test.p_value is not None:
        result = spelt_test(test.statistic, test.df, test.p_value)
        measures.insert(1, ("Likelihood ratio", result))
    title = f"Logistic regression of {quoted(response.target.name)}"
    return Summary(title, facts, tables, printable(legend), measures, list(map(str, notes)))


def _shown(parts: Parts) -> tuple[Indices, str]:
    """Which terms to list, and a sentence on the rest."""
    encoding, estimate = parts.encoding, parts.estimate
    shown, sentence = np.arange(len(estimate.terms)), ""
    sizes = np.abs(estimate.coefficients).max(axis=0)
    sizes[: encoding.intercept] = np.inf
    if estimate.penalty is not None and estimate.penalty.l1_ratio and not sizes.all():
        shown = np.flatnonzero(sizes)
        sentence = f" Not listed: {counted(len(sizes) - len(shown), 'term')} set to zero."
    if len(shown) > _MOST_LISTED and math.isnan(estimate.n_parameters):
        sizes *= np.sqrt(encoding.variances({})[estimate.terms])
        sentence += (
            f" Of {len(shown):,} terms, these are the {_LARGEST} with the largest standardised "
            "effects; `table()` has them all."
        )
        shown = np.sort(np.argpartition(-sizes, _LARGEST)[:_LARGEST])
    return shown, sentence


def _cells(table: list[dict[str, Any]], tested: bool) -> list[list[str]]:
    if any(row["standard_error"] is None for row in table):
        terms = ((row["term"], row["estimate"]) for row in table)
        cells = ([printable(term), spelt_number(value), _ratio(value)] for term, value in terms)
        return [[*_HEADINGS[:2], _HEADINGS[5]], *cells]
    rows = [_HEADINGS]
    for row in table:
        rows.append(
            [
                printable(row["term"]),
                spelt_number(row["estimate"]),
                spelt_number(row["standard_error"]),
                f"{row['z']:.2f}" if tested else "",
                _p_value(row["p"]) if tested else "",
                _ratio(row["estimate"]),
                f"{_ratio(row['lower'])} to {_ratio(row['upper'])}",
            ]
        )
    return rows if tested else [row[:3] + row[5:] for row in rows]


def class_shares(totals: Mapping[State, float]) -> str:
    cases = sum(totals.values())
    return listing(f"{quoted(c)} {spelt_count(n)} ({n / cases:.1%})" for c, n in totals.items())


def spelt_test(statistic: float, df: int, p_value: float) -> str:
    p = "< 0.0001" if p_value < 1e-4 else f"= {p_value:.4f}"
    return f"{statistic:,.2f} on {df:,} df, p {p}"


def spelt_count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or value >= 1000 else f"{value:.4g}"


def spelt_number(value: float) -> str:
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e5 or value == 0 else f"{value:.2e}"


def _ratio(log_odds: float) -> str:
    """With enough digits to tell a small effect from none."""
    if abs(log_odds) > 700:
        return "inf" if log_odds > 0 else "0"
    if not -7 < log_odds < 11:
        return f"{math.exp(log_odds):.1e}"
    size = abs(log_odds)
    if size > 0.01 or not size:
        return f"{math.exp(log_odds):.3f}"
    if size < 1e-9:
        return f"1{log_odds:+.1e}"
    return f"{math.exp(log_odds):.{max(5, 1 - math.floor(math.log10(size)))}f}"


def _p_value(p: float) -> str:
    return "<0.0001" if p < 1e-4 else f"{p:.4f}"


def printable(text: str) -> str:
    """A user's control characters must not reach a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_text(summary: Summary) -> str:
    from rich.cells import cell_len

    def wrapped(text: str, first: str = "") -> str:
        indent = " " * len(first)
        return textwrap.fill(
            text,
            WIDTH,
            initial_indent=first,
            subsequent_indent=indent,
            break_on_hyphens=False,
            break_long_words=False,
        )

    def pairs(items: list[tuple[str, str]]) -> str:
        width = max(len(name) for name, _ in items or [("", "")]) + 2
        return "\n".join(wrapped(value, name.ljust(width)) for name, value in items)

    sections = [summary.title, pairs(summary.facts)]
    # Tables with the same headings line up with each other.
    alike: dict[tuple[str, ...], list[list[str]]] = {}
    for _, rows in summary.tables:
        alike.setdefault(tuple(rows[0]), []).extend(rows)
    widths_under = {
        headings: [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
        for headings, rows in alike.items()
    }
    for caption, rows in summary.tables:
        widths = widths_under[tuple(rows[0])]
        lines = [caption] if len(summary.tables) > 1 else []
        for term, *cells in rows:
            numbers = "".join(
                cell.rjust(width + 2) for cell, width in zip(cells, widths[1:], strict=True)
            )
            lines.append(term + " " * (widths[0] - cell_len(term)) + numbers)
        sections.append("\n".join(lines))
    sections += [wrapped(summary.legend), pairs(summary.measures)]
    if summary.notes:
        sections.append("\n".join(["Notes", *(wrapped(note, "- ") for note in summary.notes)]))
    return "\n\n".join(filter(None, sections))


def as_html(summary: Summary) -> str:
    def tag(name: str, text: str, align: str = "left") -> str:
        return f'<{name} style="text-align:{align}">{html.escape(text)}</{name}>'

    def pairs(items: list[tuple[str, str]]) -> str:
        return (
            "<table>"
            + "".join(f"<tr>{tag('th', k)}{tag('td', v)}</tr>" for k, v in items)
            + "</table>"
        )

    def row(cells: list[str], name: str) -> str:
        return (
            "<tr>"
            + tag(name, cells[0])
            + "".join(tag(name, c, "right") for c in cells[1:])
            + "</tr>"
        )

    parts = [tag("h3", summary.title), pairs(summary.facts)]
    for caption, (headings, *rows) in summary.tables:
        body = "".join(row(cells, "td") for cells in rows)
        parts.append(f"<table>{tag('caption', caption)}{row(headings, 'th')}{body}</table>")
    parts += [tag("p", summary.legend), pairs(summary.measures)]
    if summary.notes:
        parts += [
            tag("h4", "Notes"),
            "<ul>" + "".join(tag("li", note) for note in summary.notes) + "</ul>",
        ]
    return "<div>" + "\n".join(parts) + "</div>"
