/* The name on a thread's samples.
 *
 * `threading` knows a thread for only the middle of its life, and never knows some. So that each keeps one name,
 * the last that was seen stays, and samples from before the first get theirs when the batch is sent. */
#pragma once
#include "helper/state/target.h"

/* The run of values for a sample's name, given what was just read. It may be 0 until names_fill_in. */
u32 names_number(struct thread *thread, const struct buffer *read);
void names_fill_in(struct thread *thread);
