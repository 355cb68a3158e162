/* While none of its threads runs, a process cannot change, and a tick need only see that none has.
 *
 * A few threads are asked one by one. For more, once they have been quiet for a second, the GIL shows Python at
 * once, and the process's clock shows all else within a scheduler tick. */
#pragma once
#include "helper/state/target.h"

/* Whether it was dormant at the last look. */
bool dormant_is(const struct target *target);
bool dormant_stays(struct target *target, u64 time);
/* After each full tick. */
void dormant_review(struct target *target, u64 time);
/* Whether it is dormant, with nothing that a batch must tell soon. */
bool dormant_is_silent(const struct target *target);
