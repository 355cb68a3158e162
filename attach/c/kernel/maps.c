#include "maps.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A line reads `START-END rwxp OFFSET MAJOR:MINOR INODE PATH`. */
static bool parse(char *line, struct mapping *mapping) {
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

void maps_list(const struct os_process *process, void (*each)(void *context, const struct mapping *), void *context) {
    static char *line;
    static size_t capacity;
    char name[32];
    snprintf(name, sizeof name, "%d/maps", process->reader);
    int descriptor = openat(process->directory, name, O_RDONLY | O_CLOEXEC);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!file) {
        close(descriptor);
        return;
    }
    for (struct mapping mapping; getline(&line, &capacity, file) > 0;)
        if (parse(line, &mapping))
            each(context, &mapping);
    fclose(file);
}
