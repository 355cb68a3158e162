"""Looks frames up in a table of places in libraries' code.

A place is written `FILE:FUNCTION`: how the file's path ends, and the function's name without its class, which frames
lack before Python 3.11.
"""

from typing import Generic, TypeVar

from stillframe.attach.cpython.stacks import Frame

_Value = TypeVar("_Value")


class Places(Generic[_Value]):
    def __init__(self, *rows: tuple[str, _Value]) -> None:
        self.rows = rows
        self._by_function: dict[str, list[tuple[str, _Value]]] = {}
        for place, value in rows:
            file, _, function = place.rpartition(":")
            self._by_function.setdefault(function, []).append((f"/{file}", value))

    def of(self, frame: Frame) -> list[_Value]:
        rows = self._by_function.get(frame.function.rpartition(".")[2])
        return [value for file, value in rows if f"/{frame.file}".endswith(file)] if rows else []

    def __contains__(self, frame: Frame) -> bool:
        return bool(self.of(frame))


def any_of(*places: str) -> Places[None]:
    return Places(*((place, None) for place in places))


def is_at(place: str, frame: Frame) -> bool:
    file, _, function = place.rpartition(":")
    return frame.function.rpartition(".")[2] == function and f"/{frame.file}".endswith(f"/{file}")


def is_on(lines: range | None, frame: Frame) -> bool:
    """`lines` count from the function's first. They tell two waits in one function apart where nothing else does."""
    return lines is None or frame.line - frame.first_line in lines
