"""One target, by its PID: attaching to it, and taking a dump."""
