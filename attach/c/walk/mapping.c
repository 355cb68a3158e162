#include "mapping.h"

#include <stdlib.h>
#include <string.h>

/* A line reads `START-END rwxp OFFSET MAJOR:MINOR INODE PATH`. */
bool mapping_parse(char *line, struct mapping *mapping) {
    mapping->start = strtoull(line, &line, 16);
    mapping->end = *line ? strtoull(line + 1, &line, 16) : 0;
    if (strnlen(line, 5) < 5)
        return false;
    mapping->is_executable = line[3] == 'x';
    mapping->offset = strtoull(line + 5, &line, 16);
    line = *line ? strchrnul(line + 1, ' ') : line;
    mapping->inode = strtoull(line, &line, 10);
    mapping->path = line += strspn(line, " ");
    *strchrnul(line, '\n') = 0;
    return true;
}
