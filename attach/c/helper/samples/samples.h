/* Adds a thread's reading, or the reason why there is none, to its target's batch. */
#pragma once
#include "helper/state/target.h"
#include "kernel/stop.h"

/* Keeps the last reading if it is `whole`, and otherwise counts a drop for this cause. */
void sample_conclude(struct thread *thread, bool whole, enum state state, enum drop cause, u64 hold);
void sample_drop(struct thread *thread, enum state state, enum drop cause, u64 hold);
bool sample_keep_unread(struct thread *thread);
/* In wall mode: the thread's last sample stands for no further tick. */
void sample_close_last(struct thread *thread);
/* Samples `thread`, unless it is NULL, and releases the stop. */
enum outcome sample_stopped(struct stop *stop, struct thread *thread);

/* Before a batch is sent: adds the ticks that its last sample has stood for, and names those that had no name. */
void sample_complete(struct thread *thread);
/* Adds the last reading to the batch, or its loss, as standing for this many events. */
void sample_report(struct thread *thread, enum drop fate, u64 hold, u64 weight);
