/* Takes one tick: finds the threads to sample, in every target, and samples them. */
#pragma once
#include <stdbool.h>

/* Where the kernel has no `sched`, a tick needs a look at the counters a moment before it. This takes that look, and
 * returns whether any of those threads may be running. */
bool tick_take_first_look(void);
bool tick_has_displaced_any(void);
void tick_take(void);
