"""Labels: the path language, the built-in sources as data, and turning what a path has found into labels."""
