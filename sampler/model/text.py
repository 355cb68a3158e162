"""Keeps the target's names and labels from acting on a terminal or a line-based file."""


def printable(text: str) -> str:
    """With line breaks, escapes, direction overrides and lone surrogates spelled out as in Python."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
