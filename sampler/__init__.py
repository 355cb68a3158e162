"""What did a process do over time, and who wants to know? Builds, writes and shows profiles."""

__version__ = "0.1.0"
