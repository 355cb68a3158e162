#include "holds.h"

#include "helper/state/timer.h"

#define MAX_LONG_HOLDS 5
#define LONG_HOLD_WINDOW (10 * SECOND)
#define RECOVER_AFTER SECOND
#define LONGEST_PERIOD SECOND

/* From the fifth long hold on, each quarters the rate. A short hold doubles it, RECOVER_AFTER after the last change. */
void holds_note(struct target *target, u64 hold) {
    struct holds *holds = &target->holds;
    u64 time = now();
    if (hold <= settings.max_hold) {
        if (holds->doublings && time > holds->since + RECOVER_AFTER) {
            holds->doublings--;
            holds->since = time;
        }
        return;
    }
    if (!holds->doublings && time > holds->since + LONG_HOLD_WINDOW) {
        holds->long_ones = 0;
        holds->since = time;
    }
    if (++holds->long_ones < MAX_LONG_HOLDS)
        return;
    for (int i = 0; i < 2 && (!holds->doublings || settings.period << holds->doublings < LONGEST_PERIOD); i++)
        holds->doublings++;
    holds->most_doublings = MAX(holds->most_doublings, holds->doublings);
    holds->since = time;
}

/* Allows a random one of each run of 2^doublings periods, so that periodic work still cannot hide. */
bool holds_allow_tick(const struct target *target) {
    u32 doublings = target->holds.doublings;
    return !doublings || !((mix(tick.period_number >> doublings, 0) ^ tick.period_number) & ((1ull << doublings) - 1));
}
