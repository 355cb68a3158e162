/* Says who is in a waiter's way: the *holder* of the GIL or the lock that it waits for.
 *
 * Holders change while a waiter sleeps, so they are found anew at the end of each tick. A holder is described by its
 * glimpse. If that is from an earlier tick and the holder has run since, it is read once more, with no stop and for no
 * sample. */
#pragma once
#include "helper/state/target.h"

/* Call this once a tick has taken the target's samples. It gives each waiter's last sample its holder, if one is
 * proved. */
void holders_name(struct target *target);
