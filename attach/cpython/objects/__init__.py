"""Python objects in a target's memory. An object is its address, and 0 is "no such object"."""
