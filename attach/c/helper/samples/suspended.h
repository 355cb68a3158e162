/* Samples suspended asyncio tasks and parked greenlets. Nothing is stopped for them. */
#pragma once
#include "helper/state/target.h"

/* Does nothing if it has been costly of late, unless this is the last chance. */
void suspended_sample(struct target *target, bool is_last);
