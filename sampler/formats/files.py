"""Atomic writes: a file is there whole or not at all, even after a crash of the machine."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

SCRATCH = re.compile(r"\.stillframe-[0-9a-f]{12}")
Prepare = Callable[[int], None]


def scratch_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".stillframe-{os.urandom(6).hex()}")


def create(
    path: str, data: bytes, mode: int = 0o666, dir_fd: int | None = None, prepare: Prepare | None = None
) -> None:
    """Writes a new file and syncs it. `prepare` is called with its descriptor while it is still empty."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=dir_fd)
    try:
        with open(descriptor, "wb") as file:
            if prepare:
                prepare(descriptor)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
    except OSError:
        os.unlink(path, dir_fd=dir_fd)
        raise


def replace(
    path: str, data: bytes, mode: int = 0o666, dir_fd: int | None = None, prepare: Prepare | None = None
) -> None:
    create(scratch := scratch_beside(path), data, mode, dir_fd, prepare)
    try:
        os.replace(scratch, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except OSError:
        os.unlink(scratch, dir_fd=dir_fd)
        raise
    with suppress(OSError):  # not every file system can sync a directory, and not every directory can be opened
        directory = os.open(os.path.dirname(path) or ".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=dir_fd)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
