/* Says who is in a waiter's way: the *holder* of the GIL or the lock that it waits for.
 *
 * Holders change while a waiter sleeps, so they are found anew at the end of each tick. A holder is described by its
 * *glimpse*: the part of its latest reading that waiters need. If that is from an earlier tick and the holder has run
 * since, it is read once more, with no stop and for no sample. */
#pragma once
#include "helper/state/target.h"

/* Call this for each sample of wall mode, with the last reading and what its thread waits for. */
void holders_note(struct thread *thread, const struct sample *sample, struct awaited_lock lock);
/* Returns the number of the run that describes the waiter's holder, or 0 if none can be proved. */
u32 holders_find(struct thread *waiter);
