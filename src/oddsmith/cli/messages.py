"""Messages of the library and of the parser, in the command line's own words."""

import re
from typing import Any

from cyclopts import CycloptsError, CycloptsPanel, MissingArgumentError, UnknownCommandError

#: Python's names for what a command does under another.
_COMMANDS = {
    "score": "To score rows, use `oddsmith predict MODEL DATA`.",
    "explain": "For each row's reasons, use `oddsmith predict MODEL DATA --reasons 3`.",
}
_SAME = (
    "bad|base_odds|base_score|column|cost|folds|good|inputs|keep|l1_ratio|level|offset|pdo|penalty|"
    "positive|predict_only|reasons|reference|reference_class|rename|revenue|rows|seed|target|"
    "threshold|top|toward|weights"
)
_REWORDED: list[tuple[str, Any]] = [
    (r"`\w+(=|=True)?`, or (?=--)", ""),
    (r"in `columns`", "in an option for columns"),
    (r"`interactions`", "--interaction"),
    (r"(?<=one in )`predict`|(?<=named in )`predict`", "--predict"),
    (rf"(?<=\s)`({_SAME})=?`|^`({_SAME})`", lambda own: f"--{own[1] or own[2]}".replace("_", "-")),
]


def with_options(message: object) -> str:
    """Options in place of Python's arguments."""
    text = str(message)
    for pattern, replacement in _REWORDED:
        text = re.sub(pattern, replacement, text)
    return text


def usage_panel(error: CycloptsError) -> Any:
    tokens = error.root_input_tokens or []
    if isinstance(error, UnknownCommandError) and tokens[0] in _COMMANDS:
        return CycloptsPanel(f'Unknown command "{tokens[0]}". {_COMMANDS[tokens[0]]}')
    if not isinstance(error, MissingArgumentError) or error.keyword or error.argument is None:
        return CycloptsPanel(error)
    assert error.app is not None
    name = error.argument.name
    message = f'Command "{" ".join(error.command_chain or ())}" needs {name}.'
    if name.startswith("-"):
        near = re.search(r" Did you mean .*", str(error))
        return CycloptsPanel(message + (near[0] if near else ""))
    arguments = error.app.assemble_argument_collection()
    lists = {own for each in arguments if each.parameter.consume_multiple for own in each.names}
    if taken := [token for token in tokens if token in lists]:
        message += (
            f" {taken[-1]} takes every word up to the next option, so put the files before it."
        )
    return CycloptsPanel(message)
