/* One tick of one target: choose the threads that matter, and sample them. */
#pragma once
#include "target.h"

#define COOL_AFTER SECOND
#define ALWAYS_HOT 8
#define SCAN_PAUSE (75 * MICROSECOND) /* per thread: keeps scanning to about 3% of a core */

enum mode { CPU, WALL, GIL, EVENTS };

struct settings {
    enum mode mode;
    bool nonblocking, tasks, locals, once;
    u64 period, max_hold, every;
};
extern struct settings settings;

void tick(struct target *target);
/* Starts a batch, and forgets which threads were parked. */
void tick_begin(struct target *target);
/* Has every thread read afresh, as more is now known of the target. */
void tick_reconsider(struct target *target);
/* Sends the batch, and starts the next. */
void tick_flush(struct target *target);
