/* Finds the lock for which a thread sleeps, and the locks that it can be proved to hold, in the open snapshot.
 *
 * An RLock records its owner. A plain Lock does not, but a `with` block keeps the lock's `__exit__` on its frame's
 * value stack. That proves it held, unless the thread is in Condition.wait on it, or some function of that block
 * mentions `release` and can reach the lock.
 *
 * All of these work on the walker's places. What cannot be read is no proof, and does not tear the snapshot. */
#pragma once
#include "objects.h"

enum ownership { NO_OWNER, OWNED_BY_BLOCK, OWNED_BY_RECORD };

struct held {
    u32 count;
    u64 locks[MAX_HELD_LOCKS];
};

void locks_prepare(struct walker *w); /* call it before any code is read */
/* Returns the lock, semaphore or queue that the innermost frame is acquiring, if it sleeps on this futex; or else 0. */
u64 lock_slept_on(struct walker *w, u64 futex);
enum ownership lock_ownership(struct walker *w, u64 lock); /* how the owner of that lock can be found */
u64 lock_owner_field(const struct layout *layout, u64 lock); /* the address of the pthread_t of an RLock's owner */
void locks_find_held(struct walker *w, struct held *held);
bool lock_is_among(const struct held *held, u64 lock);
