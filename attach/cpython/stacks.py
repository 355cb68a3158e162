"""What every reader gives for a thread: its frames and its labels."""

from collections.abc import Iterator
from typing import NamedTuple

Labels = tuple[tuple[str, str], ...]


class Native(NamedTuple):
    """Where a native frame's instruction is. Addresses are the library's own, and so the same in every process."""

    address: int  # of the instruction; in a caller, one that lies inside its call
    start: int  # this and the next two describe the library's executable segment that has the address
    end: int
    offset: int  # the position in the file that is loaded at `start`
    build_id: str  # in hex; empty if the library has none


class Frame(NamedTuple):
    function: str
    file: str = ""  # for a native frame, its library
    line: int = 0  # 0 if it is not known
    first_line: int = 0  # of the function
    native: Native | None = None


# These stand for no function.
TRUNCATED = Frame("[truncated]")
COLLECTING = Frame("[garbage collection]")
NATIVE_GAP = Frame("[missing native frames]")
GENERATED = Frame("[generated code]")  # machine code that is in no file
STAND_INS = TRUNCATED, COLLECTING, NATIVE_GAP, GENERATED  # in the order of the wire's StandIn


def is_python(frame: Frame) -> bool:
    return not frame.native and bool(frame.file or frame not in STAND_INS)  # having a file spares the comparisons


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
