#include "maps.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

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
        if (mapping_parse(line, &mapping))
            each(context, &mapping);
    fclose(file);
}
