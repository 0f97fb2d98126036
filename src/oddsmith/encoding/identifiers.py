"""Telling a column that names rows from one that describes them."""

import re
from functools import lru_cache

from oddsmith.tables.text import FEW_VALUES

_NEARLY_ALL = 0.9
_THINGS = (
    "account|acct|application|case|claim|client|cust|customer|employee|emp|invoice|item|loan|"
    "member|order|passenger|patient|person|policy|product|record|respondent|row|sample|serial|"
    "student|subject|ticket|transaction|user"
)
_KEY = re.compile(
    rf"(.* )?(id|key|uid|uuid|pk|identifier)|id .*|(.* )?({_THINGS}) ?(id|key|no|nr|num|number)"
    r"|index|idx|row|row ?names?|no|nr|unnamed( \d+)?|index level \d+|level 0|"
)
_CODE = re.compile(r"(.* )?(code|zip|zip ?code|post ?code|postal|postalcode|plz|fips)( \d)?")


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


@lru_cache(maxsize=4096)
def named_like_key(name: str) -> bool:
    return _KEY.fullmatch(_words(name)) is not None


@lru_cache(maxsize=4096)
def named_like_code(name: str) -> bool:
    return named_like_key(name) or _CODE.fullmatch(_words(name)) is not None


def nearly_all_distinct(distinct: float, cells: float) -> bool:
    return distinct > 2 and distinct >= _NEARLY_ALL * cells


def is_text_identifier(distinct: float, cells: float, weight: float) -> bool:
    """A weight stands for repeated rows, but does not rescue a column that never repeats."""
    mostly_distinct = distinct > max(cells, weight) / 2 or nearly_all_distinct(distinct, cells)
    return distinct > FEW_VALUES and mostly_distinct
