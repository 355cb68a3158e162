"""Directories whose new files are for our user alone, or for their group too if they are setgid.

Other users may be able to write beside us, as in /tmp. So each step of a path is opened first and then checked through
its descriptor, and nothing can be swapped between the check and the use.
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
        """`owners` are the uids that count as ours. `may_share` is False if a stranger may have made the directory."""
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
        """Opens an absolute path. The user chose it, so it may lead through anybody's directories."""
        directory = cls(os.open("/", os.O_PATH), owners, may_share=True)
        for name in PurePath(path).parts[1:]:
            with directory as parent:
                directory = parent._enter(name, create, is_chosen=True)
        return directory

    def below(self, name: str, create: bool) -> "Directory":
        """Opens a subdirectory. We chose its name, so it must belong to a writer of the store."""
        return self._enter(name, create, is_chosen=False)

    @property
    def is_public(self) -> bool:
        return bool(self._mode & stat.S_IWOTH)

    def trusts(self, entry: os.stat_result) -> bool:
        """Returns whether the entry belongs to us, to root, or to a member of the group that shares this directory."""
        if entry.st_uid in self._owners:
            return True
        if entry.st_gid != self._group or not self._mode & stat.S_IWGRP:
            return False
        # In a public setgid directory the group proves nothing, as a stranger's new files get it too.
        return not self.is_public or _is_member(entry.st_uid, entry.st_gid)

    def entries(self) -> Iterator[tuple[str, os.stat_result]]:
        """Yields each name with its status, and follows no link."""
        listing = os.open(".", os.O_RDONLY, dir_fd=self.descriptor)
        try:
            names = os.listdir(listing)
        finally:
            os.close(listing)
        for name in names:
            with suppress(FileNotFoundError):  # another writer has just deleted it
                yield name, os.lstat(name, dir_fd=self.descriptor)

    def write(self, name: str, data: bytes, is_lockable: bool = False) -> None:
        """A lockable file is writable by the group, as locking needs write access."""
        mode = self._mode_for(0o660 if is_lockable else 0o640)
        files.replace(name, data, 0o600, self.descriptor, lambda descriptor: _set_mode(descriptor, mode))

    def trial(self) -> os.stat_result:
        """Makes and deletes a file, to learn the owner and mode that new files get. Raises OSError if it cannot."""
        self.write(name := files.scratch_beside(""), b"\0")
        try:
            return os.lstat(name, dir_fd=self.descriptor)
        finally:
            self.delete(name)

    def open(self, name: str, create: bool = False) -> BinaryIO:
        """Opens a file for reading and locking. It must be a regular file that one of the store's writers made."""
        if create:
            mode = self._mode_for(0o660)
            with suppress(FileExistsError), _exact_modes():
                made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=self.descriptor)
                _set_mode(made, mode)
                os.close(made)
        descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.descriptor)
        if not stat.S_ISREG((entry := os.fstat(descriptor)).st_mode) or not self.trusts(entry):
            os.close(descriptor)
            raise Foreign(name, entry)
        return open(descriptor, "r+b")

    def delete(self, name: str) -> bool:
        """Returns whether the file is gone."""
        try:
            os.unlink(name, dir_fd=self.descriptor)
        except OSError as error:
            return error.errno == errno.ENOENT
        return True

    def _mode_for(self, most: int) -> int:
        """Limits a new entry's mode. A sharing group may write to the entry only if it may write to this directory."""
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
            if may_be_planted and (is_link or not (is_chosen or self.trusts(entry))):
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
    """Sets the umask so that new entries get the group's bits. A later chmod would not do: another writer could come
    first, and chmod clears a directory's setgid bit unless the caller is in its group. The umask applies to all our
    threads, so it still keeps other users out."""
    with _umask_lock:
        before = os.umask(0o007)
        try:
            yield
        finally:
            os.umask(before)


def _set_mode(descriptor: int, mode: int) -> None:
    """Removes any inherited ACL first, as the group's bits would let in everyone whom the ACL names."""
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
