#include "lines.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void lines_of(const char *path, void (*each)(char *line)) {
    static char text[8192];
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), size = 0, got;
    while (file >= 0 && (got = syscall(SYS_read, file, text + size, sizeof text - size)) > 0) {
        char *line = text, *end = text + size + got;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = 0;
            each(line);
        }
        size = (end - line) % sizeof text;
        memmove(text, line, size);
    }
    if (file >= 0)
        syscall(SYS_close, file);
}
