/* Reads a file of procfs without malloc, and without a point at which the thread could be cancelled. */
#pragma once

/* Calls `each` with every line, but for its newline. One of over 8 KiB may be left out. The lock must be held. */
void lines_of(const char *path, void (*each)(char *line));
