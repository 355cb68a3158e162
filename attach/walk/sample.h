/* Takes one thread's sample, in the gentlest way that gives a true one, and adds it to its target's batch. */
#pragma once
#include "stop.h"
#include "target.h"

/* By where the tick has found the thread. */
void sample_displaced(struct thread *thread);
void sample_on_another_cpu(struct thread *thread);
void sample_off_cpu(struct thread *thread);
/* Samples `thread`, unless it is NULL, and releases the stop. */
enum outcome sample_stopped(struct stop *stop, struct thread *thread);

/* Before a batch is sent: adds the ticks that its last sample has stood for, and names those that had no name. */
void sample_complete(struct thread *thread);
/* The thread has gone, or its Python has. */
void sample_forget(struct thread *thread);
/* Adds the last reading to the batch, or its loss, as standing for this many events. */
void sample_report(struct thread *thread, enum drop fate, u64 hold, u64 weight);
