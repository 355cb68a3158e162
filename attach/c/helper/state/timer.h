/* When and where the next tick is.
 *
 * Each seat has one tick at a random moment of each period. Periodic work cannot hide from that, and unlike
 * exponential gaps it keeps the rate exact. The main seat's tick also sees to all that is
 * on no seat. Periods that we were too late for are passed over. */
#pragma once
#include "walk/base.h"

/* The tick that is being taken. */
extern struct tick {
    u64 time, number, period_number;
    int processor; /* NO_PROCESSOR if there is none */
    bool is_main;
} tick;

void timer_start(void);
/* Moves to the next tick's seat, and returns the tick's time. Once a wake has been missed, that is a new one. */
u64 timer_next(bool may_move);
/* Fills in `tick`, and counts it as taken. */
void timer_begin_tick(void);
/* The one tick of a dump. */
void timer_begin_only_tick(void);
/* All the time so far in which ticks were due and the helper did not run. */
u64 timer_stalled(void);
bool timer_covers(int processor);
