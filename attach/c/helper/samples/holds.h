/* A *hold* is the time for which we keep a thread from running, by displacing or stopping it. If holds keep exceeding
 * --max-hold, this module lowers the target's sampling rate. Each sample is still read in the same way. */
#pragma once
#include "helper/state/target.h"

void holds_note(struct target *target, u64 hold);
bool holds_allow_tick(const struct target *target); /* whether it is sampled in the current tick's period */
