/* A process is *dormant* while none of its threads runs. It cannot change, so a tick only checks that none has run.
 *
 * With few threads, each one's counters are read. With more, once they have been idle for a second, two cheaper signs
 * are used: the GIL reveals Python code at once, and the process's CPU clock reveals all else within a kernel tick. */
#pragma once
#include "helper/state/target.h"

bool dormant_is(const struct target *target); /* whether it was dormant at the last check */
bool dormant_stays(struct target *target, u64 time); /* checks again, and returns whether it still is */
void dormant_review(struct target *target, u64 time); /* call it after a main tick has visited its threads */
bool dormant_is_silent(const struct target *target); /* whether it is dormant, and has no samples to send */
