"""Reference-counted strings, which outlive any one profile and are known by ids."""

import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterable

ENTRY_BYTES = 230  # what the store spends on an entry, beside its text


class Entry:
    __slots__ = ("count", "id", "index", "text")

    def __init__(self, id_: int, text: str) -> None:
        self.id, self.text, self.count = id_, text, 0
        # The profile that used this string last, and its index there. As one tuple, no thread sees half an update.
        self.index: tuple[object, int] = (None, 0)


class StringStore:
    """Interns strings, gives each a stable id, and counts its references. Threads may share a store.

    Id 0 is the empty string, which has no count. No id is used twice. A call that raises changes nothing.
    """

    def __init__(self, max_id: int = 2**63 - 1) -> None:
        self._max_id = max_id
        self._last_id = 0
        self._reset()
        _stores.add(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._by_id = {0: Entry(0, "")}
        self._by_text = {"": self._by_id[0]}
        self._unused: set[Entry] = set()
        self._bytes_in_use = 0

    def __len__(self) -> int:
        """The number of strings that are not yet freed, without the empty one."""
        return len(self._by_id) - 1

    def get(self, id_: int, /) -> str:
        return entry_of(self, id_).text

    def intern(self, text: str, /) -> int:
        """The string's id. Its count goes up by one."""
        return self.intern_all((text,))[0]

    def intern_all(self, texts: Iterable[str], /) -> list[int]:
        if isinstance(texts, str):
            raise TypeError("intern_all takes several strings. Use intern for one")
        texts = tuple(texts)
        with self._lock:
            by_text = self._by_text
            if new := [text for text in texts if text not in by_text]:
                self._add_new(dict.fromkeys(new))
            ids = []
            for text in texts:
                entry = by_text[text]
                ids.append(entry.id)
                if not entry.count and text:
                    self._unused.discard(entry)
                    self._bytes_in_use += ENTRY_BYTES + text.__sizeof__()
                entry.count += 1
            return ids

    def _add_new(self, texts: dict[str, None]) -> None:
        for text in texts:
            if not isinstance(text, str):
                raise TypeError(f"only a str can be interned, not {type(text).__name__}")
        if self._last_id + len(texts) > self._max_id:
            raise OverflowError(f"the store has used its ids up to {self._max_id}. Make a new store")
        for text in texts:
            self._last_id += 1
            self._by_id[self._last_id] = self._by_text[text] = Entry(self._last_id, text)

    def unintern(self, id_: int, /) -> None:
        """Lowers the string's count by one. At zero it lives on until `advance_generation`."""
        self.unintern_all((id_,))

    def unintern_all(self, ids: Iterable[int], /) -> None:
        times = Counter(ids)
        times.pop(0, None)
        with self._lock:
            entries = [(entry_of(self, id_), count) for id_, count in times.items()]
            for entry, count in entries:
                if count > entry.count:
                    raise ValueError(f"string id {entry.id} would be uninterned more often than it was interned")
            for entry, count in entries:
                entry.count -= count
                if not entry.count:
                    self._unused.add(entry)
                    self._bytes_in_use -= ENTRY_BYTES + entry.text.__sizeof__()

    def advance_generation(self) -> int:
        """Frees the strings whose count is zero, and returns how many they were."""
        with self._lock:
            freed, self._unused = self._unused, set()
            for entry in freed:
                del self._by_id[entry.id], self._by_text[entry.text]
            return len(freed)


def entry_of(store: StringStore, id_: int) -> Entry:
    try:
        return store._by_id[id_]
    except KeyError:
        raise KeyError(f"string id {id_!r} is unknown, or was freed. Intern the string again") from None


def bytes_in_use(store: StringStore) -> int:
    """The bytes taken by the strings whose count is above zero."""
    return store._bytes_in_use


def _reset_after_fork() -> None:
    """A lock may be held by a thread that the child lacks. Ids keep rising, so a parent's id is never valid here."""
    for store in _stores:
        store._reset()


_stores: weakref.WeakSet[StringStore] = weakref.WeakSet()
os.register_at_fork(after_in_child=_reset_after_fork)
