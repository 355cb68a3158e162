"""The limits on a file that is read, and the error that every reader raises."""

MAX_BYTES = 1 << 30  # for a file, and for what it unpacks to
MAX_DEPTH = 100_000
TOO_LARGE = f"it holds over {MAX_BYTES >> 30} GiB. Record for less time, or at a lower rate."
TOO_DEEP = f"it has a stack of over {MAX_DEPTH:,} frames. Give a file that a profiler wrote."


class Unreadable(Exception):
    """The message says what is wrong with a file and what to do. `load` adds the file's name."""
