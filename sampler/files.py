"""Files that are there whole or not at all, even after a crash of the machine."""

import os
import re
from contextlib import suppress

SCRATCH = re.compile(r"\.stillframe-[0-9a-f]{12}")


def scratch_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".stillframe-{os.urandom(6).hex()}")


def create(path: str, data: bytes, mode: int = 0o666) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
    except OSError:
        os.unlink(path)
        raise


def replace(path: str, data: bytes, mode: int = 0o666) -> None:
    create(scratch := scratch_beside(path), data, mode)
    try:
        os.replace(scratch, path)
    except OSError:
        os.unlink(scratch)
        raise
    with suppress(OSError):  # not every file system can, nor every directory be read
        directory = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)


def try_beside(path: str) -> None:
    """Raises OSError now if a file could not be made there."""
    create(trial := scratch_beside(path), b"\0")
    os.unlink(trial)
