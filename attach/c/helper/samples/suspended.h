/* Samples suspended asyncio tasks and greenlets. No thread is stopped for them. */
#pragma once
#include "helper/state/target.h"

/* Skips ticks to stay under 5% of a core, unless `is_last` says that the recording is ending. */
void suspended_sample(struct target *target, bool is_last);
