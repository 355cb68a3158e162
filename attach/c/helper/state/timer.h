/* Decides when and where the next *tick* is: the moment at which the helper wakes to take samples.
 *
 * Each processor that affinity_choose picks has one tick at a random moment of each period. Periodic work cannot hide
 * from that, and unlike exponential gaps it keeps the rate exact. The first processor's tick is the *main* one, which
 * also covers the processors that have no tick. Periods that we are too late for are skipped. */
#pragma once
#include "walk/base.h"

/* The tick that is being taken. */
extern struct tick {
    u64 time, number, period_number;
    int processor; /* the processor that this tick samples, or NO_PROCESSOR */
    bool is_main;
} tick;

void timer_start(void);
/* Pins us to the next tick's processor, and returns the tick's time. If that has passed, it draws a new one. */
u64 timer_next(bool may_move);
void timer_begin_tick(void); /* fills in `tick`, and counts it as taken */
void timer_begin_only_tick(void); /* the same for the single tick of a dump */
u64 timer_stalled(void); /* the total time so far in which ticks were due and the helper did not run */
bool timer_covers(int processor); /* whether the processor has its own tick in this period */
