"""The prompt of `oddsmith dmx`."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings

from oddsmith.dmx.errors import may_hold_secrets
from oddsmith.dmx.parsing import is_finished
from oddsmith.errors import OddsmithError

HISTORY = "~/.oddsmith_history"
_LEAVING = re.compile(r"\s*(exit|quit)\s*;?\s*", re.IGNORECASE)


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


def converse(run: Callable[[str], object]) -> None:
    keys = KeyBindings()

    @keys.add("enter")
    def _(event: Any) -> None:
        buffer = event.current_buffer
        if not buffer.text.strip() or _LEAVING.fullmatch(buffer.text) or is_finished(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline()

    session = PromptSession[str](
        "dmx> ", multiline=True, prompt_continuation="...> ", history=_history(), key_bindings=keys
    )
    print("End a statement with ; or GO. To leave, type exit or press Ctrl-D.")
    while True:
        try:
            if _LEAVING.fullmatch(text := session.prompt()):
                return
            run(text)
        except OddsmithError as error:
            print(f"Error: {error}", file=sys.stderr)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
