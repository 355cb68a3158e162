/* Adds a thread's reading, or the reason why there is none, to its target's batch. */
#pragma once
#include "helper/state/target.h"
#include "kernel/stop.h"

/* Keeps the last reading as a sample if it is `whole`, and otherwise counts a drop with this cause. */
void sample_conclude(struct thread *thread, bool whole, enum state state, enum drop cause, u64 hold);
/* Counts a dropped sample. With DROP_KEPT as the cause, it only reports the hold. */
void sample_drop(struct thread *thread, enum state state, enum drop cause, u64 hold);
bool sample_keep_unread(struct thread *thread);
void sample_close_last(struct thread *thread); /* in wall mode: its last sample stands for no further tick */
/* Whether its last sample is in an event loop's step or a collection. Each tick must then look at the thread, and keep
 * the sample's `seen_at` up to date. */
bool sample_is_timed(const struct thread *thread);
/* Samples `thread`, unless it is NULL, and releases the stop. */
enum outcome sample_stopped(struct stop *stop, struct thread *thread);

/* Call this before sending a batch. It adds the ticks that the last sample has stood for, and fills in names. */
void sample_complete(struct thread *thread);
/* Adds the last reading, or a drop, to the batch. It stands for this many perf events, if any. */
void sample_report(struct thread *thread, enum drop fate, u64 hold, u64 events);
