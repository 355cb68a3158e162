#include "timer.h"

#include <sched.h>

#include "kernel/affinity.h"
#include "kernel/os_thread.h"
#include "settings.h"

#define STALL (50 * MILLISECOND) /* a gap between ticks is a stall if it exceeds this plus three periods */
#define LEAST_SLEEP (20 * MICROSECOND)

struct tick tick;

static struct {
    u64 at;
    int processor;
    bool is_main;
} schedule[MAX_SAMPLING_CPUS];
static u32 planned, taken;
static u64 period_start, period_number, ticked_at, stalled;

static u64 seed;

static void plan_period(u64 time) {
    period_start += settings.period;
    if (period_start + 2 * settings.period <= time)
        period_start = time;
    period_number++;
    int processors[MAX_SAMPLING_CPUS] = {NO_PROCESSOR};
    planned = settings.nonblocking || settings.mode == MODE_EVENTS ? 0 : affinity_choose(processors, settings.period);
    planned = MAX(planned, 1);
    taken = 0;
    for (u32 i = 0; i < planned; i++) {
        u64 at = period_start + random_below(&seed, settings.period);
        u32 slot = i;
        for (; slot && schedule[slot - 1].at > at; slot--)
            schedule[slot] = schedule[slot - 1];
        schedule[slot] = (typeof(*schedule)){at, processors[i], !i};
    }
}

void timer_start(void) {
    period_start = (ticked_at = now()) - settings.period;
    planned = taken = 0;
}

u64 timer_next(bool may_move) {
    if (taken == planned)
        plan_period(now());
    if (schedule[taken].processor == NO_PROCESSOR || !may_move || !affinity_move(schedule[taken].processor))
        affinity_release();
    /* The thread that we have displaced must get to run again first. */
    u64 earliest = now() + LEAST_SLEEP;
    if (schedule[taken].at < earliest)
        schedule[taken].at = earliest + random_below(&seed, settings.period / (2 * planned));
    return schedule[taken].at;
}

u64 timer_stalled(void) {
    u64 time = now();
    if (ticked_at && time > ticked_at + 3 * settings.period + STALL) {
        stalled += time - ticked_at;
        ticked_at = time;
    }
    return stalled;
}

void timer_begin_tick(void) {
    timer_stalled();
    ticked_at = now();
    if (schedule[taken].processor != sched_getcpu()) /* we are elsewhere, so the main tick must cover that processor */
        schedule[taken].processor = NO_PROCESSOR;
    tick = (struct tick){now(), tick.number + 1, period_number, schedule[taken].processor, schedule[taken].is_main};
    taken++;
}

void timer_begin_only_tick(void) {
    planned = taken = 0;
    tick = (struct tick){now(), tick.number + 1, ++period_number, NO_PROCESSOR, true};
}

bool timer_covers(int processor) {
    for (u32 i = 0; i < planned; i++)
        if (schedule[i].processor == processor)
            return processor != NO_PROCESSOR;
    return false;
}
