"""Opens a file as a process with another root directory would, without trusting what lies there."""

import errno
import os
import stat
from collections.abc import Callable
from itertools import islice

from stillframe.attach.process.memory import Descriptor

_MAX_LINKS = 40
_MAX_NAMES = 100_000


def open_beneath(root: int, path: str, admits: Callable[[int], bool] = lambda _: True) -> Descriptor:
    """Opens a regular file for reading. Links and `..` are resolved with the directory `root` as `/`.

    Opening a device or a FIFO can have effects or block, so the file's type is checked through an O_PATH descriptor.
    `admits` is given such a descriptor of the file, and of each directory on the way to it.
    """
    return reopen_regular(_locate(root, path, admits), path)


def list_beneath(root: int, path: str) -> list[str]:
    """The names in a directory, or the first of them if it is huge."""
    located = _locate(root, path)
    with os.scandir(f"/proc/self/fd/{located}") as entries:
        return [entry.name for entry in islice(entries, _MAX_NAMES)]


def _locate(root: int, path: str, admits: Callable[[int], bool] = lambda _: True) -> int:
    parents: list[int] = [root]
    names, links = path.split("/")[::-1], 0
    while names:
        name = names.pop()
        if name == "..":
            del parents[max(len(parents) - 1, 1) :]
        elif name not in ("", "."):
            found = Descriptor(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parents[-1]))
            if not stat.S_ISLNK(os.fstat(found).st_mode):
                parents.append(found)
                if not admits(found):
                    raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
            elif (links := links + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
            else:
                target = os.readlink("", dir_fd=found)
                names += target.split("/")[::-1]
                parents = [root] if target.startswith("/") else parents
    return parents[-1]


def reopen_regular(located: int, path: str) -> Descriptor:
    """Opens for reading the file behind an O_PATH descriptor, provided that it is a regular one."""
    if not stat.S_ISREG(os.fstat(located).st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return Descriptor(os.open(f"/proc/self/fd/{located}", os.O_RDONLY | os.O_NONBLOCK))
