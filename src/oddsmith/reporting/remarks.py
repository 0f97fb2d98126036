"""The notes that open the page, each under a few plain words."""

import re
from typing import NamedTuple

from oddsmith.notes import Note
from oddsmith.reporting.findings import Findings
from oddsmith.reporting.origins import WORDING

_MOST = 60
#: By kind of note. Those that can make a model untrustworthy come first.
_HEADINGS = {
    "leak": "An input may give the answer away",
    "separation": "Some values always have the same outcome",
    "prior": "The rows are too few to settle every effect",
    "penalty": "Effects are made smaller on purpose",
    "merged": "The model is combined from parts",
    "usage": "One target helps to predict another",
    "selection": "Not everything was modelled",
    "sample": "Only some cases were used",
    "identifier": "Identifiers are not used",
    "aliased": "An input repeats what others say",
    "constant": "An input never changes",
    "empty": "An input has no values",
    "missing": "Some values are missing",
    "pooled": "Rare values are not told apart",
    "spellings": "Some values have several spellings",
    "reference": "What values are compared with",
}
#: What evaluation says of measures that the page does not show.
_UNSHOWN = ("Hosmer-Lemeshow", "so the mean counts its precision", "percentage error")
#: A last sentence that names an argument is for whoever fits the model, not for the page's reader.
_ADVICE = re.compile(r"(?<=\.) [A-Z][\w ]*`\w+=?`[\w ]*\.\Z")


class Remark(NamedTuple):
    heading: str
    text: str


def remarks_of(findings: Findings) -> list[Remark]:
    ranks = {kind: rank for rank, kind in enumerate(_HEADINGS)}
    notes = sorted(findings.model.notes, key=lambda own: ranks.get(own.kind, len(ranks)))
    found = [Remark(_HEADINGS.get(own.kind, ""), _ADVICE.sub("", str(own))) for own in notes]
    if len(found) > _MOST:
        found[_MOST:] = [Remark("", f"The model's `notes` has {len(found) - _MOST:,} more.")]
    measuring = (own for result in findings.evaluations.values() for own in result.notes)
    found += [Remark("In measuring", str(own)) for own in filter(_bears_on_page, measuring)]
    found += [Remark("", own) for own in findings.omissions]
    return list(dict.fromkeys([Remark(*WORDING[findings.origin]), *found]))


def _bears_on_page(note: Note) -> bool:
    return note.kind != "undefined" or not any(words in note.message for words in _UNSHOWN)
