"""Pieces of regular expressions, for RE2 and Java."""

from oddsmith.steps.description import BLANKS


def literally(text: str) -> str:
    return "".join(
        own if own.isascii() and own.isalnum() else f"\\x{{{ord(own):x}}}" for own in text
    )


BLANK = f"[{literally(BLANKS)}]"
