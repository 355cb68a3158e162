/* Keeps holds within --max-hold by taking fewer of them. A target's period doubles and halves; its samples stay
 * as sound as ever. */
#pragma once
#include "helper/state/target.h"

void holds_note(struct target *target, u64 hold);
/* Whether the target is sampled in the current tick's period. */
bool holds_allow_tick(const struct target *target);
