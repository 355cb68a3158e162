/* Lists a process's mappings. */
#pragma once
#include "os_process.h"

struct mapping {
    u64 start, end, offset, inode;
    bool is_executable;
    const char *path; /* valid only during the call; empty if there is none */
};

/* Calls `each` in order of address. If the process has ended, there are none. */
void maps_list(const struct os_process *process, void (*each)(void *context, const struct mapping *), void *context);
