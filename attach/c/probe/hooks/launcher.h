/* The probe's dealings with the *launcher*, `stillframe heap`, which names it in LD_PRELOAD. */
#pragma once
#include "probe/table.h"

extern struct launch {
    char socket[64], token[64];
    u64 interval, depth, capacity, inherit, native;
} launch;

/* The table of this process, for the profiler to find from outside; NULL if it has none. */
extern struct header *stillframe_heap;

/* Fills `launch` from the environment, and restores that unless descendants are to have the probe too. */
void launcher_read_variables(void);
/* Sends the table's descriptor to the launcher. Except in a fork, it then waits for the launcher to add the layout. */
bool launcher_hand_over(int table, bool is_fork);
