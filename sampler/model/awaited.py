"""What `waits_for` and `waits_on` say together, in English."""

from stillframe.sampler.model.data import OTHER

# For each value of `waits_for`: the words for an unnamed one, for a named one, and for several.
_THINGS = {
    "lock": ("a lock", "the lock {}", "various locks"),
    "socket": ("a socket", "the socket to {}", "various sockets"),
    "file": ("a file", "the file {}", "various files"),
    "pipe": ("a pipe", "the pipe {}", "various pipes"),
    "thread": ("another thread", "the thread {}", "various threads"),
    "process": ("a child process", "process {}", "various processes"),
    "task": ("other tasks", "the task {}", "other tasks"),
    "work": ("work", "work", "work"),
}


def thing_awaited(waits_for: str, waits_on: str | None) -> str:
    """Such as "the lock accounts". `waits_for` must not be a sleep or a system call."""
    if (waits_for, waits_on) == ("socket", "client"):
        return "the socket to its client"
    unnamed, named, several = _THINGS[waits_for]
    return unnamed if not waits_on else several if waits_on == OTHER else named.format(waits_on)


def waiting(waits_for: str, waits_on: str | None) -> str:
    """Such as "waiting for the lock accounts", "sleeping" or "waiting in ioctl()"."""
    if waits_for in _THINGS:
        return f"waiting for {thing_awaited(waits_for, waits_on)}"
    if waits_for == "sleep":
        return "sleeping"
    return f"waiting in {waits_for}()" + f" on {waits_on}" * (waits_on not in (None, "", OTHER))
