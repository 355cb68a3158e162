/* The helper's main loop, which keeps the time for every target. It never blocks on the profiler or on a target. */
#pragma once
#include <sys/types.h>

/* Runs until the profiler says to quit, or is gone. Returns the exit status. */
int loop_run(int commands, int records, pid_t profiler);
