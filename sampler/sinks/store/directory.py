"""Writes and prunes a store. Several writers need no lock, because no two of them ever choose the same file name."""

import errno
import itertools
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import PurePath
from typing import BinaryIO, NamedTuple, TypeVar

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats import files
from stillframe.sampler.sinks.store.names import PROFILE, Name, kind_for, parse
from stillframe.sampler.sinks.store.private import Directory, Foreign

FLIGHT, SPOOL = "flight", "spool"  # subdirectories
NO_ROOM = errno.ENOSPC, errno.EDQUOT  # for bytes or for inodes
_LOCK = ".stillframe-lock"
_SCRATCH_LIFE = 3600  # seconds after which a temporary file counts as left behind by a writer that was killed
_PRUNING_SHARE = 0.001  # the most of our time that pruning may take, once one pass takes over 5 ms
_BLOCK = 4096
_OVERHEAD = 3 * _BLOCK  # a new file may need two new directories, and its own directory may have to grow
_FUTILE_SHARE = 0.1  # the most of the store that is deleted to make room while no write succeeds
_Result = TypeVar("_Result")


class _File(NamedTuple):
    name: Name
    folder: str
    status: os.stat_result

    @property
    def room(self) -> int:
        """The bytes that deleting the file frees."""
        return max(512 * self.status.st_blocks, _BLOCK)


class Store:
    def __init__(self, directory: str, max_age: float, max_size: int) -> None:
        self.directory = os.path.abspath(os.path.expanduser(directory))
        self.writer, self._serials = os.urandom(4).hex(), itertools.count(1)
        self.can_be_private = True
        self.evicted = 0  # files that were deleted because the volume was full
        self.before_evicting_upload: Callable[[Name], None] = lambda _: None
        self._max_age, self._max_size = max_age, max_size
        self._owners = {0, os.geteuid()}
        self._next_pruning = self._room = 0.0
        self._freed_in_vain = 0
        with self._refusing_early(), self._open(create=True) as top:
            trial = top.trial()
            self._owners.add(trial.st_uid)  # a file server may know us as another user
            self.can_be_private = not trial.st_mode & stat.S_IROTH
            for name in (FLIGHT, SPOOL) if top.is_public else ():  # made now, before another user can take the names
                with top.below(name, create=True):
                    pass

    def require(self, folder: str) -> None:
        """Raises ProfileError if the subdirectory exists and cannot be used, so that a run fails at its start."""
        with self._refusing_early(), suppress(FileNotFoundError), self._open(folder):
            pass

    @contextmanager
    def _refusing_early(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in NO_ROOM and os.path.isdir(self.directory):  # the first write will make room
                return
            remedy = "Give --store a directory that this user may write; in a container, mount a volume there"
            if isinstance(error, Foreign):
                remedy = "Give --store a directory of your own, or a setgid one that only its group may write"
            raise ProfileError(f"cannot write to the store {self.directory}: {error.strerror}. {remedy}.") from None

    def name(self, start: int, duration: int, kind: str, extension: str = PROFILE) -> Name:
        """Returns a new, unique file name. `start` and `duration` are in nanoseconds."""
        first, last = start // 10**6, (start + duration) // 10**6
        return Name(first, last - first, kind_for(kind), self.writer, next(self._serials), extension)

    def put(self, name: Name, data: bytes, folder: str = "") -> str:
        """Returns the path, or raises OSError. On a full volume, older files make way."""

        def write() -> None:
            with self._open(folder, create=True) as directory:
                directory.write(str(name), data, is_lockable=folder.startswith(SPOOL))

        self._with_room(write, len(data), name.end)
        self._room -= len(data)
        self._freed_in_vain = 0
        return os.path.join(self.directory, folder, str(name))

    def names(self, folder: str) -> list[Name]:
        """Lists the files in the folder that the store's writers made, the oldest first."""
        with suppress(OSError), self._open(folder) as directory:
            regular = ((text, each) for text, each in directory.entries() if stat.S_ISREG(each.st_mode))
            return sorted(filter(None, (parse(text) for text, each in regular if directory.trusts(each))))
        return []

    def open(self, name: Name, folder: str) -> BinaryIO:
        """Opens a file for reading and locking. Raises OSError for a link, or a file that no writer made."""
        with self._open(folder) as directory:
            return directory.open(str(name))

    def delete(self, name: Name, folder: str) -> bool:
        """Returns whether the file is gone."""
        with suppress(OSError), self._open(folder) as directory:
            return directory.delete(str(name))
        return False

    def lock_file(self) -> BinaryIO:
        """Opens the empty file that all writers lock or, if another user keeps that private, one for our user."""
        try:
            with self._open(create=True) as top:
                with suppress(OSError):
                    return self._with_room(partial(top.open, _LOCK, create=True), 0, time.time_ns() // 10**6)
                return top.open(f"{_LOCK}-{os.geteuid()}", create=True)
        except OSError as error:
            raise ProfileError(
                f"cannot lock the store {self.directory}: {error.strerror}. Give --store another directory."
            ) from None

    def prune(self) -> None:
        """Deletes our oldest files until age and size are in bounds. Any other name, and any link, is left alone."""
        began = time.monotonic()
        if began < self._next_pruning and self._room >= 0:
            return
        kept = [each for each in self._survey() if not each.folder.startswith(SPOOL)]  # spools have their own limit
        size = sum(each.status.st_size for each in kept)
        # We delete a little more than is needed, so that a full store is not listed again after every write.
        wanted = self._max_size * (0.98 if size > self._max_size else 1)
        for each in kept[:-1]:
            if size <= wanted:
                break
            size -= each.status.st_size
            self.delete(each.name, each.folder)
        self._room, spent = max(self._max_size - size, 0), time.monotonic() - began
        self._next_pruning = began + spent / _PRUNING_SHARE * (spent > 0.005)

    def _with_room(self, write: Callable[[], _Result], size: int, end: int) -> _Result:
        """Calls `write`, deleting an old file before each retry. The kernel's free space does not show every quota."""
        evictions = self._evictions(size, end)
        while True:
            try:
                return write()
            except OSError as error:
                if error.errno not in NO_ROOM or not next(evictions, False):
                    raise

    def _evictions(self, size: int, end: int) -> Iterator[bool]:
        """Frees room at each step, for a file of this size and end time. Stops when more deleting would not help."""
        kept = self._survey()
        yield True  # the survey has deleted what had expired, which may be enough
        newest = [each for each in kept if not each.folder][-1:]
        older = [each for each in kept if each.name.end <= end and each.status.st_nlink == 1 and each not in newest]
        volume, held = os.statvfs(self.directory), sum(each.room for each in older)
        if size > held + volume.f_bfree * volume.f_frsize:
            return
        # If this much has gone and the write still fails, someone else is taking the room or has overdrawn it.
        enough = size + _OVERHEAD
        limit = min(self._freed_in_vain + enough, max(enough, _FUTILE_SHARE * held))
        for each in older:
            if self._freed_in_vain >= limit:
                return
            if each.folder.startswith(SPOOL):
                self.before_evicting_upload(each.name)
            if self.delete(each.name, each.folder):
                self._freed_in_vain += each.room
                self.evicted += 1
                yield True

    def _open(self, folder: str = "", create: bool = False) -> Directory:
        """Opens the folder by its path each time, as the store may have been deleted or mounted again."""
        directory = Directory.at(self.directory, self._owners, create)
        for name in PurePath(folder).parts:
            with directory as parent:
                directory = parent.below(name, create)
        return directory

    def _survey(self) -> list[_File]:
        """Deletes what is too old, and gives the rest, the oldest first."""
        places = ["", FLIGHT]
        with (
            suppress(OSError),
            self._open(SPOOL) as spools,
        ):  # the spool of a backend that is no longer used expires too
            places += [os.path.join(SPOOL, name) for name, _ in spools.entries()]
        return sorted(each for folder in places for each in self._survey_of(folder))

    def _survey_of(self, folder: str) -> Iterator[_File]:
        now, life = time.time(), self._max_age * (2 if folder.startswith(SPOOL) else 1)
        with suppress(OSError), self._open(folder) as directory:
            for text, status in directory.entries():
                name = parse(text)
                if not stat.S_ISREG(status.st_mode) or not (name or files.SCRATCH.fullmatch(text)):
                    continue
                if (name.end / 1000 + life if name else status.st_mtime + _SCRATCH_LIFE) < now:
                    directory.delete(text)
                elif name and (not directory.is_public or directory.trusts(status)):
                    yield _File(name, folder, status)  # counting a stranger's file would push ours out
