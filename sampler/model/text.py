"""Escapes the target's names and labels, so that they cannot control a terminal or break a line-based file."""

MAX_NAME = 100


def printable(text: str) -> str:
    """Spells out line breaks, control characters, direction overrides and lone surrogates as Python escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def elided(text: str, width: int = MAX_NAME) -> str:
    """Cuts from the middle, and keeps more of the end. Routes, paths and tests' names often begin alike."""
    head = (width - 1) // 4
    return printable(text if len(text) <= width else f"{text[:head]}…{text[head + 1 - width :]}")


def shortened(text: str, width: int = MAX_NAME) -> str:
    return printable(text if len(text) <= width else text[: width - 1] + "…")
