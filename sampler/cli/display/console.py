"""Progress and diagnostics, on stderr. A failed write is ignored, so that a closed terminal loses no profile."""

import os
import sys
from contextlib import suppress

from stillframe.sampler.model.text import printable

_progress_shown = False


def _write(text: str) -> None:
    with suppress(OSError):  # unbuffered, so that nothing is left to fail at exit
        os.write(2, text.encode(sys.stderr.encoding, "backslashreplace"))


def progress(text: str) -> None:
    """Shows `text` in place of the last progress line, on a terminal only."""
    global _progress_shown
    with suppress(OSError):
        width = os.get_terminal_size(2).columns or 80
        _write(f"\r{text[: width - 1]}\x1b[K")
        _progress_shown = bool(text)


def say(text: str) -> None:
    if _progress_shown:
        progress("")
    _write("".join(printable(line) + "\n" for line in text.split("\n")))


def warn(text: str) -> None:
    say(f"stillframe: warning: {text}")


def error(text: str) -> None:
    say(f"stillframe: error: {text}")
