/* One tick: find the threads that matter, in every target, and sample them. */
#pragma once
#include <stdbool.h>

/* Where the kernel has no `sched`, a tick needs a look a moment before it. Returns whether it took one. */
bool tick_take_first_look(void);
bool tick_has_displaced_any(void);
void tick_take(void);
