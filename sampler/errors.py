class ProfileError(Exception):
    """A profile cannot be read, written or combined as asked. The message ends in the remedy."""
