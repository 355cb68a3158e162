#include "holds.h"

#include "helper/state/timer.h"

#define TOO_MANY 5
#define MEMORY (10 * SECOND)
#define CALM SECOND
#define LONGEST_PERIOD SECOND

/* After the first few, each long hold quarters the rate, and a short one doubles it after a calm second. */
void holds_note(struct target *target, u64 hold) {
    struct holds *holds = &target->holds;
    u64 time = now();
    if (hold <= settings.max_hold) {
        if (holds->doublings && time > holds->since + CALM) {
            holds->doublings--;
            holds->since = time;
        }
        return;
    }
    if (!holds->doublings && time > holds->since + MEMORY) {
        holds->long_ones = 0;
        holds->since = time;
    }
    if (++holds->long_ones < TOO_MANY)
        return;
    for (int i = 0; i < 2 && (!holds->doublings || settings.period << holds->doublings < LONGEST_PERIOD); i++)
        holds->doublings++;
    holds->most_doublings = MAX(holds->most_doublings, holds->doublings);
    holds->since = time;
}

/* A random one of each run of periods, so that periodic work still cannot hide. */
bool holds_allow_tick(const struct target *target) {
    u32 doublings = target->holds.doublings;
    return !doublings || !((mix(tick.period_number >> doublings, 0) ^ tick.period_number) & ((1ull << doublings) - 1));
}
