class OutputError(Exception):
    """A profile cannot be written where it was asked for. The message ends in the remedy."""
