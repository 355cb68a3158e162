/* Tells where a thread is, from the scheduler's counters. A *look* is one read of those counters.
 *
 * State R covers both a thread on a CPU and one that waits for it. `schedstat` counts a thread's *arrivals* on a CPU,
 * and `sched` or `status` its *departures*, so a thread on another CPU has one more arrival than departures. On our own
 * CPU the thread to sample is the one that we displaced: `sched` says that it left as we arrived.
 *
 * The kernel does not count the arrival of a thread that was preempted on its way to sleep, or while it reaped a child.
 * Its count then stays behind for good, so we work out how many arrivals are *lost*.
 *
 * Some kernels have no `sched`, and some give zeros in `schedstat`. gVisor has neither, nor the counts in `status`. */
#pragma once
#include "os_thread.h"

/* NOWHERE: the thread has ended. PERHAPS_ON_CPU: it seems to wait for a CPU, but lost arrivals could explain that. */
enum whereabouts { NOWHERE, OFF_CPU, ON_ANOTHER_CPU, PERHAPS_ON_CPU };

void scheduler_detect(struct os_process *process); /* finds out which counters the kernel shows for it */

/* Call this after an exec, in which another thread, with other counters, may have taken this one's id. */
void thread_forget_lost_arrivals(struct os_thread *thread);

/* Takes a cheap look, and returns whether the thread has had a CPU since the last call, or may have. False proves that
 * it has stayed off its CPU. Without `has_switches` the result is always true. */
bool thread_has_run(struct os_thread *thread);
/* Call thread_has_run before either of these. They start from the counters that it has read. */
bool thread_was_displaced(struct os_thread *thread);
enum whereabouts thread_whereabouts(struct os_thread *thread);

/* Without `sched`, a displaced thread is recognised by having run since a look just before the tick. This takes it. */
void thread_note_first_look(struct os_thread *thread);
