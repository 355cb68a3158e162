"""What `type=` chooses: a kind of stored file, and one of its values."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.sinks.store.names import text_of_kind
from stillframe.sampler.sinks.store.query import HEAP, HEAP_TYPES, TIME_KINDS, is_state, kind_among


class Type(NamedTuple):
    kind: str  # as a file's name spells it
    value: str | None = None  # None is the main one

    @property
    def is_state(self) -> bool:
        return is_state(self.kind, self.value)

    def __str__(self) -> str:
        """A spelling that means the same to an agent in any mode."""
        if self.value and self.kind == HEAP:
            return self.value
        return text_of_kind(self.kind) + f":{self.value}" * bool(self.value)


WALL_CPU = Type("wall", "cpu")
_OF_TIME = {str(each): each for each in (WALL_CPU, *(Type(kind, "samples") for kind in TIME_KINDS))}


def type_of(spelled: str | None, mode: str, stored: Collection[str]) -> Type:
    """`spelled` is a kind or a value's name, as `--type` takes it. `stored` are the kinds that the store has."""
    wanted, kinds = (spelled or mode).lower(), {mode, *stored}
    if wanted == "samples":
        return Type(mode, wanted)
    if wanted in _OF_TIME and _OF_TIME[wanted].kind in kinds:
        return _OF_TIME[wanted]
    if exact := [kind for kind in kinds if text_of_kind(kind) == spelled]:  # events' names may differ only in case
        return Type(exact[0])
    with suppress(ProfileError):
        kind = kind_among(kinds, wanted, "")
        return Type(kind, wanted if wanted != kind and wanted in (*HEAP_TYPES, "cpu") else None)
    listed = ", ".join(sorted(map(text_of_kind, kinds)))
    raise ValueError(f"the store has no profiles of type {wanted!r}. Give one of {listed}")


def types_among(kinds: Collection[str]) -> list[Type]:
    """The types that are worth offering."""
    further = {"wall": [WALL_CPU], HEAP: [Type(HEAP, "alloc_space")]}
    ordered = sorted(kinds, key=lambda kind: (kind not in TIME_KINDS, kind != HEAP, kind))
    return [each for kind in ordered for each in (Type(kind), *further.get(kind, ()))]
