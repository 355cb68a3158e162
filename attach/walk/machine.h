/* The kernel's count of the tasks that can run, on the whole machine. */
#pragma once
#include <stdbool.h>

/* Whether we are the only one just now, so that no thread of any target is on a CPU. False if that cannot be told. */
bool machine_is_idle(void);
