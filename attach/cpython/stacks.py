"""What every reader gives for a thread: its frames and its labels."""

from collections.abc import Iterator
from typing import NamedTuple

Labels = tuple[tuple[str, str], ...]


class Frame(NamedTuple):
    function: str
    file: str = ""
    line: int = 0  # 0 if it is not known
    first_line: int = 0  # of the function


TRUNCATED = Frame("[truncated]")


class Stack:
    """A frame and its callers. Stacks share their callers, and compare by identity."""

    __slots__ = ("caller", "frame")

    def __init__(self, frame: Frame, caller: "Stack | None") -> None:
        self.frame = frame
        self.caller = caller

    def __iter__(self) -> Iterator[Frame]:
        """Innermost first."""
        stack: Stack | None = self
        while stack:
            yield stack.frame
            stack = stack.caller
