"""The heap probe, from outside: launching a command with it, and reading its table."""
