"""Native frames: the names of their functions, and their place among Python's frames."""
