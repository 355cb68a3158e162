/* Where a thread is, by the scheduler's counters.
 *
 * State R covers a thread on a CPU and one that waits for it. `schedstat` counts a thread's arrivals on a CPU, and
 * `sched` or `status` its departures, so one on another CPU has arrived once more than it has left. On our own CPU
 * none runs, and the one that counts is the one that we displaced: `sched` says that it left as we arrived.
 *
 * The kernel skips the arrival of a thread that was preempted on its way to sleep, or while it reaped a child. Its
 * count then stays behind for good, so we work out by how much.
 *
 * Some kernels have no `sched`, and some give zeros in `schedstat`. gVisor has neither, nor the counts in `status`. */
#pragma once
#include "os_thread.h"

/* A runnable thread is PERHAPS_ON_CPU while it looks as if it waited, but lost arrivals could explain that. */
enum whereabouts { NOWHERE, OFF_CPU, ON_ANOTHER_CPU, PERHAPS_ON_CPU };

/* Finds out which counters this process shows. */
void scheduler_detect(struct os_process *process);

/* After an exec, in which another thread and its counters may have taken this one's id. */
void thread_forget_lost_arrivals(struct os_thread *thread);

/* Whether it has had a CPU since the last call, or may have. This is the cheap question.
 * A no proves that a thread has stayed off its CPU; without `has_switches` none ever comes. */
bool thread_has_run(struct os_thread *thread);
/* These go on from thread_has_run. */
bool thread_was_displaced(struct os_thread *thread);
enum whereabouts thread_whereabouts(struct os_thread *thread);

/* With no `sched`, a displaced thread is known by having run since a look a moment before. This is that look. */
void thread_note_first_look(struct os_thread *thread);
