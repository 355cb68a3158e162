/* A *glimpse* is the part of a thread's latest reading that says who it is to those who wait for it: see holders.h. */
#pragma once
#include "helper/state/target.h"

/* Takes it from the last reading. `labels` and `name` are the numbers of its runs. */
void glimpse_take(struct thread *thread, u32 labels, u32 name);
