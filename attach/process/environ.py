"""A process's environment variables, also where /proc/PID/environ is closed to us or has been overwritten."""

import os
from collections.abc import Iterator
from contextlib import suppress

from stillframe.attach.errors import AccessDenied, TornRead
from stillframe.attach.process.elf import Image
from stillframe.attach.process.memory import PAGE, Snapshot
from stillframe.attach.process.procfs import Process

_START, _END = 50, 51  # fields of `stat`
_MAX_BYTES = 4 << 20
_MAX_VARIABLES, _MAX_LENGTH = 20_000, 4 * PAGE  # when they are read through `environ`


def environment_of(process: Process) -> dict[str, str]:
    """The initial variables; or the current ones, if setproctitle or uWSGI overwrote those. Raises AttachError."""
    entries = _initial(process).removesuffix(b"\0").split(b"\0")
    if not all(b"=" in each for each in entries):
        with suppress(TornRead):
            entries = [*_current(process)]
    pairs = (os.fsdecode(each).partition("=") for each in reversed(entries))  # getenv takes the first
    return {name: value for name, equals, value in pairs if equals}


def _initial(process: Process) -> bytes:
    """Only the process's user may open /proc/PID/environ. CAP_SYS_PTRACE lets us read the same bytes from memory."""
    with suppress(AccessDenied):
        return os.fsencode(process.read(process.of_memory("environ")))
    start, end = map(int, process.stat_fields(process.of_memory("stat"))[_START : _END + 1] or (0, 0))
    return process.memory().read(start, min(end - start, _MAX_BYTES)) if 0 < start < end else b""


def _current(process: Process) -> Iterator[bytes]:
    """Whatever overwrites the initial variables first copies them, and points the C library's `environ` at the copy."""
    memory, executable, starts = Snapshot(process.memory()), process.executable(), process.file_starts()
    # If the program itself refers to `environ`, a copy relocation moves the variable there from the C library.
    programs = [each for each in starts if each.path == executable]
    libraries = [each for each in starts if os.path.basename(each.path).startswith(("libc.", "libc-", "ld-musl"))]
    for mapping in programs + libraries:
        image = Image(memory, mapping.start)
        if variable := image.symbol("environ") or image.symbol("__environ"):
            table = memory.word(variable)
            for entry in range(table, table + 8 * _MAX_VARIABLES, 8):
                if not (address := memory.word(entry)):
                    break
                if len(text := memory.c_string(address, _MAX_LENGTH)) < _MAX_LENGTH:  # a part would be a wrong value
                    yield text
            return
