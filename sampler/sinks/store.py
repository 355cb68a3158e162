"""A directory of profiles, as its writers use it. They need no lock: no two ever choose one name."""

import itertools
import os
import time
from contextlib import suppress
from glob import escape, glob

from sampler import files
from sampler.errors import ProfileError
from sampler.sinks.names import PROFILE, Name, kind_for, parse

FLIGHT, SPOOL = "flight", "spool"  # subdirectories
_SCRATCH_LIFE = 3600
_PRUNING_SHARE = 0.001  # of our time, at most, once it takes long enough to matter


class Store:
    def __init__(self, directory: str, max_age: float, max_size: int) -> None:
        self.directory = os.path.abspath(os.path.expanduser(directory))
        self._max_age, self._max_size = max_age, max_size
        self._writer, self._serials = os.urandom(4).hex(), itertools.count(1)
        self._next_pruning = self._room = 0.0
        try:
            os.makedirs(self.directory, exist_ok=True)
            files.try_beside(os.path.join(self.directory, "any"))
        except OSError as error:
            remedy = "Give --store a directory that this user may write; in a container, mount a volume there"
            raise ProfileError(f"cannot write to the store {directory}: {error.strerror}. {remedy}.") from None

    def name(self, start: int, duration: int, kind: str, extension: str = PROFILE) -> Name:
        """Times are in nanoseconds."""
        first, last = start // 10**6, (start + duration) // 10**6
        return Name(first, last - first, kind_for(kind), self._writer, next(self._serials), extension)

    def put(self, name: Name, data: bytes, within: str = "") -> str:
        """Returns the path, or raises OSError."""
        os.makedirs(directory := os.path.join(self.directory, within), exist_ok=True)
        files.replace(path := os.path.join(directory, str(name)), data)
        self._room -= len(data)
        return path

    def prune(self) -> None:
        """Deletes our oldest files until age and size are in bounds. Any other name, and any link, is left alone."""
        began = time.monotonic()
        if began < self._next_pruning and self._room >= 0:
            return
        kept = sorted(self._survey(self.directory) + self._survey(os.path.join(self.directory, FLIGHT)))
        for spool in glob(os.path.join(escape(self.directory), SPOOL, "*")):  # one that nobody serves must go too
            self._survey(spool, patience=2)
        size = sum(each for _, each, _ in kept)
        # A little more than is needed, so that a full store is not listed again after every write.
        wanted = self._max_size * (0.98 if size > self._max_size else 1)
        for _, each, path in kept[:-1]:
            if size <= wanted:
                break
            size -= each
            _delete(path)
        self._room, spent = max(self._max_size - size, 0), time.monotonic() - began
        self._next_pruning = began + spent / _PRUNING_SHARE * (spent > 0.005)

    def _survey(self, directory: str, patience: int = 1) -> list[tuple[Name, int, str]]:
        """Deletes what is too old, and gives the rest with sizes and paths."""
        kept, now = [], time.time()
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # another writer was quicker
                    name = parse(entry.name)
                    if not entry.is_file(follow_symlinks=False) or not (name or files.SCRATCH.fullmatch(entry.name)):
                        continue
                    expires = (
                        name.end / 1000 + patience * self._max_age if name else entry.stat().st_mtime + _SCRATCH_LIFE
                    )
                    if expires < now:
                        _delete(entry.path)
                    elif name:
                        kept.append((name, entry.stat().st_size, entry.path))
        return kept


def _delete(path: str) -> None:
    with suppress(FileNotFoundError, PermissionError):
        os.unlink(path)
