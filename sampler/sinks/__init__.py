"""Where unattended profiles go: a directory, and from a spool in it to other people's backends."""
