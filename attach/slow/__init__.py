"""The pure-Python engine: a helper process that does what attach/walk/ does, slowly and plainly.

It is the fallback where the C helper was not built, and the oracle against which that one is tested.
"""
