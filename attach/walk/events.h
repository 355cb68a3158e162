/* Samples a thread when its perf counter overflows.
 *
 * Where the event happens in user mode, or as a system call returns, the overflow raises SIGURG, which we take
 * as tracer. A signal would wake a thread that sleeps, so a context switch or a call in progress is sampled
 * quietly: the kernel wakes us instead, and the reading counts only if the thread has not moved since. */
#pragma once
#include "target.h"

/* Finds new threads, and gives each a counter. */
void events_tick(struct target *target);
/* The events since the last call. */
u64 events_counted(struct target *target);
/* Closes the counters. A traced thread is let go at its next stop, or when the helper ends: stopping it
 * for that could cut a sleep short. */
void events_end(struct target *target);

/* Whether any thread may be traced, so that SIGCHLD needs an answer. */
bool events_are_traced(void);
/* Readable when a quiet counter has overflowed; -1 if there is none. */
int events_descriptor(void);
/* Returns whether more is waiting. */
bool events_serve(bool is_sampling);
