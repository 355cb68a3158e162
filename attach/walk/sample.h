/* Takes one thread's sample, in the gentlest way that gives a true one, and adds it to its target's batch. */
#pragma once
#include "target.h"

void sample_thread(struct thread *thread, u64 time);
/* In wall mode: adds its last sample, for the ticks that it has stood since. */
void sample_emit_standing(struct thread *thread);
/* The thread has gone. */
void sample_forget(struct thread *thread);
/* Adds the last reading to the batch, or its loss, as standing for this many events. */
void sample_report(struct thread *thread, enum drop fate, u64 hold, u64 weight);

/* Stops that were slow to arrive: whether there are any, and serving those that have. */
bool sample_has_pending(void);
bool sample_awaits_sample(void);
void sample_serve_pending(void);
/* Their threads will be released unsampled, and counted as drops. NULL stands for every target. */
void sample_abandon_pending(const struct target *target);
