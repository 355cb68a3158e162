/* The helper's own sleeps and wakes, as the scheduler has counted them.
 *
 * The thread that we displace when we wake is the one that ran at that instant. These functions tell whether a
 * thread left the processor as we arrived, and whether the scheduler let us in on time. */
#pragma once
#include "walk/base.h"

void wake_prepare(void);
/* Whether this kernel shows our own `sched`, counts in our `schedstat`, and counts in our `status`. */
bool kernel_has_sched(void);
bool kernel_has_schedstat(void);
bool kernel_has_switches(void);
/* Whether we are the only task that can run on the whole machine just now. False if that cannot be told. */
bool kernel_is_idle(void);

/* Call the first two around a sleep, and the third after a move to another processor. */
void wake_note_sleep(void);
void wake_note(u64 due);
void wake_note_move(u64 began);
/* We have left the processor on which we woke. */
void wake_forget(void);
/* Whether a thread that left our processor then was running when we woke. */
bool wake_has_displaced(u64 left_at);
/* For how long we slept; 0 if we have moved since. */
u64 wake_slept(void);
u64 wake_time(void);
/* How much of the processor's time we have left to others since that wake; 0 unless it was the one before this. */
u64 wake_left_to_others(u64 woke_at);
/* Whether the scheduler made us wait. We then get in where a thread sleeps or wakes another: no random instant. */
bool wake_is_late(void);
/* How long we have kept the processor from others since then: that time, less any in which we lost it too. */
u64 wake_kept_since(u64 time);
