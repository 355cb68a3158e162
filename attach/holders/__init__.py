"""Finds who holds a process's memory, by following references from outside. attach/c/holders/ has the hot loop."""
