"""The prompt of `oddsmith dmx`."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings

from oddsmith.dmx.errors import may_hold_secrets
from oddsmith.dmx.parsing import is_finished, parse
from oddsmith.errors import OddsmithError

HISTORY = "~/.oddsmith_history"
_LEAVING = re.compile(r"\s*(exit|quit)\s*;?\s*", re.IGNORECASE)
_ASKING = re.compile(r"\s*help\s*;?\s*", re.IGNORECASE)
_HELP = """\
End a statement with ; or GO. Ctrl-C cancels it. To leave, type exit or press Ctrl-D.
  List     SELECT MODEL_NAME FROM $system.DMSCHEMA_MINING_MODELS;
  Create   CREATE MINING MODEL m (Id LONG KEY, Age LONG CONTINUOUS, Buys LONG DISCRETE PREDICT)
             USING Microsoft_Logistic_Regression;
  Train    INSERT INTO m (Id, Age, Buys) OPENQUERY(Shop, 'SELECT Id, Age, Buys FROM People');
  Inspect  SELECT * FROM m.CONTENT;
  Predict  SELECT Buys FROM m NATURAL PREDICTION JOIN (SELECT 35 AS Age) AS t;
OPENQUERY reads a source that was named at the start, as with --source Shop=FOLDER."""


class _DiscreetHistory(FileHistory):
    def store_string(self, string: str) -> None:
        if not may_hold_secrets(string):
            super().store_string(string)


def _history() -> History:
    try:
        (path := Path(HISTORY).expanduser()).touch(mode=0o600)
    except OSError, RuntimeError:  # There is no home to write to.
        return InMemoryHistory()
    return _DiscreetHistory(path)


def converse(run: Callable[[str], list[Any]]) -> None:
    """`run` prints the rowsets of some statements, and returns an item for each."""
    keys = KeyBindings()

    @keys.add("enter")
    def _(event: Any) -> None:
        buffer = event.current_buffer
        is_command = _LEAVING.fullmatch(buffer.text) or _ASKING.fullmatch(buffer.text)
        if not buffer.text.strip() or is_command or is_finished(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline()

    @Condition
    def is_on_a_new_line() -> bool:
        document = session.default_buffer.document
        return document.is_cursor_at_the_end and document.text.endswith("\n")

    @keys.add("c-d", filter=is_on_a_new_line)
    def _(event: Any) -> None:
        """Someone who wants to leave does not want half a statement run."""
        event.current_buffer.append_to_history()
        event.app.exit(exception=KeyboardInterrupt)

    session = PromptSession[str](
        "dmx> ", multiline=True, prompt_continuation="...> ", history=_history(), key_bindings=keys
    )
    print(
        "End a statement with ; or GO. Type help for examples. To leave, type exit or press Ctrl-D."
    )
    while True:
        try:
            if _LEAVING.fullmatch(text := session.prompt()):
                return
            if _ASKING.fullmatch(text):
                print(_HELP)
            elif parse(text) and not run(text):
                print("Done.")
        except OddsmithError as error:
            print(f"Error: {error}", file=sys.stderr)
        except KeyboardInterrupt:
            print("Cancelled.", file=sys.stderr)
        except EOFError:
            return
