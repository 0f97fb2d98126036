"""The command line: arguments in, text out."""

import gc
import io
import os
import sys
import warnings

from oddsmith.errors import OddsmithError, OddsmithWarning


def run() -> None:
    """As a process of its own. Looking for garbage among the libraries' objects, as they are
    imported and again at the exit, would be a quarter of a small job."""
    gc.set_threshold(100_000)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Exit with 1 for an error that the user can mend, and with 2 for wrong usage."""
    from cyclopts import CycloptsError

    # They add their commands to the app.
    from oddsmith.cli import cards, evaluation, exports, merging, predicting, reports, scripts  # noqa: F401
    from oddsmith.cli.commands import app
    from oddsmith.cli.messages import with_options

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", OddsmithWarning)
            warnings.showwarning = lambda message, *_, **__: print(
                f"Warning: {with_options(message)}", file=sys.stderr
            )
            app(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        sys.exit(2)
    except OddsmithError as error:
        sys.exit(f"Error: {with_options(error)}")
    except MemoryError:
        sys.exit("Error: There is not enough memory for this table. Use fewer rows or columns.")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # The reader has what it wants, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
