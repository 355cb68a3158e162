#include "dormant.h"

#include "helper/python/interpreters.h"
#include "helper/samples/samples.h"
#include "helper/state/threads.h"
#include "kernel/scheduler.h"

#define IDLE_TICKS 2
#define FEW_THREADS 2
#define CLOCK_PERIOD (500 * MILLISECOND) /* between reads of the CPU clock, if each thread's counters are read too */

static bool goes_by_gil(const struct target *target) {
    return target->threads.count > FEW_THREADS && target->interpreter_count == 1 &&
           target->layout.thread_attached == ABSENT;
}

/* The kernel sums the clock over all threads, so callers pass a longer `pause` for more threads. */
static bool clock_has_moved(struct target *target, u64 time, u64 pause) {
    if (time < target->idle_cpu_at + pause)
        return false;
    u64 before = target->idle_cpu;
    target->idle_cpu = process_cpu(&target->os);
    target->idle_cpu_at = time;
    return target->idle_cpu != before;
}

static bool any_has_run(struct target *target) {
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread_has_run(&thread->os) || !thread->os.parked) {
            thread_warm(thread);
            return true;
        }
    }
    return false;
}

bool dormant_is(const struct target *target) {
    return target->idle_ticks == IDLE_TICKS;
}

bool dormant_stays(struct target *target, u64 time) {
    bool by_gil = goes_by_gil(target);
    if (!dormant_is(target))
        return false;
    bool stays = by_gil ? runtime_gil_is_untouched(target) : !any_has_run(target);
    if (stays && !clock_has_moved(target, time, by_gil ? target->threads.count * SCAN_PAUSE : CLOCK_PERIOD))
        return true;
    target->idle_ticks = 0;
    target->active_at = time;
    return false;
}

void dormant_review(struct target *target, u64 time) {
    bool is_simple = !target->has_layout || (target->interpreter_count == 1 && !target->interpreters->unbound_since);
    bool is_idle = !settings.tasks && target->os.has_switches && is_simple &&
                   (target->threads.count <= ALWAYS_HOT || goes_by_gil(target));
    for (u32 i = 0; i < target->hot.count && is_idle; i++)
        is_idle = target->hot.items[i]->os.parked && !target->hot.items[i]->stopping &&
                  !sample_is_timed(target->hot.items[i]);
    if (!is_idle || (target->idle_ticks && clock_has_moved(target, time, target->threads.count * SCAN_PAUSE)))
        target->active_at = time;
    /* If the clock is ahead of the run times that we have read, a thread that is not hot has run. */
    if (is_idle && target->idle_cpu > target->os.accounted)
        target->others_may_run = target->is_unexplained = true;
    /* Wall mode waits too, as it must see a woken thread wait for a CPU, which moves no counter. */
    bool is_early = (goes_by_gil(target) || settings.mode == MODE_WALL) && time < target->active_at + COOL_AFTER;
    target->idle_ticks = is_idle && !target->is_unexplained ? MIN(target->idle_ticks + 1, IDLE_TICKS - is_early) : 0;
}

bool dormant_is_silent(const struct target *target) {
    return !target->samples.size && dormant_is(target);
}
