/* Samples a thread when its perf counter overflows.
 *
 * If the event happens in user mode, or as a system call returns, the overflow raises SIGURG, which we intercept as the
 * tracer. A signal would wake a sleeping thread, so a context switch or a call in progress has a quiet counter: the
 * kernel wakes us instead, and the reading counts only if the thread has not moved since. */
#pragma once
#include "helper/state/target.h"

void perf_tick(struct target *target); /* finds new threads, and gives each a counter */
u64 perf_counted(struct target *target); /* the number of events since the last call */
/* Closes the counters. A traced thread is released at its next trap, or when the helper ends, because stopping it in
 * order to detach could cut a sleep short. */
void perf_end(struct target *target);

bool perf_has_tracees(void); /* whether any thread may be traced, so that SIGCHLD must be served */
int perf_descriptor(void); /* readable when a quiet counter has overflowed; -1 if there is none */
bool perf_serve(bool is_sampling); /* serves overflows and traps; returns whether more may be waiting */
