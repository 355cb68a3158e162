/* Lists a process's mappings. */
#pragma once
#include "os_process.h"
#include "walk/mapping.h"

/* Calls `each` in order of address. If the process has ended, there are none. A mapping is valid only
 * during the call. */
void maps_list(const struct os_process *process, void (*each)(void *context, const struct mapping *), void *context);
