#include "timer.h"

#include <sched.h>

#include "kernel/affinity.h"
#include "kernel/os_thread.h"
#include "settings.h"

#define STALL (50 * MILLISECOND) /* and three periods */
#define LEAST_SLEEP (20 * MICROSECOND)

struct tick tick;

static struct {
    u64 at;
    int pinned_to;
    bool is_main;
} plan[MAX_SAMPLING_CPUS];
static u32 planned, taken;
static u64 period_start, period_number, ticked_at, stalled;

static u64 chance;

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
        u64 at = period_start + random_below(&chance, settings.period);
        u32 place = i;
        for (; place && plan[place - 1].at > at; place--)
            plan[place] = plan[place - 1];
        plan[place] = (typeof(*plan)){at, processors[i], !i};
    }
}

void timer_start(void) {
    period_start = (ticked_at = now()) - settings.period;
    planned = taken = 0;
}

u64 timer_next(bool may_move) {
    if (taken == planned)
        plan_period(now());
    if (plan[taken].pinned_to == NO_PROCESSOR || !may_move || !affinity_move(plan[taken].pinned_to))
        affinity_release();
    /* The thread that we have displaced must get to run again first. */
    u64 earliest = now() + LEAST_SLEEP;
    if (plan[taken].at < earliest)
        plan[taken].at = earliest + random_below(&chance, settings.period / (2 * planned));
    return plan[taken].at;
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
    if (plan[taken].pinned_to != sched_getcpu()) /* what runs there is then left to the main tick */
        plan[taken].pinned_to = NO_PROCESSOR;
    tick = (struct tick){now(), tick.number + 1, period_number, plan[taken].pinned_to, plan[taken].is_main};
    taken++;
}

void timer_begin_only_tick(void) {
    planned = taken = 0;
    tick = (struct tick){now(), tick.number + 1, ++period_number, NO_PROCESSOR, true};
}

bool timer_covers(int processor) {
    for (u32 i = 0; i < planned; i++)
        if (plan[i].pinned_to == processor)
            return processor != NO_PROCESSOR;
    return false;
}
