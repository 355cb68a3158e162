"""Looks frames up in a table of places in libraries' code."""

from typing import Generic, TypeVar

from stillframe.attach.cpython.stacks import Frame

_Value = TypeVar("_Value")


class Places(Generic[_Value]):
    """A place is written `FILE:FUNCTION`: how the file's path ends, and the function's name without its class."""

    def __init__(self, *rows: tuple[str, _Value]) -> None:
        self.rows = rows
        self._by_function: dict[str, list[tuple[str, _Value]]] = {}
        for place, value in rows:
            self._by_function.setdefault(place.rpartition(":")[2], []).append((place, value))

    def of(self, frame: Frame) -> list[_Value]:
        rows = self._by_function.get(frame.function.rpartition(".")[2], ())
        return [value for place, value in rows if self.matches(place, frame)]

    @staticmethod
    def matches(place: str, frame: Frame) -> bool:
        file, _, function = place.rpartition(":")
        return frame.function.rpartition(".")[2] == function and f"/{frame.file}".endswith(f"/{file}")
