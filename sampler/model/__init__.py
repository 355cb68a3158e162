"""The profile, what can be computed from one, and the units and text that describe it. Nothing here reads a process."""
