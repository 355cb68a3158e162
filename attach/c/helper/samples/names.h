/* Chooses the thread name on a sample.
 *
 * `threading` knows a thread only in the middle of its life, and never knows some. So that a thread keeps one name, the
 * last one seen stays in use, and samples from before the first get their name when the batch is sent. */
#pragma once
#include "helper/state/target.h"

/* Returns the outbox's number for the thread's name, given the name just read. 0 leaves it to names_fill_in. */
u32 names_number(struct thread *thread, const struct buffer *read);
void names_fill_in(struct thread *thread);
