/* Chooses the processors that the helper pins itself to.
 *
 * A thread that we displace (see wake.h) holds still with no stop. A thread on another processor runs on for tens of
 * microseconds before we reach it, which is too late for short bursts. So we pin ourselves to the processor that the
 * targets use most. Others on which they work in short bursts get a tick of their own in each period. */
#pragma once
#include "walk/base.h"

#define MAX_SAMPLING_CPUS 4

void affinity_prepare(void);
/* Records that Python threads have used `cpu` nanoseconds of the processor. */
void affinity_credit(int processor, u64 cpu, bool in_short_bursts);
void affinity_note_sample(void); /* call it for each thread that is found on a CPU */
/* Chooses the processors for the next period, the main one first. Returns their count. */
u32 affinity_choose(int processors[MAX_SAMPLING_CPUS], u64 period);
/* Whether the processor is in our original affinity mask, and we are not backing off from pinning after late wakes. */
bool affinity_may_pin(int processor);
bool affinity_move(int processor); /* pins us there; false if the kernel refuses */
/* Moves to any other processor, so that the thread that we displaced need not wait while we do long work. */
void affinity_step_aside(void);
void affinity_release(void); /* restores the original affinity mask */

/* Whether samples may be biased: this wake was late, or late wakes have been costing many of the samples. */
bool affinity_may_mislead(void);
/* Counts this wake, and returns whether to take the tick. A late wake is rejected, unless we are backing off. */
bool affinity_accept_wake(void);
