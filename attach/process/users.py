"""Reads files as a process would: inside its root, and with no more rights than its user has.

The reading is done by this module as a program of its own, which takes on that user's ids so that the kernel is the
judge, and which can be given up on if a file system hangs.
"""

import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from stillframe.attach.errors import AttachError
from stillframe.attach.process.procfs import Process
from stillframe.attach.process.rooted import open_beneath

MAX_FILE, _MAX_BYTES = 2 << 20, 32 << 20
_PARENT, _START = 4, 22  # fields of `stat`
_MAX_FORKS = 64
_DAC_OVERRIDE, _SETUID = 1 << 1, 1 << 7
_CAPABILITIES_V3 = 0x20080522


class User(NamedTuple):
    """With no uid, this stands for anyone."""

    uid: int | None = None
    gid: int = 0
    groups: tuple[int, ...] = ()
    reads_all: bool = False  # it is root, with root's power over files
    may_change: bool = False  # it can still become another user


class File(NamedTuple):
    data: bytes
    changed: float  # in seconds since the epoch


def user_of(process: Process) -> User:
    status = process.status(process.living_thread())
    uids, gids = ([*map(int, status[key].split())] for key in ("Uid", "Gid"))
    # Capabilities in a user namespace of its own give it no power over our files.
    is_ours = process.read("uid_map") == Process(os.getpid()).read("uid_map")
    reads_all = uids[3] == 0 and is_ours and bool(int(status["CapEff"], 16) & _DAC_OVERRIDE)
    may_change = len({*uids}) > 1 or bool(int(status["CapPrm"], 16) & _SETUID)
    return User(uids[3], gids[3], tuple(map(int, status["Groups"].split())), reads_all, may_change)


def started(process: Process) -> float:
    """When it can have begun to load code, in seconds since the epoch. A fork has what its parent had loaded."""
    with suppress(AttachError):
        for _ in range(_MAX_FORKS):
            if not process.stat().is_fork:
                break
            process = Process(int(process.stat_fields("stat")[_PARENT]))
    since_boot = (int(process.stat_fields("stat")[_START]) + 1) / os.sysconf("SC_CLK_TCK")  # it is rounded down
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot


def read_as(user: User, root: int, paths: Sequence[str], timeout: float) -> dict[str, File]:
    """Leaves out what cannot be read, is no regular file or is too large, and what time did not allow."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[root]
    )
    try:
        output, _ = child.communicate(json.dumps([user, root, paths]).encode(), timeout)
    except subprocess.TimeoutExpired as expiry:
        child.kill()  # and not waited for, as a file system may keep it from dying
        output = expiry.output or b""
    records = map(json.loads, output.split(b"\n")[:-1])
    return {path: File(text.encode("latin-1"), changed) for path, text, changed in records}


def _become(user: User) -> bool:
    """Returns whether this process now has exactly that user's rights. Without CAP_SETUID it keeps its own ids."""
    is_them = False
    with suppress(OSError):
        if user.uid is not None:
            if {*os.getgroups(), os.getegid()} != {*user.groups, user.gid}:
                os.setgroups(user.groups)
                os.setresgid(user.gid, user.gid, user.gid)
            os.setresuid(user.uid, user.uid, user.uid)
            is_them = True
    if not (is_them and user.reads_all):
        header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)()
        if ctypes.CDLL(None).capset(header, nothing):
            sys.exit(1)
    return is_them


def _is_public(descriptor: int) -> bool:
    """Whether its mode lets everyone read this file or search this directory, and no access list may say otherwise."""
    link = f"/proc/self/fd/{descriptor}"
    wanted = 0o111 if os.path.isdir(link) else 0o444
    with suppress(OSError):
        return not os.getxattr(link, "system.posix_acl_access")
    return os.stat(link).st_mode & wanted == wanted


def _files(root: int, paths: Sequence[str], is_them: bool) -> Iterator[tuple[str, str, float]]:
    left = _MAX_BYTES
    for path in paths:
        with suppress(OSError, ValueError):
            file = open_beneath(root, path, (lambda _: True) if is_them else _is_public)
            # The files of /proc have no size, so nothing is read of them.
            if (size := os.fstat(file).st_size) <= min(MAX_FILE, left):
                left -= size
                yield path, os.pread(file, size, 0).decode("latin-1"), os.fstat(file).st_ctime


def _main() -> None:
    user, root, paths = json.load(sys.stdin)
    for record in _files(root, paths, _become(User(*user))):
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    _main()
