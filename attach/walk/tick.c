#include "tick.h"

#include "dormant.h"
#include "events.h"
#include "sample.h"
#include "suspended.h"

#define QUIET_PAUSES 6
#define REFRESH_PERIOD (100 * MILLISECOND)

struct settings settings;

static void visit(struct thread *thread, u64 time)
{
    if (thread_has_run(thread)) {
        thread->parked = false;
        if (thread->active_at) /* a first look says nothing of when it ran */
            thread->active_at = time;
    }
    thread->active_at |= 1;
    if (settings.mode == CPU && !thread->target->ticks) /* or a preemption of long ago would be taken for ours */
        thread_is_using_cpu(thread, false);
    if (settings.mode == GIL ? !runtime_is_in_python(thread) : thread->parked)
        return;
    sample_thread(thread, time);
}

/* The threads' run times add up to the process's CPU clock. While the hot threads explain
 * the clock, no other thread has run, however many there are. */
static void scan(struct target *target, u64 time)
{
    threads_list(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (!thread->hot && thread_has_run(thread)) {
            thread->parked = false;
            thread->active_at = time;
            thread_warm(thread);
        }
        if (sample_has_pending() && i % 16 == 0)
            sample_serve_pending();
    }
    target->scanned_at = time;
}

static void visit_hot(struct target *target, u32 from, u64 time)
{
    for (u32 i = from; i < target->hot.count && !target->lost; i++) {
        if (sample_has_pending())
            sample_serve_pending();
        visit(target->hot.items[i], time);
    }
}

void tick(struct target *target)
{
    u64 time = now(), pause = target->threads.count * SCAN_PAUSE;
    if (dormant_stays(target, time)) {
        target->ticks++;
        return;
    }
    /* While the GIL does not change hands, no other thread can begin to run Python. */
    bool may_skip = target->is_gil_kept && time < target->refreshed_at + REFRESH_PERIOD;
    target->is_gil_kept = false;
    if (!may_skip)
        runtime_refresh(target);
    /* The kernel adds the clock up over all threads, so it is seldom read while one thread keeps the GIL. */
    bool may_scan = time >= target->scanned_at + pause
                 && (target->others_may_run || time >= target->clock_read_at + QUIET_PAUSES * pause)
                 && (target->hot.count < target->threads.count || target->ticks == target->batch_first_tick
                     || target->is_unexplained);
    u64 cpu = may_scan ? target_cpu(target) : 0;
    if (may_scan) {
        target->clock_read_at = time;
        target->others_may_run = target->is_unexplained = false;
    }
    visit_hot(target, 0, time);
    if (may_skip && !target->is_gil_kept) {
        u32 visited = target->hot.count;
        runtime_refresh(target);
        visit_hot(target, visited, time);
    }
    if (may_scan && !target->lost && (cpu > target->accounted || time >= target->scanned_at + SECOND + 200 * pause)) {
        u32 visited = target->hot.count;
        if (target->refreshed_at < time) /* a thread that has run may be in a new interpreter */
            runtime_refresh(target);
        scan(target, time);
        visit_hot(target, visited, time);
        target->accounted = MAX(target->accounted, cpu); /* the rest is that of threads that have ended */
    }

    for (u32 i = 0; i < target->hot.count; i++) {
        struct thread *thread = target->hot.items[i];
        if (thread->gone)
            sample_forget(thread);
        bool quiet = (thread->parked || settings.mode == GIL) && time > thread->active_at + COOL_AFTER;
        thread->hot = !quiet || thread->stopping || target->threads.count <= ALWAYS_HOT || !target->has_schedstat;
    }
    threads_sweep(target);
    dormant_review(target, time);
    if (settings.tasks && !settings.once && !target->lost)
        suspended_sample(target, false);
    target->ticks += !target->lost;
}

void tick_reconsider(struct target *target)
{
    target->quiet_ticks = 0;
    for (u32 i = 0; i < target->threads.count; i++) {
        target->threads.items[i]->parked = false;
        thread_warm(target->threads.items[i]);
    }
}

void tick_begin(struct target *target)
{
    tick_reconsider(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        thread->has_standing = false;
        thread->name = 0;
        thread->since_tick = target->ticks;
    }
    target->scanned_at = target->clock_read_at = 0;
    target->batch_first_tick = target->ticks;
    target->batch_start = target->tasks_sampled_at = now();
    target->batch_cpu = target_cpu(target);
}

void tick_flush(struct target *target)
{
    for (u32 i = 0; i < target->threads.count && settings.mode == WALL; i++)
        sample_emit_standing(target->threads.items[i]);
    u64 cpu = target_cpu(target);
    target->lost |= !target_has_same_image(target);
    struct batch batch = {
        .start = target->batch_start,
        .end = now(),
        .cpu = target->lost || cpu < target->batch_cpu ? ABSENT : cpu - target->batch_cpu,
        .target = target->id,
        .ticks = target->ticks - target->batch_first_tick,
        .stops_given_up = target->stops_given_up,
    };
    if (settings.mode == EVENTS)
        batch.cpu = events_counted(target);
    wire_batch(&batch, &target->samples);
    target->samples.size = 0;
    target->batch_first_tick = target->ticks;
    target->batch_start = batch.end;
    target->batch_cpu = cpu;
}
