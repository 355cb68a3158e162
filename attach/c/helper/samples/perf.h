/* Samples a thread when its perf counter overflows.
 *
 * Where the event happens in user mode, or as a system call returns, the overflow raises SIGURG, which we take
 * as tracer. A signal would wake a thread that sleeps, so a context switch or a call in progress is sampled
 * quietly: the kernel wakes us instead, and the reading counts only if the thread has not moved since. */
#pragma once
#include "helper/state/target.h"

/* Finds new threads, and gives each a counter. */
void perf_tick(struct target *target);
/* The events since the last call. */
u64 perf_counted(struct target *target);
/* Closes the counters. A traced thread is let go at its next stop, or when the helper ends: stopping it
 * for that could cut a sleep short. */
void perf_end(struct target *target);

/* Whether any thread may be traced, so that SIGCHLD needs an answer. */
bool perf_has_tracees(void);
/* Readable when a quiet counter has overflowed; -1 if there is none. */
int perf_descriptor(void);
/* Returns whether more is waiting. */
bool perf_serve(bool is_sampling);
