"""What can go wrong with a target. A message names the cause and ends in the remedy."""

import errno
import os


class AttachError(Exception):
    """The base of every error that is reported without a traceback."""


class TargetGone(AttachError):
    """The process does not exist, or no longer does."""


class AccessDenied(AttachError):
    """The kernel does not let us read or stop the process."""


class OutOfDescriptors(AttachError):
    NUMBERS = errno.EMFILE, errno.ENFILE

    def __init__(self, *_: object) -> None:
        super().__init__(
            "stillframe has no file descriptors left (too many open files). Raise its limit, as with `ulimit -n` "
            "or systemd's LimitNOFILE, or follow fewer processes."
        )


class Unsupported(AttachError):
    """The process is not a CPython that we can read."""


class NotPython(Unsupported):
    """No interpreter is loaded in the process, at least not yet."""


class NotReady(Unsupported):
    """An interpreter is loaded, but has not started or has shut down."""


class TornRead(AttachError):
    """Memory was not mapped, or did not hold what it should. Usually the target changed it while we read."""

    def __init__(self, address: int) -> None:
        super().__init__(f"the target's memory at {address:#x} changed while it was read. Try again.")
        self.address = address


class LaunchError(AttachError):
    def __init__(self, program: str, number: int) -> None:
        remedy = f"Try `-- python {program}`" if program.endswith(".py") else "Check the command after `--`"
        super().__init__(f"cannot run {program}: {os.strerror(number)}. {remedy}.")
        self.status = 127 if number == errno.ENOENT else 126  # the exit status that a shell would give
