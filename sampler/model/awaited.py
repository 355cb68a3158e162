"""What `waits_for` and `waits_on` say together, as the English that follows "waiting for"."""

from stillframe.sampler.model.data import OTHER

# For each kind: one that has no name, one that has, and several.
_THINGS = {
    "lock": ("a lock", "the lock {}", "various locks"),
    "socket": ("a socket", "the socket to {}", "various sockets"),
    "file": ("a file", "the file {}", "various files"),
    "pipe": ("a pipe", "the pipe {}", "various pipes"),
    "thread": ("a thread", "thread {}", "various threads"),
    "process": ("a process", "process {}", "various processes"),
    "task": ("other tasks",) * 3,
    "sleep": ("a sleep to end",) * 3,
    "work": ("work",) * 3,
}


def phrase_for(waits_for: str, waits_on: str | None) -> str:
    if (waits_for, waits_on) == ("socket", "client"):
        return "the socket to its client"
    if waits_for not in _THINGS:
        return f"the system call {waits_for}"
    return _THINGS[waits_for][0 if waits_on is None else 2 if waits_on == OTHER else 1].format(waits_on)
