/* Which processor the helper runs on.
 *
 * When we wake on a processor, the thread that we displace is the one that ran at that instant, and it holds still
 * with no stop. A thread on another processor moves on for tens of microseconds before we reach it, which is too
 * late for short bursts. So we sit on the processor that the targets use most, and the others on which they work in
 * short bursts are seats too, each with a tick of its own. */
#pragma once
#include "base.h"

#define MAX_SEATS 4

void seat_prepare(void);
/* Whether this kernel shows our own `sched`, counts in our `schedstat`, and counts in our `status`. */
bool seat_has_clock(void);
bool seat_has_counts(void);
bool seat_has_switches(void);

/* Python threads have used this much of the processor. */
void seat_credit(int processor, u64 cpu, bool in_short_bursts);
/* A thread has been found on a CPU. */
void seat_note_sample(void);
/* For the next period, the main one first. Returns their number. */
u32 seat_choose(int seats[MAX_SEATS], u64 period);
/* Whether it is one that we were started with, and the scheduler has been letting us in. */
bool seat_is_open(int processor);
/* Moves there, and stays. Returns false if we may not. */
bool seat_take(int processor);
/* Moves to any other processor, so that the thread which we displaced need not wait for long work. */
void seat_step_aside(void);
void seat_leave(void);

/* Call these around a sleep. seat_take does the same around a move. */
void seat_note_sleep(void);
void seat_note_wake(u64 due);
/* Whether a thread that left our processor then was running when we woke. */
bool seat_has_displaced(u64 left_at);
/* For how long we slept; 0 if we have moved since. */
u64 seat_slept(void);
u64 seat_woke_at(void);
/* How much of the processor's time we have left to others since that wake; 0 unless it was the one before this. */
u64 seat_left_to_others(u64 woke_at);
/* Whether the scheduler made us wait. We then get in where a thread sleeps or wakes another: no random instant. */
bool seat_is_late(void);
/* That, or late wakes have been costing much of the samples, so that the rest are no fair draw. */
bool seat_may_mislead(void);
/* How long we have kept the processor from others since then: that time, less any in which we lost it too. */
u64 seat_kept_since(u64 time);
/* Counts this wake, and says whether to tick now. We try again after a late one, unless most of them are. */
bool seat_accept_wake(void);
