"""Directories whose new files are for our user alone, or for their group too if they are setgid.

Others may be able to write beside us, as in /tmp. So each step of a path is opened and then judged by its descriptor,
and nothing can be swapped between the check and the use.
"""

import errno
import os
import pwd
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import BinaryIO, Self

from stillframe.sampler.formats import files

_ACLS = "system.posix_acl_access", "system.posix_acl_default"
_umask_lock = threading.Lock()


class Foreign(PermissionError):
    def __init__(self, name: str, entry: os.stat_result) -> None:
        what = "is a link that belongs" if stat.S_ISLNK(entry.st_mode) else "belongs"
        super().__init__(errno.EPERM, f"{name} {what} to another user ({entry.st_uid})")


class Directory:
    """An open directory. As a context manager, it is closed at the block's end."""

    def __init__(self, descriptor: int, owners: set[int], may_share: bool) -> None:
        """`owners` are the users who count as ourselves. It may not share if a stranger could have put it there."""
        self.descriptor, self._owners, self._may_share = descriptor, owners, may_share
        status = os.fstat(descriptor)
        self._mode = status.st_mode
        self._group = status.st_gid if may_share and status.st_mode & stat.S_ISGID else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    @classmethod
    def at(cls, path: str, owners: set[int], create: bool) -> "Directory":
        """The user chose this absolute path, so it may lead through anybody's directories."""
        directory = cls(os.open("/", os.O_PATH), owners, may_share=True)
        for name in PurePath(path).parts[1:]:
            with directory as parent:
                directory = parent._enter(name, create, is_chosen=True)
        return directory

    def below(self, name: str, create: bool) -> "Directory":
        """We chose this name, so what has it must belong to a writer of the store."""
        return self._enter(name, create, is_chosen=False)

    @property
    def is_public(self) -> bool:
        return bool(self._mode & stat.S_IWOTH)

    def is_a_writers(self, entry: os.stat_result) -> bool:
        """Whether that entry is ours, root's, or that of a member of a group which shares this directory."""
        if entry.st_uid in self._owners:
            return True
        if entry.st_gid != self._group or not self._mode & stat.S_IWGRP:
            return False
        # What a stranger makes in a setgid directory gets its group as well.
        return not self.is_public or _is_member(entry.st_uid, entry.st_gid)

    def entries(self) -> Iterator[tuple[str, os.stat_result]]:
        """Links are not followed."""
        listing = os.open(".", os.O_RDONLY, dir_fd=self.descriptor)
        try:
            names = os.listdir(listing)
        finally:
            os.close(listing)
        for name in names:
            with suppress(FileNotFoundError):  # another writer has just deleted it
                yield name, os.lstat(name, dir_fd=self.descriptor)

    def write(self, name: str, data: bytes, is_lockable: bool = False) -> None:
        """The group may lock a file only if it may write it."""
        mode = self._mode_for(0o660 if is_lockable else 0o640)
        files.replace(name, data, 0o600, self.descriptor, lambda descriptor: _set_mode(descriptor, mode))

    def trial(self) -> os.stat_result:
        """What a new file is like here. It raises OSError if none can be made."""
        self.write(name := files.scratch_beside(""), b"\0")
        try:
            return os.lstat(name, dir_fd=self.descriptor)
        finally:
            self.delete(name)

    def open(self, name: str, create: bool = False) -> BinaryIO:
        """A regular file of one of the store's writers, so that it can be read and locked."""
        if create:
            mode = self._mode_for(0o660)
            with suppress(FileExistsError), _exact_modes():
                made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=self.descriptor)
                _set_mode(made, mode)
                os.close(made)
        descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.descriptor)
        if not stat.S_ISREG((entry := os.fstat(descriptor)).st_mode) or not self.is_a_writers(entry):
            os.close(descriptor)
            raise Foreign(name, entry)
        return open(descriptor, "r+b")

    def delete(self, name: str) -> bool:
        """Returns whether it is gone."""
        try:
            os.unlink(name, dir_fd=self.descriptor)
        except OSError as error:
            return error.errno == errno.ENOENT
        return True

    def _mode_for(self, most: int) -> int:
        """The group may write in what we make only if it may write here."""
        return most & (0o700 if self._group is None else 0o750 | self._mode & stat.S_IWGRP)

    def _enter(self, name: str, create: bool, is_chosen: bool) -> "Directory":
        try:
            descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=self.descriptor)
        except FileNotFoundError:
            if not create:
                raise
            self._make(name)
            return self._enter(name, False, is_chosen)
        try:
            entry = os.fstat(descriptor)
            is_link, is_ours = stat.S_ISLNK(entry.st_mode), entry.st_uid in self._owners
            may_be_planted = not is_ours and (self.is_public or not self._may_share or not is_chosen)
            if may_be_planted and (is_link or not (is_chosen or self.is_a_writers(entry))):
                raise Foreign(name, entry)
            # A stranger who made the directory before us must not choose a group to read our files.
            may_share = self._may_share and not (may_be_planted and is_chosen)
            may_share |= entry.st_gid in (os.getegid(), *os.getgroups())
            path, start = (name, self.descriptor) if is_link else (".", descriptor)
            return Directory(os.open(path, os.O_PATH | os.O_DIRECTORY, dir_fd=start), self._owners, may_share)
        finally:
            os.close(descriptor)

    def _make(self, name: str) -> None:
        mode = self._mode_for(0o770)
        with suppress(FileExistsError):  # another writer was quicker
            with _exact_modes():
                os.mkdir(name, mode, dir_fd=self.descriptor)
            made = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.descriptor)
            if os.fstat(made).st_uid in self._owners:
                _set_mode(made, mode)
            os.close(made)


@contextmanager
def _exact_modes() -> Iterator[None]:
    """A chmod afterwards would not do: another writer could come first, and the kernel clears a directory's setgid
    bit unless the caller is in its group. The umask is the whole process's, so it still keeps other users out."""
    with _umask_lock:
        before = os.umask(0o007)
        try:
            yield
        finally:
            os.umask(before)


def _set_mode(descriptor: int, mode: int) -> None:
    """An inherited ACL goes first, as the group's bits would let in everyone whom it names."""
    for acl in _ACLS:
        with suppress(OSError):
            os.removexattr(descriptor, acl)
    with suppress(OSError):  # some file systems have one mode for all files
        if (found := os.fstat(descriptor).st_mode) & 0o777 != mode:
            os.fchmod(descriptor, mode | found & stat.S_ISGID)


def _is_member(uid: int, gid: int) -> bool:
    with suppress(KeyError):
        user = pwd.getpwuid(uid)
        return gid in os.getgrouplist(user.pw_name, user.pw_gid)
    return False
