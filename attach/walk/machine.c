#include "machine.h"

#include <fcntl.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "seat.h"

#define PROCFS 0x9fa0

/* A container may have another file mounted in its place, as lxcfs does, and gVisor's is made up. */
static int open_load(void)
{
    struct statfs system;
    int file = seat_has_switches() ? open("/proc/loadavg", O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0 || (!fstatfs(file, &system) && system.f_type == PROCFS))
        return file;
    close(file);
    return -1;
}

bool machine_is_idle(void)
{
    static bool is_opened;
    static int file;
    if (!is_opened)
        file = open_load();
    is_opened = true;
    char text[128];
    ssize_t size = file < 0 ? 0 : pread(file, text, sizeof text, 0);
    return size > 0 && memmem(text, size, " 1/", 3);
}
