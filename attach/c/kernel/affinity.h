/* Which processor the helper runs on.
 *
 * When we wake on a processor, the thread that we displace is the one that ran at that instant, and it holds still
 * with no stop. A thread on another processor moves on for tens of microseconds before we reach it, which is too
 * late for short bursts. So we sit on the processor that the targets use most, and the others on which they work in
 * short bursts are seats too, each with a tick of its own. */
#pragma once
#include "walk/base.h"

#define MAX_SAMPLING_CPUS 4

void affinity_prepare(void);
/* Python threads have used this much of the processor. */
void affinity_credit(int processor, u64 cpu, bool in_short_bursts);
/* A thread has been found on a CPU. */
void affinity_note_sample(void);
/* For the next period, the main one first. Returns their number. */
u32 affinity_choose(int processors[MAX_SAMPLING_CPUS], u64 period);
/* Whether it is one that we were started with, and the scheduler has been letting us in. */
bool affinity_may_pin(int processor);
/* Moves there, and stays. Returns false if we may not. */
bool affinity_move(int processor);
/* Moves to any other processor, so that the thread which we displaced need not wait for long work. */
void affinity_step_aside(void);
void affinity_release(void);

/* Whether this wake was late, or late wakes have been costing much of the samples, so that the rest are no fair draw.
 */
bool affinity_may_mislead(void);
/* Counts this wake, and says whether to tick now. We try again after a late one, unless most of them are. */
bool affinity_accept_wake(void);
