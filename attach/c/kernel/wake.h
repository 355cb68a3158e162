/* Tracks the helper's own sleeps and wakes, as the scheduler has counted them.
 *
 * When we wake on a processor, we preempt the thread that runs there at that instant: that thread is *displaced*. These
 * functions tell whether a thread left the processor as we arrived, and whether the scheduler ran us on time. */
#pragma once
#include "walk/base.h"

void wake_prepare(void);
/* Whether this kernel has `sched`, has real counts in `schedstat`, and counts context switches in any file. */
bool kernel_has_sched(void);
bool kernel_has_schedstat(void);
bool kernel_has_switches(void);
/* Whether we are the only runnable task on the whole machine at this moment. False if that cannot be told. */
bool kernel_is_idle(void);

/* Call the first before a sleep, the second after it, and the third after a move to another processor. */
void wake_note_sleep(void);
void wake_note(u64 due);
void wake_note_move(u64 began);
void wake_forget(void); /* call it on leaving the processor on which we woke */
bool wake_has_displaced(u64 left_at); /* whether a thread that left our processor at `left_at` did so for us */
u64 wake_slept(void); /* how long we slept; 0 if we have moved since */
u64 wake_time(void);
/* The processor time that others have had since our wake at `woke_at`. 0 unless that was our previous wake here. */
u64 wake_left_to_others(u64 woke_at);
/* Whether the scheduler made us wait. We then run when a thread sleeps or wakes another, which is no random instant. */
bool wake_is_late(void);
/* How long we have kept the processor from others since `time`. Time in which we were preempted does not count. */
u64 wake_kept_since(u64 time);
