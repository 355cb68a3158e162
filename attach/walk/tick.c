#include "tick.h"

#include <sched.h>
#include <string.h>

#include "dormant.h"
#include "events.h"
#include "passes.h"
#include "seat.h"
#include "stop.h"
#include "suspended.h"

#define SPIN (60 * MICROSECOND) /* a thread on another CPU stops sooner than we could sleep and wake */
#define QUIET_PAUSES 6
#define REFRESH_PERIOD (5 * MILLISECOND)
#define ATTEMPTS 3
#define FAILURE_COST 20
#define OUTSIDE_MEMORY 8
#define LONG_HOLDS 5
#define LONG_HOLD_MEMORY (10 * SECOND)

struct settings settings;

struct pending {
    struct stop stop;
    struct thread *thread; /* NULL once its sample is no longer wanted */
};
static struct buffer pendings;
#define EACH_PENDING(pending) \
    for (struct pending *pending = (struct pending *)pendings.data; pending && (u8 *)pending < pendings.data + pendings.size; pending++)

static void emit(struct thread *thread, const struct sample *sample)
{
    buffer_append(&thread->target->samples, sample, sizeof *sample);
}

static void emit_standing(struct thread *thread)
{
    if (!thread->has_standing)
        return;
    thread->standing.count = thread->target->ticks - thread->since_tick;
    if (thread->standing.count || thread->standing.hold)
        emit(thread, &thread->standing);
    thread->standing.hold = 0;
    thread->since_tick = thread->target->ticks;
}

static void retire_standing(struct thread *thread)
{
    emit_standing(thread);
    thread->has_standing = false;
    thread->since_tick = thread->target->ticks;
}

static struct sample blank_sample(const struct thread *thread, u64 hold)
{
    return (struct sample){.time = now(), .runtime = thread->runtime, .tid = thread->tid, .hold = MIN(hold, UINT32_MAX)};
}

static void drop(struct thread *thread, enum drop cause, u64 hold)
{
    struct sample sample = blank_sample(thread, hold);
    sample.drop = cause;
    sample.count = cause != KEPT;
    emit(thread, &sample);
}

static void keep(struct thread *thread, enum state state, u64 hold)
{
    struct sample sample = blank_sample(thread, hold);
    sample.stack = wire_stack(reading->stack.frames, reading->stack.depth, reading->stack.truncated);
    sample.labels = wire_values(&reading->labels);
    if (reading->name.size)
        thread->name = wire_values(&reading->name);
    sample.name = thread->name;
    sample.locals = wire_values(&reading->locals);
    sample.count = 1;
    sample.state = reading->waits_for_gil ? WAITING_FOR_GIL : state;
    sample.holds_gil = reading->holds_gil;
    sample.is_python = thread->state_count > 0;
    thread->target->is_gil_kept |= reading->holds_gil && state == RUNNING && runtime_had_gil(thread);
    if (settings.mode == WALL) {
        thread->standing = sample;
        thread->has_standing = true;
    } else {
        emit(thread, &sample);
    }
}

void tick_report(struct thread *thread, enum drop fate, u64 hold, u64 weight)
{
    struct buffer *samples = &thread->target->samples;
    fate == KEPT ? keep(thread, RUNNING, hold) : drop(thread, fate, hold);
    ((struct sample *)(samples->data + samples->size))[-1].runtime = weight;
}

static void note_hold(struct target *target, u64 hold, u64 time)
{
    if (hold <= settings.max_hold)
        return;
    if (time > target->long_holds_since + LONG_HOLD_MEMORY) {
        target->long_holds_since = time;
        target->long_holds = 0;
    }
    target->stops_given_up |= ++target->long_holds >= LONG_HOLDS;
}

/* Copies, releases, and only then makes a sample of the copy. */
static enum outcome serve(struct stop *stop, struct thread *thread)
{
    bool wanted = thread && !(stop->in_sleep && settings.mode == CPU);
    bool whole = wanted && read_stopped(thread);
    u64 time = now(), hold = time - stop->since;
    enum outcome outcome = stop_release(stop);
    if (!thread)
        return outcome;
    note_hold(thread->target, hold, time);
    if (!wanted || outcome == PENDING || (whole && settings.mode == GIL && !reading->in_python))
        drop(thread, KEPT, hold); /* no longer what we took it for: only the hold is reported */
    else if (whole)
        keep(thread, stop->in_sleep ? BLOCKED : RUNNING, hold);
    else
        drop(thread, DROP_TORN, hold);
    return outcome;
}

static void stop_and_sample(struct thread *thread, bool on_our_processor)
{
    struct pending pending = {{.tid = thread->tid, .leader = thread->target->memory.pid}, thread};
    struct task_stat stat;
    enum outcome outcome = stop_request(&pending.stop, on_our_processor ? 0 : SPIN);
    if (outcome == STOPPED) {
        outcome = serve(&pending.stop, thread);
        pending.thread = NULL;
    }
    if (outcome == REFUSED && thread_stat(thread, &stat))
        drop(thread, DROP_REFUSED, 0);
    if (outcome == PENDING) {
        thread->stopping = pending.thread;
        buffer_append(&pendings, &pending, sizeof pending);
    }
}

bool tick_has_pending(void)
{
    return pendings.size;
}

bool tick_awaits_sample(void)
{
    EACH_PENDING(pending)
        if (pending->thread)
            return true;
    return false;
}

static void abandon(struct pending *pending)
{
    if (pending->thread)
        pending->thread->stopping = false;
    pending->thread = NULL;
}

void tick_serve_pending(void)
{
    size_t kept = 0;
    EACH_PENDING(pending) {
        enum outcome outcome = stop_poll(&pending->stop);
        if (pending->thread && pending->thread->tid != pending->stop.tid)
            abandon(pending);
        if (outcome == STOPPED) {
            outcome = serve(&pending->stop, pending->thread);
            abandon(pending);
        }
        if (outcome == PENDING)
            ((struct pending *)pendings.data)[kept++] = *pending;
        else
            abandon(pending);
    }
    pendings.size = kept * sizeof(struct pending);
}

void tick_abandon_pending(const struct target *target)
{
    EACH_PENDING(pending)
        if (pending->thread && (!target || pending->thread->target == target)) {
            drop(pending->thread, DROP_LATE, 0);
            abandon(pending);
        }
}

static void keep_native(struct thread *thread, const struct task_stat *stat)
{
    size_t length = strlen(stat->name);
    reading->stack.depth = reading->labels.size = reading->name.size = reading->locals.size = 0;
    reading->stack.truncated = reading->holds_gil = reading->waits_for_gil = false;
    if (!thread->pthread)
        memcpy(wire_value(&reading->name, TAG_BYTES, false, length), stat->name, length);
    keep(thread, RUNNING, 0);
}

/* A stop can cut a long system call short, so a thread that runs outside Python is spared it where
 * possible. But when its call ends under our passes, the stop that follows charges the code after
 * the call. So a thread is spared only while that happens to less than one sample in twenty. */
static bool read_sparing_a_stop(struct thread *thread)
{
    thread->failures -= thread->failures > 0;
    bool tried = thread->failures <= 2 * FAILURE_COST, whole = tried && read_outside_python(thread, false);
    if (tried && !whole)
        thread->failures += FAILURE_COST;
    thread->target->failures = thread->failures;
    return whole;
}

/* A thread that waits for the processor that we are on is as still as a stopped one, unless it gets one meanwhile.
 * Its count of switches, which was read before its processor was, tells. Returns false if it did. */
static bool sample_preempted(struct thread *thread, u64 since)
{
    if (!thread->state_count || !thread->switches_in)
        return false;
    bool whole = read_stopped(thread);
    if (thread_has_run(thread)) {
        runtime_doubt_code(thread->target);
        return false;
    }
    u64 hold = settings.nonblocking ? 0 : now() - since;
    if (!whole)
        drop(thread, DROP_TORN, hold);
    else if (reading->in_python || settings.mode == WALL || (settings.mode == CPU && thread_is_using_cpu(thread, true)))
        keep(thread, RUNNING, hold);
    return true;
}

/* One that was only taken to hold the GIL may have let it go since. */
static void keep_unstopped(struct thread *thread, bool was_taken_to_hold)
{
    bool has_let_go = was_taken_to_hold && !reading->in_python;
    if (has_let_go)
        thread->lately_outside = OUTSIDE_MEMORY;
    if (!has_let_go || settings.mode != GIL)
        keep(thread, RUNNING, 0);
}

static void sample_running(struct thread *thread, const struct task_stat *stat, u64 time)
{
    bool on_our_processor = stat->processor == sched_getcpu();
    seat_note(stat->processor);
    if (on_our_processor && sample_preempted(thread, time))
        return;
    bool may_stop = !settings.nonblocking && !thread->target->stops_given_up;
    /* This question is slow. Asking it only outside Python would make just those samples late, and
     * move them out of short calls: a thread that is often found there is asked first. */
    bool ask = settings.mode == CPU, ask_first = ask && thread->lately_outside;
    bool uses_cpu = !ask_first || thread_is_using_cpu(thread, on_our_processor);
    bool is_known = !thread->lately_outside && runtime_had_gil(thread) && (!may_stop || thread->target->refreshed_at >= time);
    bool in_python = is_known || runtime_is_in_python(thread);
    thread->lately_outside = in_python ? thread->lately_outside - (thread->lately_outside > 0) : OUTSIDE_MEMORY;
    if (!in_python && ask && !ask_first)
        uses_cpu = thread_is_using_cpu(thread, on_our_processor);
    if (!in_python && (!uses_cpu || settings.mode == GIL))
        return;

    if (!thread->state_count)
        keep_native(thread, stat);
    else if (may_stop ? !in_python && read_sparing_a_stop(thread) : read_on_the_move(thread))
        keep_unstopped(thread, is_known);
    else if (may_stop)
        stop_and_sample(thread, on_our_processor);
    else
        drop(thread, DROP_UNSTEADY, 0);
}

/* Returns false if the thread woke while it was read, and is worth another look. */
static bool sample_sleeping(struct thread *thread)
{
    if (settings.mode == CPU || !thread->state_count)
        return thread->parked = true;
    if (!read_outside_python(thread, true))
        return false;
    if (settings.mode == WALL && thread->target->layout.pthread_cleanup == ABSENT)
        reading->waits_for_gil = runtime_futex_is_gil(thread, thread_futex(thread));
    if (settings.mode == WALL || reading->in_python)
        keep(thread, BLOCKED, 0);
    return true;
}

static void visit(struct thread *thread, u64 time)
{
    struct task_stat stat;
    if (thread_has_run(thread)) {
        thread->parked = false;
        if (thread->active_at) /* a first look says nothing of when it ran */
            thread->active_at = time;
    }
    thread->active_at |= 1;
    if (settings.mode == GIL ? !runtime_is_in_python(thread) : thread->parked)
        return;

    if (thread->stopping) {
        /* A thread in uninterruptible sleep stops only when it wakes. Until then it is a sleeper. */
        if (thread_stat(thread, &stat) && (stat.state == 'R' || stat.state == 't'))
            return;
        EACH_PENDING(pending)
            if (pending->thread == thread)
                abandon(pending);
    }
    retire_standing(thread);
    for (int attempt = 0; thread_stat(thread, &stat); attempt++) {
        if (stat.state == 'R') {
            thread->active_at = time;
            sample_running(thread, &stat, time);
            return;
        }
        if (sample_sleeping(thread))
            return;
        if (attempt == ATTEMPTS - 1) {
            drop(thread, DROP_UNSTEADY, 0);
            return;
        }
    }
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
        if (pendings.size && i % 16 == 0)
            tick_serve_pending();
    }
    target->scanned_at = time;
}

static void visit_hot(struct target *target, u32 from, u64 time)
{
    for (u32 i = from; i < target->hot.count && !target->lost; i++) {
        if (pendings.size)
            tick_serve_pending();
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
    /* At a high rate, a thread that keeps the GIL shows that no other has begun to run Python. */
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
        scan(target, time);
        visit_hot(target, visited, time);
        target->accounted = MAX(target->accounted, cpu); /* the rest is that of threads that have ended */
    }

    for (u32 i = 0; i < target->hot.count; i++) {
        struct thread *thread = target->hot.items[i];
        if (thread->gone) {
            retire_standing(thread);
            EACH_PENDING(pending)
                if (pending->thread == thread)
                    abandon(pending);
        }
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
        emit_standing(target->threads.items[i]);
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
