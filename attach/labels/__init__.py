"""Labels: the path language, the sources as data, and turning what a path has found into labels."""
