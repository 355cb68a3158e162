"""CPython in another process: the layout of each version, its objects, and finding its runtime and modules."""
