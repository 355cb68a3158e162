#include "tick.h"

#include <sched.h>

#include "dormant.h"
#include "family.h"
#include "helper/python/interpreters.h"
#include "helper/python/reading.h"
#include "helper/samples/catch.h"
#include "helper/samples/holders.h"
#include "helper/samples/holds.h"
#include "helper/samples/pending.h"
#include "helper/samples/samples.h"
#include "helper/samples/suspended.h"
#include "helper/state/targets.h"
#include "helper/state/threads.h"
#include "helper/state/timer.h"
#include "kernel/affinity.h"
#include "kernel/scheduler.h"
#include "kernel/wake.h"

#define CLOCK_PAUSES 6 /* while one thread keeps the GIL, the CPU clock is read once in this many scan pauses */
#define REFRESH_PERIOD (100 * MILLISECOND)
#define SHORT_BURST MILLISECOND
#define MANY_HOT_THREADS 32 /* with more than this to visit, we first give the displaced thread its processor back */

/* Returns true to end the search. */
typedef bool visitor(struct thread *thread);

/* In CPU mode a tick samples a processor, so any tick may find any thread. In the other modes each thread is sampled
 * once in a period: by the tick of the processor on which it last ran, or else by the main tick. */
static u64 turn(void) {
    return settings.mode == MODE_CPU ? tick.number : tick.period_number;
}

static bool is_due(const struct thread *thread) {
    int processor = thread->os.scheduling.processor;
    return thread->visited_in != turn() &&
           (settings.mode == MODE_CPU || (timer_covers(processor) ? processor == tick.processor : tick.is_main));
}

static void refresh(struct target *target) {
    if (target->has_layout && target->gil_seen_at < tick.time)
        runtime_refresh(target);
}

/* While the GIL does not change hands, no other thread can begin to run Python. */
static void refresh_unless_gil_is_kept(struct target *target) {
    if (!target->is_gil_kept || tick.time >= target->refreshed_at + REFRESH_PERIOD)
        refresh(target);
}

static void credit_processor(struct thread *thread, bool was_displaced) {
    const struct scheduling *seen = &thread->os.scheduling;
    u64 bursts = seen->departures - MIN(seen->departures, thread->os.departures_credited + was_displaced);
    u64 cpu = seen->runtime ? seen->runtime - thread->os.runtime_credited : settings.period * !thread->os.parked;
    if (thread->pthread && !seen->is_realtime && thread->target->os.has_switches)
        affinity_credit(seen->processor, cpu, cpu < bursts * SHORT_BURST);
    thread->os.runtime_credited = seen->runtime;
    thread->os.departures_credited = seen->departures;
}

static bool take_if_displaced(struct thread *thread) {
    if (!is_due(thread))
        return false;
    thread_has_run(&thread->os);
    if (!thread_was_displaced(&thread->os))
        return false;
    thread->visited_in = turn();
    credit_processor(thread, true);
    refresh_unless_gil_is_kept(thread->target);
    sample_displaced(thread);
    return true;
}

static bool take_if_elsewhere(struct thread *thread) {
    if (!is_due(thread))
        return false;
    thread->visited_in = turn();
    thread->visited_at = tick.number;
    thread_has_run(&thread->os);
    if (settings.mode == MODE_GIL && !runtime_is_in_python(thread))
        return false;
    enum whereabouts whereabouts = thread_whereabouts(&thread->os);
    credit_processor(thread, false);
    /* In doubt, a thread is never charged CPU time, and never read as if it held still. */
    if (whereabouts == PERHAPS_ON_CPU)
        whereabouts = settings.mode == MODE_CPU ? OFF_CPU : ON_ANOTHER_CPU;
    if (whereabouts == OFF_CPU)
        sample_off_cpu(thread);
    else if (whereabouts == ON_ANOTHER_CPU &&
             (settings.mode != MODE_CPU || !timer_covers(thread->os.scheduling.processor)))
        sample_on_another_cpu(thread);
    return false;
}

static bool visit_hot(struct target *target, u32 *next, visitor *visit) {
    while (*next < target->hot.count) {
        pending_serve();
        if (visit(target->hot.items[(*next)++]))
            return true;
    }
    return false;
}

/* Reads every thread's counters. Run times add up to the process's CPU clock, so this is seldom needed: while the hot
 * threads explain the clock, no other thread has run, however many there are. */
static void scan(struct target *target, u64 cpu) {
    threads_list(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        /* Hot threads are read too: one that belongs to another processor's tick may have stale counters. */
        if (thread_has_run(&thread->os) && !thread->hot)
            thread_warm(thread);
        if (i % 16 == 0)
            pending_serve();
    }
    target->scanned_at = tick.time;
    if (target->has_layout && target->refreshed_at < tick.time) /* a thread that has run may be in a new interpreter */
        runtime_refresh(target);
    target->os.accounted = MAX(target->os.accounted, cpu); /* the rest was used by threads that have ended */
}

/* Visits the hot threads, then those that the GIL points to, and then any that the CPU clock says must have run. The
 * kernel sums the clock over all threads, so with many of them it is seldom read while one keeps the GIL. */
static bool search(struct target *target, visitor *visit, u64 cpu) {
    u64 pause = target->threads.count * SCAN_PAUSE;
    bool may_scan = tick.time >= target->scanned_at + pause;
    if (!cpu && may_scan && (target->others_may_run || tick.time >= target->clock_read_at + CLOCK_PAUSES * pause) &&
        (target->hot.count < target->threads.count || target->ticks == target->batch_first_tick ||
         target->is_unexplained)) {
        cpu = process_cpu(&target->os);
        target->clock_read_at = tick.time;
        target->others_may_run = target->is_unexplained = false;
    }
    u32 next = 0;
    if (target->hot.count > ALWAYS_HOT && target->interpreter_count) { /* the GIL's holder is the likeliest */
        refresh_unless_gil_is_kept(target);
        pid_t holder = target->interpreter_count ? target->interpreters->holder_tid : 0;
        if (holder && visit(thread_numbered(target, holder)))
            return true;
    }
    if (visit_hot(target, &next, visit))
        return true;
    if (visit == take_if_elsewhere || !cpu || cpu > target->os.accounted)
        refresh(target);
    if (visit_hot(target, &next, visit))
        return true;
    if (cpu && may_scan && (cpu > target->os.accounted || tick.time >= target->scanned_at + SECOND + 200 * pause))
        scan(target, cpu);
    return visit_hot(target, &next, visit);
}

/* The kernel updates a thread's run time as it leaves a CPU, so a process whose clock has not moved has no displaced
 * thread. That test is not worth its cost with many threads, or if the last search found one. The main tick handles
 * dormant processes afterwards. */
static bool search_for_displaced(struct target *target) {
    if (!target->os.has_switches || !target->threads.count || !holds_allow_tick(target) ||
        (tick.is_main && dormant_is(target)))
        return false;
    bool asks_clock = target->threads.count <= ALWAYS_HOT && !target->was_displaced;
    u64 before = target->searched_cpu;
    if (asks_clock ? (target->searched_cpu = process_cpu(&target->os)) == before : dormant_stays(target, tick.time))
        return false;
    target->was_displaced = search(target, take_if_displaced, asks_clock ? target->searched_cpu : 0);
    if (target->was_displaced)
        return true;
    u32 newcomer = target_count;
    family_find_children(target);
    for (u32 end = target_count; newcomer < end; newcomer++)
        if (search_for_displaced(targets[newcomer]))
            return true;
    return false;
}

/* At most one thread was displaced. The search starts in the target that last had one on this processor. */
static bool take_displaced(void) {
    static u32 latest[64];
    u32 *likeliest = &latest[(u32)sched_getcpu() % 64], first = *likeliest;
    if (first < target_count && search_for_displaced(targets[first]))
        return true;
    for (u32 i = 0; i < target_count; i++) {
        if (i != first && search_for_displaced(targets[i])) {
            *likeliest = i;
            return true;
        }
    }
    return false;
}

static void cool(struct target *target) {
    for (u32 i = 0; i < target->hot.count; i++) {
        struct thread *thread = target->hot.items[i];
        bool is_idle = !sample_is_timed(thread) && (thread->os.parked || settings.mode == MODE_GIL) &&
                       tick.time > thread->os.active_at + COOL_AFTER;
        if (thread->os.gone)
            sample_forget(thread);
        else
            thread->hot = !is_idle || thread->stopping || target->threads.count <= ALWAYS_HOT;
    }
    threads_sweep(target);
}

static void take_the_rest(struct target *target) {
    refresh_unless_gil_is_kept(target);
    search(target, take_if_elsewhere, 0);
    if (target->has_layout && !target->os.lost)
        holders_name(target);
    family_find_children(target);
    if (tick.is_main) {
        cool(target);
        dormant_review(target, tick.time);
    }
}

/* A dormant target that has just woken is sampled at once, or the start of its burst would be missed. */
static bool take_dormant(struct target *target, bool has_displaced) {
    target->visited_in = tick.number;
    if (dormant_stays(target, tick.time))
        return false;
    bool has_found = !has_displaced && search_for_displaced(target);
    take_the_rest(target);
    return has_found;
}

bool tick_take_first_look(void) {
    bool is_needed = false;
    for (u32 i = 0; i < target_count; i++) {
        struct target *target = targets[i];
        for (u32 j = 0; j < target->hot.count && target->os.has_switches && !target->os.has_sched; j++) {
            thread_note_first_look(&target->hot.items[j]->os);
            is_needed |= !target->hot.items[j]->os.parked;
        }
    }
    return is_needed;
}

bool tick_has_displaced_any(void) {
    for (u32 i = 0; i < target_count; i++) {
        for (u32 j = 0; j < targets[i]->hot.count && !dormant_is(targets[i]); j++) {
            thread_has_run(&targets[i]->hot.items[j]->os);
            if (thread_was_displaced(&targets[i]->hot.items[j]->os))
                return true;
        }
    }
    return false;
}

static void count_tick(struct target *target) {
    bool is_allowed = holds_allow_tick(target);
    target->ticks += is_allowed;
    target->holds.skipped_ticks += !is_allowed;
    target->counted_period = tick.period_number;
}

/* While nothing on the machine runs, there is no CPU sample to take, and no thread's counters need be read. Threads and
 * children that were started meanwhile are found by the next full tick. */
static bool has_nothing_to_sample(void) {
    static u64 asked_at;
    if (settings.mode == MODE_CPU && target_count > FEW_TARGETS && !settings.tasks &&
        tick.time < asked_at + REVIEW_PERIOD && kernel_is_idle())
        return true;
    asked_at = tick.is_main ? tick.time : asked_at;
    return false;
}

static void take_all(void) {
    bool has_displaced = take_displaced();
    family_search();
    if (!tick.is_main && settings.mode == MODE_CPU)
        return;
    u32 hot = 0;
    for (u32 i = 0; i < target_count; i++)
        hot += dormant_is(targets[i]) ? 1 : targets[i]->hot.count;
    if (has_displaced && tick.is_main && (hot > MANY_HOT_THREADS || settings.tasks))
        affinity_step_aside();
    for (u32 i = 0; i < target_count && tick.is_main; i++)
        if (dormant_is(targets[i]) && holds_allow_tick(targets[i]))
            has_displaced |= take_dormant(targets[i], has_displaced);
    for (u32 i = 0; i < target_count; i++) {
        struct target *target = targets[i];
        if (holds_allow_tick(target) && target->threads.count && target->visited_in != tick.number &&
            !dormant_is(target))
            take_the_rest(target);
    }
}

void tick_take(void) {
    if (!has_nothing_to_sample())
        take_all();
    for (u32 i = 0; i < target_count && tick.is_main; i++)
        count_tick(targets[i]);
    for (u32 i = 0; i < target_count && tick.is_main && settings.tasks && !settings.once; i++)
        if (targets[i]->has_layout && !targets[i]->os.lost)
            suspended_sample(targets[i], false);
}
