"""The page: its parts put into the template, which escapes every name and state."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

from altair.utils.schemapi import debug_mode
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from oddsmith.mining.summary import summarise
from oddsmith.model.model import Model
from oddsmith.model.summary import printable
from oddsmith.notes import counted, listing
from oddsmith.partitions import single_threaded_blas
from oddsmith.reporting import sections
from oddsmith.reporting.calculator import MOST_WEIGHTS, calculator_of
from oddsmith.reporting.drawing import Easel
from oddsmith.reporting.fields import Choice
from oddsmith.reporting.findings import Findings
from oddsmith.reporting.measures import measures_of
from oddsmith.reporting.remarks import remarks_of
from oddsmith.reporting.targets import Target
from oddsmith.reporting.wording import named, percentage, shortened
from oddsmith.version import __version__

#: In all: the classes that have their own odds ratios and favours, and the listed coefficients.
_MOST_CLASSES, _MOST_COEFFICIENTS = 6, 1000


def page_of(findings: Findings) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests["choice"] = lambda field: isinstance(field, Choice)
    environment.filters |= {"shortened": shortened, "printable": printable}
    environment.filters["split_at_code"] = re.compile(r"(?<= )`([a-z_]+=?)`").split
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = _asset("page.css"), _asset("calculator.js") + _asset("page.js")
    policy = (
        f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    # Altair checks each piece of a chart against its schema, which takes longer than drawing it.
    with debug_mode(False), single_threaded_blas:
        parts = [_part(findings, target) for target in findings.targets]
    targets = listing(dict.fromkeys(named(own.source) for own in findings.targets))
    return environment.from_string(_asset("page.html")).render(
        policy=Markup(policy),
        style=Markup(style),
        script=Markup(script),
        version=__version__,
        title=findings.title
        or f"What predicts {named(parts[0]['name']) if len(parts) == 1 else targets}",
        description=_description(findings),
        origin=findings.origin,
        remarks=remarks_of(findings),
        parts=parts,
        details=_details(findings),
    )


def _asset(name: str) -> str:
    return (files("oddsmith.reporting") / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _part(findings: Findings, target: Target) -> dict[str, Any]:
    result, n_targets = findings.evaluations.get(target.name), len(findings.targets)
    most_classes, easel = _MOST_CLASSES // n_targets, Easel()
    return {
        "name": target.name,
        "importance": sections.importance(easel, target),
        "odds": sections.odds_ratios(easel, target, most_classes),
        "effects": sections.effects(easel, target, result is not None),
        "favours": sections.favours(easel, target, most_classes),
        "measures": result and measures_of(easel, findings, result),
        "calculator": calculator_of(findings.model, target, MOST_WEIGHTS // n_targets),
    }


def _description(findings: Findings) -> str:
    model, target = findings.model, findings.targets[0]
    if isinstance(model, Model):
        inputs = counted(len(model.scorer.needed), "input")
        sentence = f"A logistic regression on {inputs}, fitted to {counted(model.n_rows, 'row')}."
    else:
        inputs = counted(len(model.inputs), "input")
        sentence = f"A mining model on {inputs}, fitted to {counted(model.n_fitted, 'case')}."
    if len(findings.targets) > 1 or target.shares is None:
        return sentence
    if target.positive is None:
        return f"{sentence} It tells apart {len(target.classes):,} classes."
    positive, share = target.classes[target.positive], target.shares[target.positive]
    return (
        f"{sentence} It gives the probability of {named(positive)}, which was the outcome of "
        f"{percentage(share)} of those cases."
    )


def _details(findings: Findings) -> dict[str, Any]:
    """The summary that the model prints, with its tables cut short."""
    model = findings.model
    summary = model._summary() if isinstance(model, Model) else summarise(model.network)
    tables, room = [], _MOST_COEFFICIENTS
    for caption, (headings, *rows) in summary.tables:
        if room > 0:
            tables.append((caption, headings, rows[:room]))
        room -= len(rows)
    return {
        "facts": [*summary.facts, *summary.measures],
        "tables": tables,
        "legend": summary.legend + f" {counted(-room, 'more row')} are not listed." * (room < 0),
    }
