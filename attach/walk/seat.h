/* Which processor the helper runs on.
 *
 * A thread that we have preempted needs no stop, and waking on its processor costs it less than a stop does:
 * that takes two interrupts between processors, and lets its own go idle. So while one thread runs steadily
 * on one processor, we sit there. We leave if we are woken late, since late ticks would gather at its sleeps
 * and at the scheduler's own ticks. */
#pragma once
#include "base.h"

/* For each thread that a tick finds running. */
void seat_note(int processor);
/* After each tick. */
void seat_review(u64 lateness, bool may_sit);
void seat_leave(void);
