/* One tick: find the threads that matter, in every target, and sample them. */
#pragma once
#include "target.h"

#define COOL_AFTER SECOND
#define ALWAYS_HOT 8
#define FEW_TARGETS 4
#define SCAN_PAUSE (75 * MICROSECOND) /* per thread: keeps scanning to about 3% of a core */

enum mode { CPU, WALL, GIL, EVENTS };

struct settings {
    enum mode mode;
    bool nonblocking, tasks, locals, once, sums;
    u64 period, max_hold, every;
};
extern struct settings settings;

/* Where the kernel has no `sched`, a tick needs a look a moment before it. Returns whether it took one. */
bool tick_take_first_look(void);
bool tick_has_displaced_any(void);
void tick_take(void);
/* Has every thread read afresh, as more is now known of the target. */
void tick_reconsider(struct target *target);
